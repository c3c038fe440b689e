package app_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

// alertPath has a secret in its path and in its query, as the URLs of chat services do.
const alertPath = "/hooks/s3cret-path?access_token=s3cret-query"

// alerting has a server report within moments a queue that is behind.
func alerting(config app.Config, url string) app.Config {
	config.AlertURL, config.AlertBehind, config.AlertEvery = url, time.Millisecond, 50*time.Millisecond
	return config
}

// fallBehind adds a task that is overdue in a queue that no node works.
func (s *server) fallBehind() {
	s.t.Helper()
	s.value(`INSERT INTO duetime.river_queue (name) VALUES ('forgotten')`)
	s.call("POST /v1/tasks", `{"url": "http://127.0.0.1/", "queue": "forgotten"}`).is(201)
}

// addAlert stores an alert as a node does.
func (s *server) addAlert(url string, due jobs.Due) (key string) {
	key = "duetime:alert:node_died:2027-01-01T00:00:00.000Z:webhook"
	ctx := jobs.WithCaller(s.t.Context(), jobs.Caller{Name: "alerts"})
	check.Must(webhook.Schedule(ctx, s.Pool(), webhook.Request{URL: url, Payload: []byte(`{"alert": "node_died"}`)}, jobs.Key(key), due))
	return key
}

// showsNoSecret looks at an alert in every way that there is, as an admin.
func (s *server) showsNoSecret(key string) {
	s.t.Helper()
	escaped := url.QueryEscape(key)
	task := s.get("/v1/tasks/"+key).is(200, "url", "REDACTED")
	replies := []answer{
		task.says("307", "redirects are not followed"),
		s.get("/v1/tasks?key_prefix=duetime:alert").is(200).says(key),
		s.get("/v1/tasks/"+key+"/attempts").is(200, "items.0.status", "307", "items.0.reply", "REDACTED"),
		s.get("/notify/tasks/"+key).is(200, "notifyUrl", "REDACTED"),
		s.get("/task?key=" + escaped).is(200).says("307"),
		s.get("/tasks").is(200).says("307"),
		s.get("/riverui/api/jobs/" + task.at("id")).is(200).says("307"),
		s.call("POST /v1/tasks", `{"key": %q, "url": "http://127.0.0.1/"}`, key).is(200, "created", "false"),
		s.call("POST /v1/batch", `{"tasks": [{"key": %q, "url": "http://127.0.0.1/"}]}`, key).is(200, "items.0.created", "false"),
		s.call("PATCH /v1/tasks/"+key, `{"delay": "1h"}`).is(200),
		s.call("DELETE /v1/tasks/"+key, "").is(200),
		s.get("/v1/tasks/" + key + "/log").is(200),
		{to: "the log", body: s.log.String()},
	}
	for _, reply := range replies {
		check.Omits(s.t, reply.to, reply.body, "s3cret")
	}
}

// redirect repeats the URL in a header and in the body, as a server that insists on HTTPS does.
func redirect(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Location", "https://"+r.Host+r.RequestURI)
	w.Header().Set("Retry-After", "3600")
	w.WriteHeader(http.StatusTemporaryRedirect)
	fmt.Fprintf(w, "%s has moved", r.RequestURI)
}

func TestTheAlertURLIsShownNowhereEvenIfItsReceiverRepeatsIt(t *testing.T) {
	chat, collector := receive(t, redirect), receive(t, nil)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	s := launch(t, alerting(app.Config{}, strings.Replace(chat.URL, "//", "//s3cret-user@", 1)+alertPath))
	s.fallBehind()
	call := chat.next()
	check.Equal(t, "the path that was called", call.RequestURI, alertPath)
	key, _ := url.QueryUnescape(call.Header.Get("Duetime-Key"))
	check.EventuallyContains(t, "redirects are not followed", s.log.String)
	task := s.get("/v1/tasks/" + key)
	check.Equal(t, "the effect of Retry-After", task.time("run_at").Sub(task.time("started_at")) >= time.Hour, true)
	s.showsNoSecret(key)

	check.OK(t, s.Stop())
	var spans string
	for len(collector.calls) > 0 {
		spans += collector.next().body
	}
	check.Contains(t, "the export of spans", spans, key)
	check.Omits(t, "the export of spans", spans, "s3cret")
}

func TestNoEditOfAnAlertSendsItsURLElsewhere(t *testing.T) {
	s, chat := startShared(t), receive(t, nil)
	key := s.addAlert(chat.URL+alertPath, jobs.After(time.Hour))
	writer := s.holder("writer", "write", "")
	for _, edit := range []string{`{"headers": {"Host": "other.example"}}`, `{"payload": 1}`, `{"body": "text"}`, `{"url": "http://127.0.0.1/"}`} {
		writer.call("PATCH /v1/tasks/"+key, edit).is(403, "code", "alert_task")
	}
	writer.call("POST /v1/tasks/"+key+"/run", "").is(200, "url", "REDACTED")
	call := chat.next()
	check.Equal(t, "the request", "http://"+call.Host+call.RequestURI+call.body, chat.URL+alertPath+`{"alert": "node_died"}`)
}

