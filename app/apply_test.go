package app_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

const manual = `{"manual": true, "task": {"url": "http://127.0.0.1:1"}}`

func TestApplyDoesNothingThatItsTokenCouldNotDoRouteByRoute(t *testing.T) {
	s := start(t, app.Config{})
	writer, confined := s.holder("w", "write", ""), s.holder("c", "write", "a:")
	bound := s.as(s.call("POST /v1/tokens", `{"name": "b", "scope": "write", "queues": ["q"]}`).is(201).at("token"))
	for kind, body := range map[string]string{
		"queues": `{}`, "endpoints": `{"url": "http://127.0.0.1:1"}`, "calendars": `{}`, "functions": `{"source": "export default () => 1"}`,
	} {
		// Each is named after its kind, since a function makes a queue of its own name.
		writer.call("POST /v1/apply", `{%q: {%[1]q: %s}, "schedules": {"s": %s}}`, kind, body, manual).is(403, "refusals.0.code", "insufficient_scope")
		confined.call("POST /v1/apply", `{%q: {%[1]q: %s}}`, kind, body).is(403)
		s.call("POST /v1/apply", `{%q: {%[1]q: %s}}`, kind, body).is(200)
		writer.call("POST /v1/apply", `{%q: {}, "prune": true}`, kind).is(403)
	}
	s.get("/v1/schedules/s").is(404)

	writer.call("POST /v1/apply", `{"schedules": {"a:old": %s, "b:old": %[1]s}}`, manual).is(200)
	bound.call("POST /v1/apply", `{"schedules": {"new": %s}}`, manual).is(403, "code", "outside_queues")
	confined.call("POST /v1/apply", `{"schedules": {"b:old": %s}}`, manual).is(403, "code", "outside_prefix")
	confined.call("POST /v1/apply", `{"schedules": {"a:new": %s}, "prune": true}`, manual).is(200, "steps.#", "2", "steps.1.name", "a:old", "steps.1.action", "delete")
	s.get("/v1/schedules/b:old").is(200)

	own := confined.get("/v1/dump").is(200, "queues", "", "endpoints", "{}", "schedules.b:old", "", "schedules.a:new.manual", "true")
	confined.call("POST /v1/apply", own.body).is(200, "steps.0.action", "unchanged")
	check.Omits(t, "the plan for a writer's dump", writer.call("POST /v1/apply", writer.get("/v1/dump").body).is(200).body, `"change"`)
}

func TestApplyLeavesAProgramsScheduleAsItIs(t *testing.T) {
	s := start(t, app.Config{})
	_, _, err := schedule.Put(t.Context(), s.Pool(), schedule.Spec{
		Name: "own", Every: time.Hour, InitialDelay: time.Hour, Task: jobs.Spec{Executor: "not-yet-registered", Unregistered: true},
	})
	check.OK(t, err)
	s.call("POST /v1/apply", s.get("/v1/dump").body).is(200, "steps.0.action", "unchanged")
	s.call("POST /v1/apply", `{"schedules": {}, "prune": true}`).is(200, "steps.0.action", "keep").says("a program has declared it")
}

func TestANodeWithoutTheKeyNeitherDumpsNorKeepsWhatIsSealed(t *testing.T) {
	s := start(t, app.Config{EncryptionKey: []string{encryptionKey}})
	const declared = `{"queues": {"q": {}}, "schedules": {"s": {"manual": true, "task": {"url": "http://127.0.0.1:1", "headers": {"A": %q}}}}}`
	s.call("POST /v1/apply", declared, "s3cret").is(200)
	s.call("POST /v1/apply", declared, "s3cret").is(200, "steps.1.action", "unchanged")
	check.Omits(t, "the log", s.log.String(), "s3cret")

	config := s.config
	config.EncryptionKey = nil
	s = s.restart(config)
	s.get("/v1/dump").is(409, "code", "sealed")
	s.call("POST /v1/apply", declared, "REDACTED").is(422, "refusals.0.field", "task.headers")
	s.call("POST /v1/apply", `{"queues": {}, "prune": true}`).is(200, "steps.0.action", "keep")
}

func TestAParentAndItsChildCanChangePlacesInOneApply(t *testing.T) {
	s := startShared(t)
	const pair = `{"schedules": {%q: {"manual": true, "children": [%q], "task": {"url": "http://127.0.0.1:1"}}, %[2]q: %s}}`
	s.call("POST /v1/apply", pair, "a", "b", manual).is(200, "steps.0.name", "b")
	s.call("POST /v1/apply", pair, "b", "a", manual).is(200, "steps.0.name", "a", "steps.1.differences.0.new", `["a"]`)
}

func TestLongDocumentsThatAreAppliedAtOnceTakeTurns(t *testing.T) {
	s := start(t, app.Config{})
	const count = jobs.MaxPage + 1
	var both sync.WaitGroup
	for _, team := range []string{"a", "b"} {
		entries := make([]string, count)
		for i := range entries {
			entries[i] = fmt.Sprintf(`"%s%d": %s`, team, i, manual)
		}
		both.Go(func() {
			s.call("POST /v1/apply", `{"schedules": {%s}, "prune": true}`, strings.Join(entries, ",")).is(200)
		})
	}
	both.Wait()
	check.Equal(t, "the schedules of the later one", strings.Count(s.get("/v1/dump").body, `"manual"`), count)
}
