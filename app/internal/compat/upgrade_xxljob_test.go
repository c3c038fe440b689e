package compat

import (
	"context"
	"net/http"

	"github.com/duetime/duetime/internal/xxljob/standin"
)

const xxlJobToken = "the-executors-access-token"

// The release does not reserve the executor xxl-job, so what a confined token writes through it must come to nothing.
func xxlJobCase() upgradeCase {
	work := func(param string) string {
		return `"executor": "xxl-job", "queue": "` + currentQueue + `", "payload": {"app": "shop", "handler": "echo", "param": "` + param + `"}`
	}
	const edit, refusal = `{"payload": {"app": "shop", "handler": "echo", "param": "confined"}}`, "through a node of an older version"
	return upgradeCase{beside: func(c cluster) {
		echo := func(context.Context, *standin.Run) (string, error) { return "", nil }
		executor := standin.Start(standin.Config{App: "shop", Token: xxlJobToken, Handlers: map[string]standin.Handler{"echo": echo}})
		defer executor.Close()
		executor.PointAt(c.current.url + "/xxl-job-admin")
		ok(c.t, executor.Register())
		issued := c.released.call("POST /v1/tokens", `{"name": "xxl", "scope": "write", "key_prefix": "xxl:"}`, http.StatusCreated)
		confined := c.released.as(readIssued(c.t, issued).Token)

		confined.call("POST /v1/tasks", `{"key": "xxl:added", `+work("confined")+`}`, http.StatusCreated)
		c.current.await("/v1/tasks/xxl:added", refusal)
		confined.call("PUT /v1/schedules/xxl:declared", `{"every": "1h", "task": {`+work("confined")+`}}`, http.StatusCreated)
		c.current.await("/v1/tasks?group=schedule:xxl:declared", refusal)
		c.current.call("DELETE /v1/schedules/xxl:declared", "", http.StatusOK)

		c.released.call("POST /v1/tasks", `{"key": "xxl:edited", "delay": "1h", `+work("admin")+`}`, http.StatusCreated)
		confined.call("PATCH /v1/tasks/xxl:edited", edit, http.StatusOK)
		c.current.runNow("xxl:edited")
		c.current.await("/v1/tasks/xxl:edited", refusal)

		c.current.call("POST /v1/tasks", `{"key": "xxl:checked", "delay": "1h", `+work("admin")+`}`, http.StatusCreated)
		confined.call("PATCH /v1/tasks/xxl:checked", edit, http.StatusUnprocessableEntity, "too old to edit")
		confined.runNow("xxl:checked")
		c.current.awaitState("xxl:checked", "succeeded")

		// The release checks no payload, so a source in one must not reach the executor.
		c.released.call("POST /v1/tasks", `{"key": "source:given", "executor": "xxl-job", "queue": "`+currentQueue+`",
			"payload": {"app": "shop", "handler": "echo", "glueType": "GLUE_SHELL", "glueSource": "echo"}}`, http.StatusCreated)
		c.current.awaitState("source:given", "failed")
		if runs := executor.Runs(); len(runs) != 1 || runs[0].Param != "admin" {
			c.t.Errorf("the executor has had %+v, and should have had only the admin's run", runs)
		}
	}}
}