func TestANodeWarnsOfQueuesThatNobodyWorksAndItsAlertGoesOutAllTheSame(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]app.Config{"other queues": {Queues: []string{"partner-a"}}, "the role api": {Role: app.RoleAPI}} {
		t.Run(name, func(t *testing.T) {
			chat, shop := receive(t, nil), receive(t, nil)
			s := start(t, alerting(config, chat.URL))
			check.EventuallyContains(t, "queues=auto-confirm-receipt,cancel-unpaid-order,webhook\n", s.log.String)
			s.call("POST /v1/tasks", `{"key": "k", "url": %q}`, shop.URL).is(201)
			answer{t: t, to: "the alert", body: chat.next().body}.says("webhook: 1 overdue", "no node works this queue")
			s.get("/v1/tasks/k").is(200, "state", "pending", "attempts", "0")

			s.call("POST /v1/tasks", `{"url": %q, "queue": "duetime-alerts"}`, shop.URL).is(422, "field", "queue")
			check.Equal(t, "the console's warning", strings.Contains(s.get("/").is(200).body, "No node is taking tasks"),
				config.Role == app.RoleAPI)
		})
	}
}

func TestNoQueueIsNamedThatAnotherNodeWorksOrThatNothingUses(t *testing.T) {
	retired := start(t, app.Config{Queues: []string{"retired"}, NoOrders: true})
	config := retired.config
	config.Queues = nil
	retired.restart(config)

	config.Queues, config.NoOrders = []string{"auto-confirm-receipt"}, false
	s := launch(t, config)
	check.EventuallyContains(t, "queues=cancel-unpaid-order\n", s.log.String)
}

func TestAnAlertThatAnotherNodeLeftInAPausedQueueGoesOut(t *testing.T) {
	chat := receive(t, nil)
	s := start(t, alerting(app.Config{}, chat.URL))
	s.call("POST /v1/queues/webhook/pause", "").is(200)
	s.call("POST /v1/tasks", `{"key": "duetime:alert:pretended", "url": %q}`, chat.URL).is(201)
	s.await(s.addAlert(chat.URL, jobs.Due{}), "state", "succeeded").is(200, "queue", "duetime-alerts")
	s.get("/v1/tasks/duetime:alert:pretended").is(200, "state", "pending", "queue", "webhook")
}

func TestAChatServicesRefusalFailsTheAttemptAndTheRetryIsSignedAnew(t *testing.T) {
	var calls atomic.Int32
	chat := receive(t, func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			fmt.Fprintf(w, `{"errcode": 310000, "errmsg": "sign not match for %s"}`, r.RequestURI)
		} else {
			fmt.Fprint(w, `{"errcode": 0, "errmsg": "ok"}`)
		}
	})
	s := start(t, alerting(app.Config{AlertFormat: "dingtalk", AlertSecret: "s3cret-of-the-robot"}, chat.URL+alertPath))
	s.fallBehind()
	first := chat.next()
	check.Equal(t, "the body's start", first.body[:66], `{"msgtype":"text","text":{"content":"duetime: 1 queue fell behind\`)

	var key string
	check.Eventually(t, "the refusal", func() bool {
		task := s.get("/v1/tasks?key_prefix=duetime:alert:")
		key = task.at("items.0.key")
		return strings.Contains(task.at("items.0.last_error"), "the code 310000: sign not match")
	})
	s.call("POST /v1/tasks/"+key+"/run", "").is(200)
	check.Equal(t, "the reuse of a signature", chat.next().URL.Query().Get("sign") == first.URL.Query().Get("sign"), false)
	s.await(key, "state", "succeeded")
	stored := s.value(`SELECT concat(j, a) FROM duetime.river_job j, duetime.attempt a WHERE key = $1 AND a.outcome = 'failed'`, key)
	check.Contains(t, "the stored attempt", stored, key)
	check.Omits(t, "the database or the log", stored+s.log.String(), "s3cret")
	s.call("POST /v1/tasks", `{"executor": "duetime-alerts", "payload": {"text": "hello"}}`).is(422)
}

func TestANodeWarnsOfAlertMailThatNobodyCanSend(t *testing.T) {
	s := start(t, app.Config{})
	s.call("PUT /v1/schedules/s", `{"manual": true, "alert_email": "ann@example.com", "task": {"url": "http://127.0.0.1/"}}`).is(201)
	s = s.restart(s.config)
	check.EventuallyContains(t, "no node can send mail", s.log.String)
}
