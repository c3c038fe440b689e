package app_test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

func (c callback) signedBy(secret string) bool {
	verifier, err := standardwebhooks.NewWebhook(secret)
	return err == nil && verifier.Verify([]byte(c.body), c.Header) == nil
}

func writePEM(t *testing.T, kind string, der []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.pem")
	check.OK(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	return path
}

func TestACallbackIsASignedPostOfThePayloadsVeryBytes(t *testing.T) {
	s, r := startShared(t), receive(t, nil)
	const payload = `{"b":9007199254740993, "a":1.10, "c": "<订单\u0000>"}`
	made := s.call("POST /v1/tasks", `{"key": "signed", "url": "%s/x?q=a b", "payload": %s}`, r.URL, payload).
		is(201, "payload.b", "9007199254740993", "payload.a", "1.10")
	call := r.next()
	check.Equal(t, "the request", call.Method+" "+call.RequestURI+" "+call.Header.Get("Content-Type"), "POST /x?q=a%20b application/json")
	check.Equal(t, "the body", call.body, payload)
	check.Equal(t, "Duetime-Due", call.Header.Get("Duetime-Due"), made.at("run_at"))
	check.Equal(t, "signed", call.signedBy(s.get("/v1/webhook-secret").at("secrets.0")), true)
	s.await("signed", "state", "succeeded").is(200, "payload.a", "1.10")
	s.get("/v1/tasks/signed/attempts").is(200, "items.#", "1", "items.0.outcome", "succeeded", "items.0.status", "200")
}

func TestCredentialsAreSentAndNeverShownBack(t *testing.T) {
	s := start(t, app.Config{})
	r := receive(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "http://u:hunter2@"+r.Host+"/elsewhere", http.StatusTemporaryRedirect)
	})
	made := s.call("POST /v1/tasks", `{"key": "k", "url": %q, "method": "put", "body": "a=<1>", "retry": {"max_attempts": 1},
		"headers": {"x-api-key": "hunter2", "content-type": "text/plain"}}`, strings.Replace(r.URL, "//", "//u:hunter2@", 1)).is(201, "body", "a=<1>")
	call := r.next()
	_, password, _ := call.BasicAuth()
	check.Equal(t, "the request", fmt.Sprintln(call.Method, call.body, password, call.Header["X-Api-Key"], call.Header["Content-Type"]),
		"PUT a=<1> hunter2 [hunter2] [text/plain]\n")

	failed := s.await("k", "state", "failed").says("307", "/elsewhere", "x-api-key")
	check.Equal(t, "redirects followed", len(r.calls), 0)
	for _, shown := range []string{
		made.body, failed.body, s.get("/v1/tasks").body, s.get("/v1/tasks/k/attempts").body, s.get("/notify/tasks/k").body,
		s.get("/riverui/api/jobs/" + made.at("id")).is(200).body, s.log.String(),
	} {
		check.Omits(t, "a reply or the log", shown, "hunter2")
	}
}

func TestRetriesShareAnIDAndEachRotatedSecretSigns(t *testing.T) {
	old, current := webhook.NewSecret(), webhook.NewSecret()
	s, r := start(t, app.Config{WebhookSecret: []string{current, old}}), receive(t, answering(500))
	const task = `{"key": "k", "url": %q, "retry": {"max_attempts": 2, "delay": "0s"}}`
	s.call("POST /v1/tasks", task, r.URL).is(201)
	first, second := r.next(), r.next()
	check.Equal(t, "the second id", second.Header.Get("Webhook-Id"), first.Header.Get("Webhook-Id"))
	check.Equal(t, "signed by both, and no other",
		fmt.Sprint(second.signedBy(old), second.signedBy(current), second.signedBy(webhook.NewSecret())), "true true false")
	s.await("k", "state", "failed")

	launch(t, app.Config{}).call("POST /v1/tasks", task, r.URL).is(201, "id", s.get("/v1/tasks/k").at("id"))
	check.True(t, r.next().Header.Get("Webhook-Id") != first.Header.Get("Webhook-Id"), "two databases gave one webhook-id")
}

