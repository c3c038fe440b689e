package compat

import "net/http"

// The release has no rule for which tokens may run a function, so it must not schedule one.
func functionsCase() upgradeCase {
	task := func(key string) string {
		return `{"key": "` + key + `", "executor": "compat-function", "queue": "` + releasedQueue + `"}`
	}
	leavesAlone := func(c cluster, key string) {
		c.released.call("POST /v1/tasks", task("function:refused"), http.StatusUnprocessableEntity, "unknown_executor")
		c.released.call("PUT /v1/schedules/function", `{"every": "1h", "task": {"executor": "compat-function"}}`, http.StatusUnprocessableEntity, "unknown_executor")
		c.addCallback(c.released, key, releasedQueue, "/")
		c.released.wantRan(key)
		c.released.call("GET /v1/tasks/function:waiting", "", http.StatusOK, `"state":"pending"`, `"attempts":0`)
	}
	return upgradeCase{
		beside: func(c cluster) {
			c.current.call("PUT /v1/functions/compat-function", `{"source": "export default () => 1"}`, http.StatusCreated)
			c.current.call("POST /v1/tasks", task("function:waiting"), http.StatusCreated)
			leavesAlone(c, "function:beside")
		},
		rolledBack: func(c cluster) { leavesAlone(c, "function:rolled-back") },
	}
}
