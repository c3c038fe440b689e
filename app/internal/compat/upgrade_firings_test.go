package compat

import (
	"fmt"
	"net/http"
)

func firingsCase() upgradeCase {
	features := map[string]string{
		"manual":   `"manual": true`,
		"children": `"every": "1h", "initial_delay": "1h", "children": ["firings:described"]`,
		"calendar": `"every": "1h", "initial_delay": "1h", "calendar": "firings"`,
	}
	declare := func(c cluster, status int) {
		for name, members := range features {
			c.current.call("PUT /v1/schedules/firings:new:"+name, fmt.Sprintf(`{%s, "task": {"url": %q}}`, members, c.receiver.url), status)
		}
	}
	return upgradeCase{
		beside: func(c cluster) {
			c.current.call("PUT /v1/calendars/firings", `{}`, http.StatusCreated)
			c.current.call("PUT /v1/schedules/firings:described", fmt.Sprintf(
				`{"every": "1h", "initial_delay": "1h", "description": "A sweep", "alert_email": "ops@example.com", "task": {"url": %q}}`, c.receiver.url), http.StatusCreated)
			c.released.call("POST /v1/schedules/firings:described/run", "", http.StatusOK)
			c.current.call("GET /v1/schedules/firings:described/firings", "", http.StatusOK, `"origin":"manual"`)
			declare(c, http.StatusConflict)
		},
		after: func(c cluster) { declare(c, http.StatusCreated) },
		rolledBack: func(c cluster) {
			c.exec(`UPDATE duetime.schedule SET next_at = now(), look_at = now() WHERE name LIKE 'firings:new:%'`)
			c.awaitValue("3", `SELECT count(error) FROM duetime.schedule WHERE name LIKE 'firings:new:%'`)
			c.wantValue("0", `SELECT count(*) FROM duetime.river_job WHERE key LIKE 'firings:new:%'`)
		},
	}
}
