package app_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
)

const (
	takeKeys = `SELECT key FROM duetime.take('mail', 100, '1 hour', 'w')`
	stale    = "55000 attempt_over"
)

// startWithWorker returns a server, and the session of a worker that has registered the executor "mail".
func startWithWorker(t *testing.T, config app.Config) (*server, sqlSession) {
	config.NoOrders = true
	s := start(t, config)
	s.value(`CREATE TABLE effect (key text)`)
	worker := s.session()
	worker.gives("", takeKeys)
	return s, worker
}

// mail schedules a task for that executor. more is further JSON members.
func (c client) mail(key string, more ...string) answer {
	c.t.Helper()
	return c.call("POST /v1/tasks", `{%s}`, strings.Join(append(more, fmt.Sprintf(`"key": %q, "executor": "mail"`, key)), ", ")).is(201)
}

func TestAWorkersWritesCommitWithItsTaskOrNotAtAll(t *testing.T) {
	t.Parallel()
	for _, isolation := range []string{"read committed", "repeatable read", "serializable"} {
		t.Run(isolation, func(t *testing.T) {
			s, worker := startWithWorker(t, app.Config{})
			worker.value(`SET default_transaction_isolation = '` + isolation + `'`)
			s.mail("k", `"payload": {"b": 1.0,  "a": 2}`)
			ticket, taken, _ := strings.Cut(worker.value(`SELECT ticket, key, payload, attempt FROM duetime.take('mail', lease => '1 hour')`), "|")
			check.Equal(t, "the task", taken, `k|{"b": 1.0,  "a": 2}|1`)

			renewer := connect(t, worker.Config().ConnString())
			for _, end := range []string{"ROLLBACK", "COMMIT"} {
				worker.gives("running", `SELECT state FROM duetime.get('k')`)
				worker.value(`BEGIN; SELECT duetime.begin_work($1); INSERT INTO effect VALUES ('k')`, ticket)
				renewer.gives("t", `SELECT duetime.extend($1, log => '{sending}')`, ticket)
				worker.value(`SELECT duetime.complete($1, '{"sent": 1}'); `+end, ticket)
			}
			worker.gives("k", `TABLE effect`)
			worker.gives(`succeeded|1||{"sent": 1}`, `SELECT state, attempts, last_error, result FROM duetime.get('k')`)
			s.get("/v1/tasks/k").is(200, "result.sent", "1")
			s.get("/v1/tasks/k/log").is(200).says("sending")
		})
	}
}

func TestALapsedLeaseUsesNoRetryAndItsTicketChangesNothing(t *testing.T) {
	s, worker := startWithWorker(t, app.Config{Lease: shortLease})
	s.mail("k", `"retry": {"max_attempts": 1}`)
	old, current := worker.awaitTicket("100 ms"), worker.awaitTicket("1 hour")

	for _, call := range []string{"begin_work($1)", "complete($1)", "fail($1, 'no', fatal => true)", "hand_back($1)"} {
		worker.refuses(stale, `INSERT INTO effect VALUES ('old'); SELECT duetime.`+call, old)
	}
	worker.gives("f", `SELECT duetime.extend($1, log => '{old}')`, old)
	s.call("POST /v1/reports/"+old, `{"state": "succeeded"}`).is(409)
	check.Equal(t, "the history", s.outcomes("k"), "lost running")

	worker.value(`SELECT duetime.complete($1)`, current)
	worker.refuses(stale, `SELECT duetime.complete($1)`, current)
	worker.gives("", `TABLE effect`)
}

func TestATaskThatKeepsLosingItsLeaseFailsAndSaysSo(t *testing.T) {
	s, worker := startWithWorker(t, app.Config{Lease: shortLease})
	s.mail("k")
	for range 5 {
		worker.awaitTicket("100 ms")
	}
	s.await("k", "state", "failed").says("lease")
	check.Equal(t, "the history", s.outcomes("k"), "lost lost lost lost lost")
}

