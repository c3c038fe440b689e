package app_test

import (
	"strings"
	"testing"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

const (
	traceParent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	traceState  = "vendor=opaque,other=7"
)

// callTraced sends the trace state as two header lines, which the standard allows.
func (c client) callTraced(route, body string) answer {
	request := c.request(route, strings.NewReader(body))
	request.Header.Set("Traceparent", traceParent)
	request.Header["Tracestate"] = strings.Split(traceState, ",")
	return c.send(request)
}

func TestATraceStateReachesTheTaskItsAttemptAndItsCallback(t *testing.T) {
	s, exported := traced(t)
	receiver := receive(t, nil)
	s.callTraced("POST /v1/tasks", `{"key": "k", "url": "`+receiver.URL+`"}`).is(201)
	check.Equal(t, "the callback's state", receiver.next().Header.Get("Tracestate"), traceState)
	task, err := jobs.Get(t.Context(), s.Pool(), "k")
	check.OK(t, err)
	check.Equal(t, "the task's state", task.TraceState, traceState)

	byName, _ := exported()
	check.Equal(t, "the attempt's state", byName["run webhook"].GetTraceState(), traceState)
}

func TestABatchKeepsTheTraceStateOfEachTaskInItsLinks(t *testing.T) {
	s, exported := traced(t)
	s.callTraced("POST /v1/batch", `{"tasks": [
		{"key": "a", "executor": "cancel-unpaid-order", "payload": {"order_id": "A"}},
		{"key": "b", "executor": "cancel-unpaid-order", "payload": {"order_id": "B"}}]}`).is(200)
	check.Eventually(t, "the batch to run", func() bool { return s.get("/v1/tasks/b").at("finished_at") != "null" })

	byName, _ := exported()
	links := byName["run cancel-unpaid-order"].GetLinks()
	check.Equal(t, "the number of links", len(links), 2)
	for _, link := range links {
		check.Equal(t, "the link's state", link.GetTraceState(), traceState)
	}
}
