package app_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/duetime/duetime/app"
)

func TestAQueueIsMadeWorkedAndDeletedWithNoRestart(t *testing.T) {
	s, receiver := start(t, app.Config{}), receive(t, nil)
	const task = `{"key": %q, "url": %q, "queue": "reports", "delay": %q}`
	for _, key := range []string{"first", "made again"} {
		s.call("POST /v1/tasks", task, key, receiver.URL, "0s").is(422, "field", "queue")
		s.call("PUT /v1/queues/reports", `{"rate": 50}`).is(201, "rate", "50")
		s.call("PUT /v1/queues/reports", "").is(200, "rate", "50")
		s.call("POST /v1/tasks", task, key, receiver.URL, "0s").is(201)
		s.await(key, "state", "succeeded")

		s.call("POST /v1/tasks", task, "later", receiver.URL, "1h").is(201)
		s.call("DELETE /v1/queues/reports", "").is(409, "code", "queue_not_empty")
		s.call("DELETE /v1/tasks/later", "").is(200)
		s.call("DELETE /v1/queues/reports", "").is(200)
		s.awaitValue("f", `SELECT queues::text LIKE '%reports%' FROM duetime.node`)
		s.call("DELETE /v1/queues/reports", "").is(404)
	}
	s.call("DELETE /v1/queues/webhook", "").is(409, "code", "queue_in_use")
	s.call("PUT /v1/queues/Not%20a%20name", "").is(422)
	s.confined("a:").call("PUT /v1/queues/a", "").is(403)
}

func TestATaskThatCommitsIntoADeletedQueueStillRuns(t *testing.T) {
	s, receiver := start(t, app.Config{Lease: shortLease}), receive(t, nil)
	s.call("PUT /v1/queues/reports", "").is(201)
	slow := s.session()
	slow.value(`BEGIN; SELECT duetime.schedule('k', url => $1, queue => 'reports')`, receiver.URL)
	s.call("DELETE /v1/queues/reports", "").is(200)
	slow.value(`COMMIT`)
	s.await("k", "state", "succeeded")
}

func TestATokenWithAPrefixGetsHalfOfAQueueByTasksAndSchedulesTogether(t *testing.T) {
	s, stuck, good := start(t, app.Config{Queues: []string{"shared"}}), receive(t, hanging), receive(t, nil)
	confined := s.holder("a", "write", "a:")
	task := fmt.Sprintf(`{"url": %q, "timeout": "1h", "queue": "shared"}`, stuck.URL)
	confined.call("PUT /v1/schedules/a:s", `{"every": "1h", "shards": 30, "task": %s}`, task).is(201)
	for range 30 {
		stuck.next()
	}
	confined.call("POST /v1/batch", `{"tasks": [%s%s]}`, strings.Repeat(task+",", 99), task).is(200)

	s.call("POST /v1/tasks", `{"key": "k", "url": %q, "queue": "shared"}`, good.URL).is(201)
	s.await("k", "state", "succeeded")
	s.get("/v1/tasks?state=running&limit=500").is(200, "items.#", "50")
	s.get("/v1/tasks?state=pending&limit=500").is(200, "items.#", "80", "items.0.attempts", "0")
}
