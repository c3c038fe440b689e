package app_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
)

func TestWorkersThatPullKeepToSerialsAndLimitsWithNoNodeToHelp(t *testing.T) {
	t.Parallel()
	for _, isolation := range []string{"read committed", "repeatable read"} {
		s := launch(t, app.Config{Role: app.RoleAPI})
		worker := s.session()
		check.OK(t, s.Stop())
		worker.value(`SET default_transaction_isolation = '` + isolation + `'`)
		worker.value(`SELECT duetime.schedule('s' || n, now() - n * interval '1 minute', executor => 'mail', register => true, serial => 's') FROM generate_series(1, 3) AS n`)
		worker.value(`SELECT duetime.schedule('l' || n, executor => 'mail', "limit" => '{"key": "l", "concurrency": 2}') FROM generate_series(1, 3) AS n`)
		for _, want := range []string{"l1 l2 s3", "l3 s2", "s1", ""} {
			worker.value(`CREATE TEMP TABLE taken AS SELECT * FROM duetime.take('mail', 10)`)
			worker.gives(want, `SELECT key FROM taken ORDER BY key`)
			worker.gives("", `SELECT key FROM duetime.take('mail', 10)`)
			worker.value(`SELECT duetime.complete(ticket) FROM taken; DROP TABLE taken`)
		}
	}
}

func TestAWorkerWithAnOldSnapshotPassesNoSerialAndNoLimit(t *testing.T) {
	t.Parallel()
	for _, gate := range []string{`serial => 's'`, `"limit" => '{"key": "l", "concurrency": 1}'`} {
		s := launch(t, app.Config{Role: app.RoleAPI})
		stale, other := s.session(), s.session()
		other.value(`SELECT duetime.schedule('seen', executor => 'mail', register => true, ` + gate + `)`)
		stale.value(`BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM duetime.get('seen')`)
		other.value(`SELECT duetime.schedule('unseen', now() - interval '1 hour', executor => 'mail', ` + gate + `)`)
		ticket := other.awaitTicket("1 hour")
		stale.gives("", `SELECT key FROM duetime.take('mail')`)
		stale.value(`COMMIT`)
		other.value(`SELECT duetime.complete($1)`, ticket)
		stale.awaitTicket("1 hour")
	}
}

func TestAWaitingWorkerIsGivenTheNextOfASerialWhenALeaseIsLostAndACallbackEnds(t *testing.T) {
	s := start(t, app.Config{Lease: 6 * time.Second})
	r := receive(t, nil)
	take := func(lease string) answer {
		return s.call("POST /v1/executors/mail/take", `{"wait": "50s", "max": 5, "lease": %q}`, lease).is(200, "items.#", "1")
	}
	s.call("POST /v1/executors/mail/take", "").is(200)
	s.call("POST /v1/batch", `{"tasks": [{"key": "a", "executor": "mail", "serial": "s"}, {"key": "b", "url": %q, "serial": "s"},
		{"key": "c", "executor": "mail", "serial": "s"}]}`, r.URL).is(200, "items.0.waiting", "", "items.2.waiting_for", "serial s")
	take("100ms").is(200, "items.0.key", "a")
	again := take("1h").is(200, "items.0.key", "a")
	check.Equal(t, "the callbacks before its turn", len(r.calls), 0)
	s.call("POST /v1/reports/"+again.at("items.0.ticket"), `{"state": "failed", "fatal": true}`).is(200)
	take("1h").is(200, "items.0.key", "c")
	s.get("/v1/tasks/b").is(200, "state", "succeeded")

	// River UI's retry has the failed task wait its turn, though it once had it.
	s.call("POST /riverui/api/jobs/retry", `{"ids": [%q]}`, s.get("/v1/tasks/a").at("id")).is(200)
	s.call("POST /v1/executors/mail/take", "").is(200, "items.#", "0")
	s.get("/v1/tasks/a").is(200, "waiting_for", "serial s")
}

func TestAnOrdersCallbacksGoInOrderWhenItAsks(t *testing.T) {
	s := startShared(t)
	var calls atomic.Int32
	r := receive(t, func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	s.call("PUT /v1/products/tea", `{"stock": 1, "price_cents": 1}`).is(200)
	const order = `{"id": "A1", "items": [{"sku": "tea", "quantity": 1}], "notify_in_order": true`
	s.call("POST /v1/orders", order+`}`).is(422, "field", "notify_in_order")
	s.call("POST /v1/orders", order+`, "notify_url": %q}`, r.URL).is(201, "notify_in_order", "true")
	s.call("POST /v1/orders/A1/pay", "").is(200)
	s.call("POST /v1/orders/A1/ship", "").is(200)
	s.await("order:A1:notify:1", "last_error", "the receiver answered 503 Service Unavailable")
	s.await("order:A1:notify:2", "waiting_for", "serial order:A1:notify")
	s.call("POST /v1/tasks/order:A1:notify:1/run", "").is(200)
	for _, state := range []string{"unpaid", "unpaid", "paid", "shipped"} {
		check.Equal(t, "the next callback", answer{body: r.next().body}.at("state"), state)
	}
}
