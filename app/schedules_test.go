package app_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/jobs/jobstest"
)

func TestAFixedRateKeepsItsFirstPhaseThroughRestartsAndDeclarations(t *testing.T) {
	t.Parallel()
	s, hook := start(t, app.Config{}), receive(t, nil)
	const declaration = `{"every": "20m", "overlap": "allow", "misfire": "all", "task": {"url": %q}}`
	first := s.call("PUT /v1/schedules/sweep", declaration, hook.URL).is(201).time("next_at")
	for range 6 {
		jobstest.Jump(t, s.Pool(), 8*time.Minute)
		s = s.restart(s.config)
		s.call("PUT /v1/schedules/sweep", declaration, hook.URL).is(200)
	}
	var runs answer
	waitFor(t, "three runs", func() bool {
		runs = s.get("/v1/tasks?group=schedule:sweep&state=succeeded")
		return runs.at("items.#") == "3"
	})
	equal(t, "the third run's time", runs.time("items.2.run_at").Sub(first), 40*time.Minute)
	equal(t, "the next run's time", s.get("/v1/schedules/sweep").time("next_at").Sub(first), time.Hour)
	s.get("/v1/stats").is(200, "total.succeeded", "3", "items.0.executor", "webhook")
}

func TestAConfinedTokensShardsAreSignedWithItsSecretAndFollowedUp(t *testing.T) {
	t.Parallel()
	s, hook := start(t, app.Config{}), receive(t, nil)
	issued := s.call("POST /v1/tokens", `{"name": "team-a", "scope": "write", "key_prefix": "a:"}`).is(201)
	verifier, err := standardwebhooks.NewWebhook(issued.at("webhook_secret"))
	if err != nil {
		t.Fatal(err)
	}
	team := s.as(issued.at("token"))
	team.call("PUT /v1/schedules/a:mail", `{"every": "1h", "task": {"executor": "email"}}`).is(403, "field", "task.executor")
	team.call("PUT /v1/schedules/a:s", `{"every": "1h", "shards": 2, "task": {"url": %q}, "then": {"url": %[1]q}}`, hook.URL).is(201)
	var shards string
	for range 3 {
		call := hook.next()
		equal(t, "the signature's fault", verifier.Verify([]byte(call.body), call.Header), nil)
		shards += call.Header.Get("Duetime-Shard") + ";"
	}
	equal(t, "the shards, then the follow-up", strings.Replace(shards, "1/2;0/2", "0/2;1/2", 1), "0/2;1/2;;")
}

func TestAFailureRaisesAnAlertByCallback(t *testing.T) {
	t.Parallel()
	operators := receive(t, nil)
	gone := receive(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) })
	s := start(t, app.Config{AlertURL: operators.URL, AlertEvery: 200 * time.Millisecond})
	s.call("POST /v1/tasks", `{"key": "doomed", "url": %q}`, gone.URL).is(201)
	answer{t: t, to: "the alert", body: operators.next().body}.is(0, "alert", "tasks_failed", "count", "1", "failures.0.key", "doomed")
	s.call("POST /v1/tasks", `{"executor": "email"}`).is(422, "code", "unknown_executor")
}