func TestForgedAndForeignTicketsAreRefused(t *testing.T) {
	s, worker := startWithWorker(t, app.Config{})
	elsewhere := launch(t, app.Config{})
	elsewhere.value(`UPDATE duetime.secret SET value = md5(value) WHERE name = 'report key'`) // Tests' databases are copies of one.
	other := elsewhere.session()
	for _, session := range []sqlSession{worker, other} {
		session.value(`SELECT duetime.schedule('k', executor => 'mail', register => true)`)
	}
	own, foreign := worker.awaitTicket("1 hour"), other.awaitTicket("1 hour")
	attempt := own[:len(own)-64]
	for _, ticket := range []string{foreign, attempt + foreign[len(foreign)-64:], attempt, "9" + own, own + "0", "x"} {
		for _, call := range []string{"begin_work($1)", "complete($1)", "fail($1, 'no')", "extend($1)", "hand_back($1)"} {
			worker.refuses("22023 bad_ticket ticket", `SELECT duetime.`+call, ticket)
		}
		s.call("POST /v1/reports/"+ticket, `{"state": "succeeded"}`).is(403, "code", "bad_ticket")
	}
	worker.refuses("22023 bad_ticket ticket", `SELECT duetime.complete(NULL)`)
	check.Equal(t, "the history", s.outcomes("k"), "running")
	s.as("").call("POST /v1/reports/"+own, `{"state": "succeeded"}`).is(200, "state", "succeeded")
}

func TestAWorkerChoosesHowAnAttemptEnds(t *testing.T) {
	s, worker := startWithWorker(t, app.Config{})
	for key, c := range map[string]struct{ call, want string }{
		"later": {`fail($1, 'busy', retry_after => '2 hours')`, "pending|busy|t"},
		"fatal": {`fail($1, 'no such user', fatal => true)`, "failed|no such user|f"},
	} {
		s.mail(key)
		worker.value(`SELECT duetime.`+c.call, worker.awaitTicket("1 hour"))
		worker.gives(c.want, `SELECT state, last_error, due_at > now() + interval '119 minutes' FROM duetime.get($1)`, key)
	}

	s.mail("k", `"retry": {"max_attempts": 1}`)
	worker.value(`SELECT duetime.hand_back($1)`, worker.awaitTicket("1 hour"))
	ticket := worker.awaitTicket("1 hour")
	worker.refuses("22023 invalid_value retry_after", `SELECT duetime.fail($1, 'no', '1 hour', true)`, ticket)
	worker.refuses("22023 too_large result", `SELECT duetime.complete($1, to_json(repeat('x', 65536)))`, ticket)
	worker.value(`SELECT duetime.fail($1, 'no')`, ticket)
	check.Equal(t, "the history", s.outcomes("k"), "interrupted failed")
	worker.gives("", `SELECT * FROM duetime.get('unknown')`)
}

func TestATakeHonoursTimesPrioritiesPausesAndExpiry(t *testing.T) {
	s, worker := startWithWorker(t, app.Config{})
	s.call("POST /v1/queues/mail/pause", "").is(200)
	s.mail("low", `"priority": 4`)
	s.mail("high")
	s.mail("later", `"delay": "1h"`)
	s.mail("cancelled")
	s.call("DELETE /v1/tasks/cancelled", "").is(200)
	worker.value(`SELECT duetime.schedule('expired', now() - interval '1 hour', executor => 'mail', expires_after => '1 minute')`)
	worker.gives("", takeKeys)
	worker.gives("1", `SELECT duetime.sleep_time('mail')`)

	s.call("POST /v1/queues/mail/resume", "").is(200)
	worker.gives("high", `SELECT key FROM duetime.take('mail', lease => '1 hour')`)
	worker.gives("low", takeKeys)
	s.get("/v1/tasks/expired").is(200, "state", "failed").says("expired: ")
}

func TestATakeHonoursRatesDependenciesAndCancels(t *testing.T) {
	s, worker := startWithWorker(t, app.Config{})
	s.mail("parent")
	s.mail("child", `"after": ["parent"]`)
	parent := worker.awaitTicket("1 hour")
	worker.gives("", takeKeys)
	worker.value(`SELECT duetime.complete($1)`, parent)

	child := worker.awaitTicket("1 hour")
	worker.gives("t", `SELECT duetime.extend($1, progress => 40)`, child)
	s.call("DELETE /v1/tasks/child", "").is(202)
	worker.gives("f", `SELECT duetime.extend($1)`, child)
	worker.value(`SELECT duetime.fail($1, 'stopped')`, child)
	s.get("/v1/tasks/child").is(200, "state", "cancelled")
	s.get("/v1/tasks/child/log").is(200).says(`"percent":40`)

	s.call("PATCH /v1/queues/mail", `{"rate": 0.001}`).is(200)
	s.mail("first")
	s.mail("second")
	worker.gives("first", takeKeys)
	worker.gives("", takeKeys)
}

