package app_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/duetime/duetime/app"
)

func TestATokenWithAPrefixGetsHalfOfAQueueByTasksAndSchedulesTogether(t *testing.T) {
	t.Parallel()
	s, stuck, good := start(t, app.Config{Queues: []string{"shared"}}), receive(t, hanging), receive(t, nil)
	confined := s.as(s.call("POST /v1/tokens", `{"name": "a", "scope": "write", "key_prefix": "a:"}`).is(201).at("token"))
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
