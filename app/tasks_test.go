package app_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

// later is a callback that no test waits for.
func later(r *receiver, key string) string {
	return fmt.Sprintf(`{"key": %q, "url": %q, "delay": "1h"}`, key, r.URL)
}

func answering(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func hanging(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestATaskIsScheduledReadMovedAndCancelled(t *testing.T) {
	s, r := startShared(t), receive(t, nil)
	made := s.call("POST /v1/tasks", `{"key": "k", "url": %q, "delay": "30d", "group": "g", "priority": 2, "timeout": "PT90S", "retry": {"max_attempts": 3}}`, r.URL).
		is(201, "created", "true", "state", "pending", "executor", "webhook", "queue", "webhook", "group", "g", "priority", "2",
			"method", "POST", "timeout", "1m30s", "retry.max_attempts", "3", "attempts", "0", "created_by", "admin").says(`"finished_at":null`)
	check.Equal(t, "the delay", made.time("run_at").Sub(made.time("created_at")).Round(time.Hour), 30*24*time.Hour)

	s.call("POST /v1/tasks", later(r, "k")).is(200, "created", "false", "id", made.at("id"))
	s.call("POST /v1/tasks", `{"key": "k", "url": %q, "on_conflict": "error"}`, r.URL).is(409, "code", "key_held")
	moved := s.call("PATCH /v1/tasks/k", `{"shift": "-1d"}`).is(200, "modified_by", "admin")
	check.Equal(t, "the shift", moved.time("run_at").Sub(made.time("run_at")), -24*time.Hour)
	s.call("PATCH /v1/tasks/k", `{}`).is(422).says("nothing to change")
	s.call("PATCH /v1/tasks/k", `{"shift": "1h", "delay": "1h"}`).is(422, "field", "shift")

	s.call("DELETE /v1/tasks/k", "").is(200, "state", "cancelled")
	s.call("DELETE /v1/tasks/k", "").is(200, "state", "cancelled")
	s.call("PATCH /v1/tasks/k", `{"delay": "1s"}`).is(409, "code", "task_finished")
	s.call("POST /v1/tasks", `{"key": "k", "url": %q, "on_conflict": "once"}`, r.URL).is(200, "state", "cancelled")
	for _, route := range []string{"GET /v1/tasks/x", "DELETE /v1/tasks/x", "POST /v1/tasks/x/run", "GET /v1/tasks/x/attempts"} {
		missing := s.call(route, "").is(404, "code", "task_not_found")
		check.Equal(t, "the content type", missing.header.Get("Content-Type"), "application/problem+json")
	}
	s.call("PATCH /v1/tasks/x", `{"delay": "1s"}`).is(404, "code", "task_not_found")
	s.get("/v1/nothing").is(404, "code", "route_not_found")
	s.call("PUT /v1/tasks/k", "").is(405, "code", "method_not_allowed")
}

func TestAnyTextIsAKeyInAPath(t *testing.T) {
	s, r := startShared(t), receive(t, nil)
	for _, key := range []string{"a/b", "订单:1", "50%", "a+b", "a+b/c d", "..", ".", "%2F", "a/run", "/", "a?b#c", "🎉"} {
		escaped := strings.ReplaceAll(url.PathEscape(key), ".", "%2E")
		s.call("POST /v1/tasks", `{"key": %q, "group": %[1]q, "url": %q, "delay": "1h"}`, key, r.URL).is(201)
		s.get("/v1/tasks/"+escaped).is(200, "key", key)
		s.call("DELETE /v1/groups/"+escaped, "").is(200, "cancelled", "1", "running", "0")
		s.call("POST /v1/tasks", later(r, key)).is(201)
		s.call("POST /v1/tasks/"+escaped+"/run", "").is(200, "key", key)
		sent, _ := url.PathUnescape(r.next().Header.Get("Duetime-Key"))
		check.Equal(t, "Duetime-Key", sent, key)
	}
	s.get("/v1/tasks/%00").is(422, "field", "key")
	s.get("/v1/tasks/%FF").is(422, "field", "key")
}

func TestAKeyIsFreeAfterFailureAndHeldAfterSuccess(t *testing.T) {
	s, gone, good := startShared(t), receive(t, answering(410)), receive(t, nil)
	s.call("POST /v1/tasks", `{"key": "reused", "url": %q}`, gone.URL).is(201)
	s.await("reused", "state", "failed").is(200, "attempts", "1").says("410")
	s.call("POST /v1/tasks/reused/run", "").is(200)
	s.await("reused", "attempts", "2")
	s.await("reused", "state", "failed")

	s.call("POST /v1/tasks", `{"key": "reused", "url": %q}`, good.URL).is(201)
	s.await("reused", "state", "succeeded")
	s.call("POST /v1/tasks", later(good, "reused")).is(200, "created", "false", "state", "succeeded")
	s.call("DELETE /v1/tasks/reused", "").is(409, "code", "task_finished")
}

func TestACallbackReplacesItsOwnTask(t *testing.T) {
	s, second := start(t, app.Config{}), receive(t, nil)
	release := make(chan struct{})
	first := receive(t, func(http.ResponseWriter, *http.Request) { <-release })
	s.call("POST /v1/tasks", `{"key": "k", "url": %q}`, first.URL).is(201)
	first.next()
	replaced := s.call("POST /v1/tasks", `{"key": "k", "url": %q, "on_conflict": "replace"}`, second.URL)
	close(release)
	replaced.is(201)
	second.next()
	check.Eventually(t, "both to succeed", func() bool { return s.get("/v1/tasks?state=succeeded").at("items.#") == "2" })
}

func TestARunningTaskIsAskedToStopAndCannotBeMoved(t *testing.T) {
	s, r := startShared(t), receive(t, hanging)
	s.call("POST /v1/tasks", `{"key": "busy", "url": %q, "timeout": "1h"}`, r.URL).is(201)
	r.next()
	s.call("PATCH /v1/tasks/busy", `{"delay": "1h"}`).is(409, "code", "task_running")
	s.call("DELETE /v1/tasks/busy", "").is(202, "state", "running", "stopping", "true")
	s.await("busy", "state", "cancelled")
}

func TestAWaitingRetryIsMovedAndEdited(t *testing.T) {
	s, bad, good := startShared(t), receive(t, answering(500)), receive(t, nil)
	s.call("POST /v1/tasks", `{"key": "retry", "url": %q, "payload": 1, "headers": {"X-Old": "1"}, "retry": {"delay": "1h"}}`, bad.URL).
		is(201)
	s.await("retry", "last_error", "the receiver answered 500 Internal Server Error")
	s.call("PATCH /v1/tasks/retry", `{"delay": "2h", "payload": null, "url": null}`).
		is(200, "attempts", "1", "payload", "1", "url", bad.URL)
	s.call("PATCH /v1/tasks/retry", `{"url": "ftp://127.0.0.1/"}`).is(422, "field", "url")
	s.call("PATCH /v1/tasks/retry", `{"delay": "50ms", "url": %q, "payload": [ 2.0 ], "headers": {"X-New": "2"}}`, good.URL).is(200)
	call := good.next()
	check.Equal(t, "the call", call.body+call.Header.Get("X-Old")+call.Header.Get("X-New")+call.Header.Get("Duetime-Attempt"), "[ 2.0 ]22")
}

func TestConcurrentCreatesOfOneKeyMakeOneTask(t *testing.T) {
	s, r := startShared(t), receive(t, nil)
	statuses := make([]int, 50)
	var clients sync.WaitGroup
	for i := range statuses {
		clients.Go(func() { statuses[i] = s.call("POST /v1/tasks", later(r, "raced")).status })
	}
	clients.Wait()
	slices.Sort(statuses)
	check.Equal(t, "the statuses", statuses, append(slices.Repeat([]int{200}, 49), 201))
}

func TestABatchIsAsIfSentOneByOneButAllOrNone(t *testing.T) {
	s, r := startShared(t), receive(t, nil)
	s.call("POST /v1/tasks", later(r, "held")).is(201)
	s.call("POST /v1/batch", `{"tasks": [%s, %s, %[2]s]}`, later(r, "held"), later(r, "new")).
		is(200, "items.#", "3", "items.0.created", "false", "items.1.created", "true", "items.2.created", "false", "items.2.key", "new")
	s.call("POST /v1/batch", `{"tasks": []}`).is(200, "items", "[]")

	s.call("POST /v1/batch", `{"tasks": [%s, {"delya": "1s"}]}`, later(r, "none")).is(422, "field", "tasks[1].delya")
	s.call("POST /v1/batch", `{"tasks": [%s, {"url": "none"}]}`, later(r, "none")).is(422, "field", "tasks[1].url")
	s.call("POST /v1/batch", `{"tasks": [%s, {"executor": "nobody"}]}`, later(r, "none")).is(422).says("nobody")
	s.call("POST /v1/batch", `{"tasks": [%s], "atomic": true}`, later(r, "none")).is(422, "field", "atomic")
	s.call("POST /v1/batch", `{"tasks": [%s`, later(r, "none")).is(400)
	s.call("POST /v1/batch", `[]`).is(400)
	s.call("POST /v1/batch", `{"tasks": [%s%s]}`, strings.Repeat(later(r, "none")+",", jobs.MaxBatch), later(r, "none")).is(413)
	s.get("/v1/tasks/none").is(404)
	s.call("POST /v1/batch", `{"tasks": [%s%s]}`, strings.Repeat(later(r, "none")+",", jobs.MaxBatch-1), later(r, "none")).
		is(200, "items.#", "1000")
}

func TestTasksAreListedAndChangedByFilter(t *testing.T) {
	s, r := start(t, app.Config{}), receive(t, nil)
	for _, key := range []string{"a:1", "a:2", "a:3", "b:1"} {
		s.call("POST /v1/tasks", later(r, key)).is(201)
	}
	page := s.get("/v1/tasks?key_prefix=a:&limit=2").is(200, "items.#", "2", "items.0.key", "a:1")
	s.get("/v1/tasks?key_prefix=a:&cursor="+page.at("next_cursor")).is(200, "items.#", "1", "items.0.key", "a:3").says(`"next_cursor":null`)
	for query, field := range map[string]string{"limit=501": "limit", "limit=x": "limit", "state=done": "state", "cursor=x": "cursor", "stat=failed": "stat", "due_after=soon": "due_after"} {
		s.get("/v1/tasks?"+query).is(422, "field", field)
	}

	s.call("POST /v1/bulk", `{"action": "cancel"}`).is(422, "field", "filter")
	s.call("POST /v1/bulk", `{"filter": {"prefix": "a:"}, "action": "cancel"}`).is(422, "field", "prefix")
	s.call("POST /v1/bulk", `{"filter": {}, "action": "cancel", "dry_run": true}`).is(200, "count", "4")
	s.call("POST /v1/bulk", `{"filter": {"key_prefix": "a:"}, "action": "shift", "shift": "2d"}`).is(200, "count", "3")
	tomorrow := time.Now().Add(24 * time.Hour)
	s.get(fmt.Sprintf("/v1/tasks?due_after=%d", tomorrow.UnixMilli())).is(200, "items.#", "3")
	s.call("POST /v1/bulk", `{"filter": {"due_after": %d}, "action": "cancel"}`, tomorrow.Unix()).is(200, "count", "3")
	s.call("POST /v1/bulk", `{"filter": {"state": "pending"}, "action": "run"}`).is(200, "count", "1")
	check.Equal(t, "the task that ran", r.next().Header.Get("Duetime-Key"), "b%3A1")
}

func TestATaskWaitsForOthers(t *testing.T) {
	s, r := startShared(t), receive(t, nil)
	s.call("POST /v1/tasks", `{"url": %q, "after": ["first"]}`, r.URL).is(422, "field", "after")
	s.call("POST /v1/tasks", later(r, "first")).is(201)
	s.call("POST /v1/tasks", `{"key": "then", "url": %q, "after": ["first"]}`, r.URL).is(201, "waiting", "true")
	s.call("POST /v1/tasks", `{"key": "else", "url": %q, "after": ["first"], "when": "failed"}`, r.URL).is(201)
	s.call("POST /v1/tasks/first/run", "").is(200)
	check.Equal(t, "the order", r.next().Header.Get("Duetime-Key")+r.next().Header.Get("Duetime-Key"), "firstthen")
	s.await("else", "state", "cancelled")
}

func TestQueuesArePausedAndLimited(t *testing.T) {
	s, r := start(t, app.Config{Queues: []string{"webhook"}}), receive(t, nil)
	s.get("/v1/nodes").is(200, "items.#", "1", "items.0.alive", "true", "items.0.queues", `["webhook"]`)
	s.get("/v1/executors").is(200).says(`{"name":"webhook"}`)
	s.call("POST /v1/queues/nope/pause", "").is(404)
	s.call("PATCH /v1/queues/webhook", `{"rate": -1}`).is(422, "field", "rate")
	s.call("PATCH /v1/queues/webhook", `{}`).is(422, "field", "rate")
	s.call("PATCH /v1/queues/webhook", `{"rate": 2.5}`).is(200, "rate", "2.5")
	s.call("PATCH /v1/queues/webhook", `{"rate": 0}`).is(200).says(`"rate":null`)

	s.call("POST /v1/queues/webhook/pause", "").is(200, "paused", "true", "concurrency", "4000")
	s.call("POST /v1/tasks", `{"url": %q}`, r.URL).is(201)
	s.get("/v1/queues").is(200).says(`"overdue":1`)
	s.call("POST /v1/queues/webhook/resume", "").is(200, "paused", "false")
	r.next()
}

func TestSQLGoAndHTTPSeeOneAnothersTasks(t *testing.T) {
	s, r, ctx := startShared(t), receive(t, nil), t.Context()
	const schedule = `SELECT created FROM duetime.schedule($1, now() + interval '1 hour', url => $2, payload => '{"n": 1.0}'::text)`
	s.owner().gives("t", schedule, "sql", r.URL)
	byGo := check.Must(webhook.Schedule(ctx, s.Pool(), webhook.Request{URL: r.URL, Payload: json.RawMessage(`"go"`)}, jobs.Key("go"), jobs.After(time.Hour)))
	s.call("POST /v1/tasks", later(r, "http")).is(201)

	s.call("POST /v1/tasks", later(r, "sql")).is(200, "created", "false", "url", r.URL, "method", "POST")
	s.call("POST /v1/tasks", later(r, "go")).is(200, "payload", "go")
	s.owner().gives("f", schedule, "go", r.URL)
	s.owner().gives("t", `SELECT duetime.cancel('http')`)
	s.get("/v1/tasks/http").is(200, "state", "cancelled")
	bySQL := check.Must(jobs.RunNow(ctx, s.Pool(), "sql"))
	check.Equal(t, "SQL's lane", bySQL.Lane, byGo.Lane)
	check.Equal(t, "SQL's payload", r.next().body, `{"n": 1.0}`)
}