func TestRetryAfterIsHonouredUpToMaxDelay(t *testing.T) {
	s := startShared(t)
	r := receive(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", "Mon, 01 Jan 2001 00:00:00 GMT")
		w.Header().Set("Retry-After", r.Header.Get("X-Wait"))
		w.WriteHeader(http.StatusTooManyRequests)
	})
	for wait, hours := range map[string]time.Duration{"7200": 2, "Mon, 01 Jan 2001 03:00:00 GMT": 3, "99999999999999999999": 6} {
		key := s.call("POST /v1/tasks", `{"url": %q, "headers": {"X-Wait": %q}}`, r.URL, wait).is(201).at("key")
		task := s.await(key, "last_error", "the receiver answered 429 Too Many Requests")
		check.Equal(t, "the wait for "+wait, task.time("run_at").Sub(task.time("created_at")).Round(time.Hour), hours*time.Hour)
	}
}

func TestTheStatusDecidesWhateverTheReplysBodyDoes(t *testing.T) {
	s := startShared(t)
	for key, handle := range map[string]http.HandlerFunc{
		"binary": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "start\xff\x00") },
		"stalled": func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, "start")
			_ = http.NewResponseController(w).Flush()
			hanging(w, r)
		},
		"endless": func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, "start")
			}
		},
	} {
		s.call("POST /v1/tasks", `{"key": %q, "url": %q, "timeout": "1h"}`, key, receive(t, handle).URL).is(201)
		s.await(key, "state", "succeeded")
		s.get("/v1/tasks/"+key+"/attempts").is(200, "items.0.status", "200").says(`"reply":"start`)
	}
	s.call("POST /v1/tasks", `{"key": "hung", "url": %q, "timeout": "50ms", "retry": {"max_attempts": 1}}`, receive(t, hanging).URL).is(201)
	s.await("hung", "state", "failed").says("timeout after 50ms")
}

func TestARequestThatWasSentIsNotRepeatedWithinItsAttempt(t *testing.T) {
	s := startShared(t)
	for _, fields := range []string{`"method": "GET"`, `"headers": {"Idempotency-Key": "1"}, "payload": 1`, `"payload": 1`} {
		var calls atomic.Int32
		r := receive(t, func(http.ResponseWriter, *http.Request) {
			if calls.Add(1) == 2 { // on a reused connection, which is when net/http tries again
				panic(http.ErrAbortHandler)
			}
		})
		for _, state := range []string{"succeeded", "failed"} {
			key := s.call("POST /v1/tasks", `{"url": %q, "retry": {"max_attempts": 1}, %s}`, r.URL, fields).is(201).at("key")
			s.await(key, "state", state)
		}
		first, second := r.next(), r.next()
		check.Equal(t, "the second connection", second.RemoteAddr, first.RemoteAddr)
		check.Equal(t, "chunked", len(second.TransferEncoding), 0)
	}
}

func TestADeniedAddressFailsForGoodUncalled(t *testing.T) {
	s, r := start(t, app.Config{WebhookDeny: []string{"127.0.0.0/8", "::1"}}), receive(t, nil)
	for _, host := range []string{"127.0.0.1", "localhost", "[::ffff:127.0.0.1]"} {
		key := s.call("POST /v1/tasks", `{"url": %q}`, strings.Replace(r.URL, "127.0.0.1", host, 1)).is(201).at("key")
		s.await(key, "state", "failed").is(200, "attempts", "1").says("deny list")
	}
	check.Equal(t, "calls", len(r.calls), 0)
}

func TestAPrivateAuthorityIsTrustedOnceNamed(t *testing.T) {
	s, r := start(t, app.Config{}), unstartedReceiver(t, nil)
	r.StartTLS()
	s.call("POST /v1/tasks", `{"key": "k", "url": %q, "retry": {"max_attempts": 1}}`, r.URL).is(201)
	s.await("k", "state", "failed").says("certificate")
	s.config.WebhookCA = writePEM(t, "CERTIFICATE", r.Certificate().Raw)
	s = s.restart(s.config)
	s.call("POST /v1/tasks/k/run", "").is(200)
	s.await("k", "state", "succeeded")
}

func TestAHangingHostHoldsOnlyItsOwnShare(t *testing.T) {
	s, stuck, good := start(t, app.Config{WebhookHostLimit: 2}), receive(t, hanging), receive(t, nil)
	task := fmt.Sprintf(`{"url": %q, "timeout": "1h"}`, stuck.URL)
	s.call("POST /v1/batch", `{"tasks": [%s%s]}`, strings.Repeat(task+",", 299), task).is(200)
	stuck.next()
	stuck.next()
	s.call("POST /v1/tasks", `{"key": "k", "url": %q}`, good.URL).is(201)
	s.await("k", "state", "succeeded")
	s.get("/v1/tasks?state=pending&limit=500").is(200, "items.#", "298", "items.0.attempts", "0")
}

