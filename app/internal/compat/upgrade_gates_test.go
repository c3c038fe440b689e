package compat

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// Each new task lies in the queue that the release works, so only its format keeps it from that node.
func gatesCase() upgradeCase {
	features := map[string]string{
		"endpoint": `"endpoint": "gates"`,
		"success":  `"url": %q, "success": {"status": [200]}`,
		"ladder":   `"url": %q, "retry": {"delays": ["1s"]}`,
		"serial":   `"url": %q, "serial": "gates"`,
		"limit":    `"url": %q, "limit": {"key": "gates", "concurrency": 1}`,
	}
	const (
		schedule = `{"every": "1h", "initial_delay": "1h", "task": {"endpoint": "gates"}}`
		token    = `{"name": "expiring", "scope": "read", "expires_in": "1h"}`
		order    = `{"id": "gates", "items": [{"sku": "gates", "quantity": 1}], "notify_url": %q, "notify_in_order": true}`
	)
	// passOver has the release run a task that is due later than those.
	passOver := func(c cluster, key string) {
		c.addCallback(c.released, key, releasedQueue, "/")
		c.released.wantRan(key)
		c.wantValue("5", `SELECT count(*) FROM duetime.river_job WHERE key LIKE 'gates:new:%' AND attempt = 0 AND finalized_at IS NULL`)
	}
	var expiring issuedToken
	return upgradeCase{
		beside: func(c cluster) {
			c.current.call("PUT /v1/endpoints/gates", fmt.Sprintf(`{"url": %q}`, c.receiver.url), http.StatusCreated)
			for name, members := range features {
				members = strings.ReplaceAll(members, "%q", strconv.Quote(c.receiver.url))
				c.current.call("POST /v1/tasks", fmt.Sprintf(`{"key": "gates:new:%s", "queue": %q, %s}`, name, releasedQueue, members), http.StatusCreated)
			}
			passOver(c, "gates:beside")
			c.released.call("PATCH /v1/tasks/gates:new:success", `{"payload": 1}`, http.StatusUnprocessableEntity, "upgrade_in_progress")
			c.released.call("PATCH /v1/tasks/gates:new:success", `{"shift": "-1s"}`, http.StatusOK)
			c.current.call("GET /v1/tasks/gates:new:success/history", "", http.StatusOK, `"moved"`)

			c.current.call("PUT /v1/products/gates", `{"stock": 1, "price_cents": 1}`, http.StatusOK)
			c.current.call("PUT /v1/schedules/gates", schedule, http.StatusConflict, "upgrade_in_progress")
			c.current.call("POST /v1/tokens", token, http.StatusConflict, "upgrade_in_progress")
			c.current.call("POST /v1/orders", fmt.Sprintf(order, c.receiver.url), http.StatusConflict, "upgrade_in_progress")
		},
		after: func(c cluster) {
			c.current.call("PUT /v1/schedules/gates", schedule, http.StatusCreated)
			expiring = readIssued(c.t, c.current.call("POST /v1/tokens", token, http.StatusCreated))
			c.current.call("POST /v1/orders", fmt.Sprintf(order, c.receiver.url), http.StatusCreated)
			c.current.wantRan("order:gates:notify:1")
		},
		rolledBack: func(c cluster) {
			passOver(c, "gates:rolled-back")
			c.released.as(expiring.Token).call("GET /v1/tasks", "", http.StatusUnauthorized)
			c.released.call("POST /v1/orders/gates/pay", "", http.StatusInternalServerError)
			c.released.call("GET /v1/orders/gates", "", http.StatusOK, `"state":"unpaid"`)

			c.exec(`UPDATE duetime.schedule SET next_at = now(), look_at = now() WHERE name = 'gates'`)
			c.awaitValue("true", `SELECT error IS NOT NULL FROM duetime.schedule WHERE name = 'gates'`)
			c.wantValue("0", `SELECT count(*) FROM duetime.river_job WHERE task_group = 'schedule:gates'`)
		},
	}
}
