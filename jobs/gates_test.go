package jobs_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
)

// turnstile is an executor whose tasks end only when the test lets them.
type turnstile struct {
	*world
	started chan string
	ends    sync.Map // key → chan error
}

func newTurnstile(w *world) *turnstile { return &turnstile{world: w, started: make(chan string, 1000)} }

func (s *turnstile) gate(key string) chan error {
	end, _ := s.ends.LoadOrStore(key, make(chan error, 1))
	return end.(chan error)
}

func (s *turnstile) run(ctx context.Context, task noteTask) error {
	s.started <- task.Key
	select {
	case err := <-s.gate(task.Key):
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// next requires that these tasks are the next to start, in any order.
func (s *turnstile) next(keys ...string) {
	s.Helper()
	for range keys {
		key := check.Receive(s, fmt.Sprint(keys, " start"), s.started)
		check.True(s, slices.Contains(keys, key), "%s has started, want %v", key, keys)
	}
}

func (w *world) awaitWaiting(key, cause string) {
	w.Helper()
	check.Eventually(w, key+" waits for "+cause, func() bool { return w.get(key).WaitingFor == cause })
}

func ago(d time.Duration) jobs.Due { return jobs.At(time.Now().Add(-d)) }

func TestASerialRunsByDueTimeAndWaitsThroughARetry(t *testing.T) {
	w := newWorld(t)
	s, serial := newTurnstile(w), jobs.Serial("order:1")
	w.add("third", serial, ago(time.Minute), jobs.Priority(1))
	w.add("first", serial, ago(3*time.Minute), jobs.Priority(4), jobs.Retry{Delay: time.Hour})
	w.add("second", serial, ago(2*time.Minute), jobs.InQueue("other"))
	w.add("later", serial, inAnHour)
	for range 2 {
		w.start(jobs.Config{Queues: []string{"remind", "other"}}, func(r *jobs.Runner) { remind.Handle(r, s.run) })
	}

	s.next("first")
	s.gate("first") <- errBroken
	check.Eventually(w, "it waits to retry", func() bool { return w.get("first").LastError != "" })
	w.add("earliest", serial, ago(time.Hour))
	w.awaitWaiting("earliest", "serial order:1")
	w.awaitWaiting("third", "serial order:1")
	check.Equal(w, "the attempts of a task that waits", w.get("third").Attempts, 0)
	check.Equal(w, "whether one that is not due waits", w.get("later").Waiting, false)

	w.runNow("first")
	for _, key := range []string{"first", "earliest", "second", "third"} {
		s.next(key)
		s.gate(key) <- nil
	}
	w.runNow("later")
	s.next("later")
}

func TestAnExpiryACancelAndAStoppedNodeLetASerialGoOn(t *testing.T) {
	w := newWorld(t)
	s, serial := newTurnstile(w), jobs.Serial("s")
	w.add("expired", serial, ago(time.Hour), jobs.ExpiresAfter(time.Second))
	w.addMany([]string{"cancelled", "handed back", "last"}, serial)
	stop := w.work(s.run)

	s.next("cancelled")
	w.await("expired", jobs.Failed)
	w.cancel(w.pool, "cancelled")
	s.next("handed back")
	stop()
	w.work(s.run)
	s.next("handed back")
	s.gate("handed back") <- nil
	s.next("last")
}

func TestAnOpenTransactionStallsNoSerialThatItAddsTo(t *testing.T) {
	w := newWorld(t)
	s, serial := newTurnstile(w), jobs.Serial("s")
	w.work(s.run)
	w.add("first", serial)
	s.next("first")
	checkout := w.begin()
	w.addIn(checkout, remind, "uncommitted", serial)
	w.add("second", serial)
	s.gate("first") <- nil
	s.next("second")
	s.gate("second") <- nil
	w.await("second", jobs.Succeeded)

	// It was parked behind tasks that have all ended, and its call is too old for a claim to answer.
	jobstest.Jump(t, w.pool, time.Minute)
	check.OK(w, checkout.Commit(w.ctx))
	s.next("uncommitted")
}

func TestTheNewestFiguresOfALimitHold(t *testing.T) {
	w := newWorld(t)
	s := newTurnstile(w)
	w.addMany([]string{"a", "b", "c", "d", "e"}, jobs.Limit{Key: "merchant:7", Concurrency: 2})
	w.work(s.run)
	w.work(s.run)
	s.next("a", "b")
	w.awaitWaiting("c", "limit merchant:7")

	w.add("raises", jobs.Limit{Key: "merchant:7", Concurrency: 3}, inAnHour)
	s.next("c")
	w.add("lowers", jobs.Limit{Key: "merchant:7", Concurrency: 1}, inAnHour)
	for _, key := range []string{"a", "b"} {
		s.gate(key) <- nil
		w.await(key, jobs.Succeeded)
	}
	check.Eventually(w, "the wakeups are processed", func() bool { return w.count(`SELECT count(*) FROM duetime.gate_wakeup`) == 0 })
	check.Equal(w, "what d waits for", w.get("d").WaitingFor, "limit merchant:7")
	s.gate("c") <- jobs.RetryAfter(time.Hour, errBroken) // A task that waits to retry takes no place.
	s.next("d")
}

func TestALimitsTasksInAPausedQueueHoldUpNoOthers(t *testing.T) {
	w := newWorld(t)
	limit := jobs.Limit{Key: "k", Concurrency: 1}
	w.start(jobs.Config{Queues: []string{"remind", "other"}}, func(r *jobs.Runner) { remind.Handle(r, succeed) })
	check.Must(jobs.PauseQueue(w.ctx, w.pool, "other"))
	w.addMany([]string{"paused1", "paused2"}, limit, jobs.InQueue("other"), ago(time.Hour))
	w.addMany([]string{"live1", "live2", "live3"}, limit)
	w.await("live3", jobs.Succeeded)
	check.Must(jobs.ResumeQueue(w.ctx, w.pool, "other"))
	w.await("paused2", jobs.Succeeded)
}

func TestARateSpacesStartsAndLeavesNothingBehind(t *testing.T) {
	w := newWorld(t)
	limit := jobs.Limit{Key: "k", Rate: 1.0 / 3600}
	w.add("expired", limit, ago(time.Hour), jobs.ExpiresAfter(time.Second))
	w.addMany([]string{"a", "b", "c"}, limit)
	runner := jobs.NewRunner(w.pool, jobs.Config{Logger: slog.New(slog.DiscardHandler)})
	remind.Handle(runner, succeed)
	jobstest.Advance(t, w.pool, runner, 4*time.Hour)

	first := w.await("a", jobs.Succeeded)
	for i, key := range []string{"a", "b", "c"} {
		check.Equal(w, "the start of "+key, w.await(key, jobs.Succeeded).StartedAt.Sub(first.CreatedAt).Round(30*time.Minute),
			time.Duration(i)*time.Hour)
	}
	check.Equal(w, "the wakeups that are left", w.count(`SELECT count(*) FROM duetime.gate_wakeup`), 0)
	w.addMany([]string{"far", "parked"}, jobs.Limit{Key: "in use", Concurrency: 1}, jobs.After(100*24*time.Hour))
	check.OK(w, runner.RunDue(w.ctx))
	jobstest.Jump(t, w.pool, 32*24*time.Hour)
	check.OK(w, runner.RunDue(w.ctx))
	check.Equal(w, "the limits that outlast retention",
		w.count(`SELECT count(*) FROM (SELECT gate FROM duetime.limit_setting UNION SELECT name FROM duetime.gate) AS kept`), 1)
	jobstest.Advance(t, w.pool, runner, 70*24*time.Hour)
	w.await("parked", jobs.Succeeded)
}

func TestABacklogUnderOneKeyIsStoredOutOfTheClaimsWay(t *testing.T) {
	w := newWorld(t)
	w.addMany(numbered("k", 600), jobs.Limit{Key: "k", Concurrency: 400})
	const awake = `SELECT count(*) FROM duetime.river_job WHERE state = 'scheduled'`
	check.Equal(w, "the tasks that a claim can see", w.count(awake), 250)
	check.Equal(w, "the wakeups for them all", w.count(`SELECT count(*) FROM duetime.gate_wakeup`), 1)

	w.start(jobs.Config{}, func(r *jobs.Runner) { remind.Handle(r, hang, jobs.Limits{Concurrency: 1000}) })
	check.Eventually(w, "the limit is reached", func() bool {
		return w.count(`SELECT count(*) FROM duetime.river_job WHERE state = 'running'`) == 400 && w.count(awake) == 0
	})
}