func TestAnAsyncCallbackRunsUntilItReportsEvenAcrossARestart(t *testing.T) {
	const public = "https://ops.example/duetime"
	s, r := start(t, app.Config{PublicURL: public, Grace: check.Timeout}), receive(t, answering(202))
	reportPath := func() string { return "POST " + strings.TrimPrefix(r.next().Header.Get("Duetime-Report"), public) }
	s.call("POST /v1/tasks", `{"key": "k", "url": %q, "async": true, "timeout": "1h", "retry": {"delay": "0s"}}`, r.URL).is(201)
	first := reportPath()
	s = s.restart(s.config)
	worker := s.as("")

	worker.call(first+"0", `{}`).is(403, "code", "bad_ticket")
	worker.call(first, `{"state": "done"}`).is(422, "field", "state")
	worker.call(first, `{"state": "succeeded", "progress": 101}`).is(422, "field", "progress")
	worker.call(first, `{"progress": 40, "log": ["halfway"]}`).is(200, "state", "running", "stop", "false")
	worker.call(first, `{"state": "failed", "error": "disk full"}`).is(200)
	second := reportPath()
	worker.call(first, `{"state": "succeeded"}`).is(409, "code", "attempt_over")
	worker.call(second, `{"state": "succeeded"}`).is(200, "state", "succeeded")
	s.get("/v1/tasks/k/attempts").is(200, "items.0.error", "disk full", "items.1.outcome", "succeeded")
	check.Omits(t, "the second attempt's log", s.get("/v1/tasks/k/log").is(200).says("halfway").body, "event: progress")
}

func TestAnAsyncCallbackIsToldToStopAndFailsBySilence(t *testing.T) {
	s, r := start(t, app.Config{Grace: check.Timeout, Lease: 6 * time.Second}), receive(t, answering(202)) // A heartbeat notices silence.
	s.call("POST /v1/tasks", `{"key": "k", "url": %q, "async": true, "timeout": "1h"}`, r.URL).is(201)
	report := "POST " + strings.TrimPrefix(r.next().Header.Get("Duetime-Report"), s.URL())
	s = s.restart(s.config) // which waits until the 202 is on record
	s.call("DELETE /v1/tasks/k", "").is(202)
	s.as("").call(report, "").is(200, "stop", "true")
	s.as("").call(report, `{"state": "failed"}`).is(200, "state", "cancelled")

	s.call("POST /v1/tasks", `{"key": "mute", "url": %q, "async": true, "timeout": "300ms", "retry": {"max_attempts": 1}}`, r.URL).is(201)
	s.await("mute", "state", "failed")
	s.call("POST /v1/tasks", `{"key": "plain", "url": %q}`, r.URL).is(201)
	s.await("plain", "state", "succeeded")
}

func TestACallbacksJSONReplyIsItsResult(t *testing.T) {
	largest := `"` + strings.Repeat("x", jobs.MaxResult-2) + `"`
	replies := map[string]struct{ body, result string }{
		"json": {`{"id":9007199254740993}`, `{"id":9007199254740993}`}, "text": {"done", ""}, "empty": {"", ""},
		"largest": {largest, strings.Trim(largest, `"`)}, "too-large": {largest + " ", ""},
	}
	s, receiver := startShared(t), receive(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, replies[r.Header.Get("Duetime-Key")].body)
	})
	for key, reply := range replies {
		s.call("POST /v1/tasks", `{"key": %q, "url": %q}`, key, receiver.URL).is(201)
		s.await(key, "state", "succeeded").is(200, "result", reply.result)
	}
	s.get("/task?key=json").is(200).says("9007199254740993")
}

func TestOnlyTheAttemptThatSucceedsLeavesAResult(t *testing.T) {
	s := start(t, app.Config{Setup: func(r *jobs.Runner) {
		jobs.Define[int]("double").Handle(r, func(ctx context.Context, task jobs.Task[int]) error {
			if err := jobs.SetResult(ctx, task.Info, 2*task.Payload); err != nil || task.Payload > 0 {
				return err
			}
			return jobs.Fatal(errors.New("negative"))
		})
	}})
	s.call("POST /v1/batch", `{"tasks": [{"key": "good", "executor": "double", "payload": 21},
		{"key": "bad", "executor": "double", "payload": -1}]}`).is(200)
	s.await("good", "state", "succeeded").is(200, "result", "42")
	s.await("bad", "state", "failed").is(200, "result", "")
	check.Equal(t, "its history", s.outcomes("bad"), "failed")
}
