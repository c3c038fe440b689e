package compat

import (
	"fmt"
	"net/http"
)

// The calendar is always open, and its task lies in the queue that the release works, so only the format keeps it from that node.
func calendarsCase() upgradeCase {
	add := func(c cluster, key, queue string) {
		c.current.call("POST /v1/tasks", fmt.Sprintf(`{"key": %q, "queue": %q, "url": %q, "calendar": "calendars"}`, key, queue, c.receiver.url), http.StatusCreated)
	}
	// passOver has the release run a task that is due later than that one.
	passOver := func(c cluster, key string) {
		c.addCallback(c.released, key, releasedQueue, "/")
		c.released.wantRan(key)
		c.wantValue("1", `SELECT count(*) FROM duetime.river_job WHERE key = 'calendars:new' AND attempt = 0 AND finalized_at IS NULL`)
	}
	return upgradeCase{
		beside: func(c cluster) {
			c.current.call("PUT /v1/calendars/calendars", `{}`, http.StatusCreated)
			add(c, "calendars:new", releasedQueue)
			passOver(c, "calendars:beside")
			c.released.call("PATCH /v1/tasks/calendars:new", `{"shift": "-1s"}`, http.StatusOK)
			add(c, "calendars:current", currentQueue)
			c.current.wantRan("calendars:current")
		},
		rolledBack: func(c cluster) { passOver(c, "calendars:rolled-back") },
	}
}
