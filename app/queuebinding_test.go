package app_test

import (
	"testing"

	"github.com/duetime/duetime/app"
)

const laterURL = `"url": "http://127.0.0.1/later"`

// startWithQueues returns a server, and a client whose token is bound to two of its queues.
func startWithQueues(t *testing.T) (*server, client) {
	s := start(t, app.Config{Timezone: "UTC", Queues: []string{"webhook", "billing", "refunds", "search"}})
	issued := s.call("POST /v1/tokens", `{"name": "b", "scope": "write", "queues": ["refunds", "billing", "refunds"]}`).
		is(201, "queues.#", "2", "queues.0", "billing")
	return s, s.as(issued.at("token"))
}

func (a answer) isOutsideQueues(field string) {
	a.t.Helper()
	a.is(403, "code", "outside_queues", "field", field).says("billing, refunds")
}

func TestABoundTokenAddsTasksOnlyToItsQueues(t *testing.T) {
	s, bound := startWithQueues(t)
	const own, foreign = `{` + laterURL + `, "queue": "billing"}`, `{` + laterURL + `, "queue": "search"}`
	bound.call("POST /v1/tasks", foreign).isOutsideQueues("queue")
	bound.call("POST /v1/tasks", `{`+laterURL+`}`).isOutsideQueues("queue")
	bound.call("POST /v1/batch", `{"tasks": [`+own+`, `+foreign+`]}`).isOutsideQueues("tasks[1].queue")
	bound.call("PUT /v1/schedules/s", `{"every": "1h", "task": `+foreign+`}`).isOutsideQueues("task.queue")
	bound.call("PUT /v1/schedules/s", `{"every": "1h", "task": `+own+`, "then": `+foreign+`}`).isOutsideQueues("then.queue")
	bound.call("POST /notify/tasks", `{"transNo": "n", "taskCode": "c", "notifyDate": "20400101000000", "notifyUrl": "http://127.0.0.1/later"}`).
		isOutsideQueues("queue")
	bound.call("PUT /v1/products/tea", `{"stock": 3, "price_cents": 450}`).is(200)
	bound.call("POST /v1/orders", `{`+twoTeas+`}`).isOutsideQueues("")
	s.get("/v1/tasks").is(200, "items.#", "0")
	s.get("/v1/orders").is(200, "items.#", "0")

	bound.call("POST /v1/tasks", `{`+laterURL+`, "queue": "refunds", "delay": "1h"}`).is(201, "queue", "refunds")
	bound.call("PUT /v1/schedules/s", `{"every": "1h", "initial_delay": "1h", "task": `+own+`}`).is(201)

	// A task that names no queue goes to its executor's own.
	callbacks := s.as(s.call("POST /v1/tokens", `{"name": "c", "scope": "write", "queues": ["webhook", "cancel-unpaid-order"]}`).is(201).at("token"))
	callbacks.call("POST /v1/tasks", `{`+laterURL+`, "delay": "1h"}`).is(201, "queue", "webhook")
	callbacks.call("POST /v1/orders", `{`+twoTeas+`}`).is(201)
}

func TestABoundTokenReadsAndCancelsElsewhereButGivesNoWork(t *testing.T) {
	s, bound := startWithQueues(t)
	for _, queue := range []string{"billing", "search"} {
		s.call("POST /v1/tasks", `{`+laterURL+`, "key": %q, "queue": %[1]q, "delay": "1h"}`, queue).is(201)
	}
	due := bound.get("/v1/tasks/search").is(200).at("run_at")
	s.call("PUT /v1/schedules/s", `{"every": "1h", "paused": true, "task": {`+laterURL+`, "queue": "search"}}`).is(201)

	bound.call("PATCH /v1/tasks/search", `{"payload": 1}`).isOutsideQueues("")
	bound.call("PATCH /v1/tasks/search", `{"delay": "2h"}`).isOutsideQueues("")
	bound.call("PUT /notify/tasks/search", `{"notifyDate": "20400101000000"}`).isOutsideQueues("")
	bound.call("POST /v1/tasks/search/run", "").isOutsideQueues("")
	bound.call("POST /v1/schedules/s/run", "").isOutsideQueues("task.queue")
	bound.call("POST /v1/schedules/s/resume", "").isOutsideQueues("task.queue")
	bound.call("POST /v1/bulk", `{"action": "run", "filter": {"queue": "search"}}`).isOutsideQueues("filter.queue")
	bound.call("POST /v1/bulk", `{"action": "run", "filter": {}}`).isOutsideQueues("filter.queue")

	bound.call("PATCH /v1/tasks/billing", `{"delay": "2h", "payload": 1}`).is(200)
	bound.call("POST /v1/bulk", `{"action": "shift", "shift": "1h", "filter": {"queue": "billing"}}`).is(200, "count", "1")
	single := s.as(s.call("POST /v1/tokens", `{"name": "one", "scope": "write", "queues": ["billing"]}`).is(201).at("token"))
	single.call("POST /v1/bulk", `{"action": "shift", "shift": "1h", "filter": {}}`).is(200, "count", "1")

	bound.call("DELETE /v1/tasks/search", "").is(200, "state", "cancelled", "run_at", due)
}

func TestOnlyAWriterIsBoundAndOnlyToWellFormedQueues(t *testing.T) {
	s, _ := startWithQueues(t)
	for body, field := range map[string]string{
		`"scope": "admin", "queues": ["billing"]`:   "queues",
		`"scope": "read", "queues": ["billing"]`:    "queues",
		`"scope": "write", "queues": []`:            "queues",
		`"scope": "write", "queues": [""]`:          "queues[0]",
		`"scope": "write", "queues": ["a", "b, c"]`: "queues[1]",
	} {
		s.call("POST /v1/tokens", `{"name": "t", `+body+`}`).is(422, "field", field)
	}
	s.issue("free", "write", "")
	s.get("/v1/tokens").is(200, "items.#", "2", "items.0.queues.1", "refunds").says(`"queues":null`)
}