func TestATimeoutEndsAnAttemptThoughItsLeaseIsLonger(t *testing.T) {
	s, worker := startWithWorker(t, app.Config{Lease: shortLease})
	s.mail("k", `"timeout": "100ms", "retry": {"max_attempts": 1}`)
	worker.value(`SELECT duetime.extend($1)`, worker.awaitTicket("1 hour"))
	s.await("k", "state", "failed").says("timeout after")
}

func TestANearTaskIsAnnouncedAndShortensTheSleep(t *testing.T) {
	s, worker := startWithWorker(t, app.Config{})
	worker.value(`LISTEN "duetime.due"`)
	worker.gives("1", `SELECT duetime.sleep_time('mail')`)
	notice := func() string { return check.Must(worker.WaitForNotification(t.Context())).Payload }
	// The clock stands still, so that the task is near and not yet due however slow the machine is.
	s.value(`CREATE OR REPLACE FUNCTION duetime.clock() RETURNS timestamptz LANGUAGE sql RETURN timestamptz '2027-01-01Z'`)
	due := s.mail("near", `"delay": "2s"`).time("run_at")
	check.Equal(t, "the notice", notice(), "mail "+strconv.FormatInt(due.UnixMicro(), 10))
	worker.value(`SELECT duetime.schedule(n::text, '2026-12-31Z'::timestamptz + n * interval '1 s', executor => 'mail') FROM generate_series(1, 3) AS n;
		NOTIFY "duetime.due", 'end'`)
	check.Equal(t, "the notices of three tasks that are due", notice()+", "+notice(), "mail 0, end")
	s.mail("k")
	worker.gives("t", `SELECT duetime.sleep_time('mail') <= 0.25`)
}

func TestTasksBehindAWorkersBookmarkAreFound(t *testing.T) {
	s, worker := startWithWorker(t, app.Config{})
	slow, locker := s.session(), s.session()
	s.mail("locked")
	locker.value(`BEGIN; SELECT duetime.cancel('locked')`)
	slow.value(`BEGIN; SELECT duetime.schedule('committed late', executor => 'mail')`)
	s.mail("plain")
	worker.gives("plain", takeKeys)
	check.Equal(t, "whether a bookmark is saved", s.value(`SELECT count(*) > 0 FROM duetime.bookmark`), "t")

	slow.value(`COMMIT`)
	worker.gives("committed late", takeKeys)
	locker.value(`ROLLBACK`)
	worker.gives("locked", takeKeys)
	worker.value(`SELECT duetime.schedule('overdue', now() - interval '1 day', executor => 'mail')`)
	worker.gives("overdue", takeKeys)
}

func TestRacingWorkersAreEachGivenOtherTasks(t *testing.T) {
	s, worker := startWithWorker(t, app.Config{})
	worker.value(`SELECT duetime.schedule(executor => 'mail') FROM generate_series(1, 300)`)
	var racers sync.WaitGroup
	for _, isolation := range []string{"read committed", "read committed", "repeatable read", "repeatable read"} {
		racer := s.session()
		racer.value(`SET default_transaction_isolation = '` + isolation + `'`)
		racers.Go(func() {
			for count, err := "", error(nil); count != "300" && !t.Failed(); {
				if _, err = racer.try(`INSERT INTO effect SELECT key FROM duetime.take('mail', 7, '1 hour')`); err == nil {
					count, err = racer.try(`SELECT count(DISTINCT key) FROM effect`)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	racers.Wait()
	worker.gives("300", `SELECT count(*) FROM effect`)
}

func TestABadTakeIsRefusedWithItsField(t *testing.T) {
	s, worker := startWithWorker(t, app.Config{})
	for arguments, want := range map[string]string{
		`'webhook'`: "run_by_nodes executor", `NULL`: "invalid_value executor", `'Not a name'`: "invalid_value executor",
		`'mail', 0`: "invalid_value max", `'mail', 1001`: "invalid_value max",
		`'mail', lease => '0'`: "invalid_value lease", `'mail', lease => '2 days'`: "invalid_value lease", `'mail', worker => ''`: "invalid_value worker",
	} {
		worker.refuses("22023 "+want, `SELECT duetime.take(`+arguments+`)`)
	}
	s.call("POST /v1/executors/webhook/take", "").is(409, "code", "run_by_nodes")
	s.call("POST /v1/executors/Not%20a%20name/take", "").is(422, "field", "executor")
	for field, value := range map[string]string{"max": "0", "lease": `"1ms"`, "wait": `"1h"`, "worker": `"a\nb"`} {
		s.call("POST /v1/executors/mail/take", `{%q: %s}`, field, value).is(422, "field", field)
	}
}
