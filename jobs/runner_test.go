package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
)

func (w *world) awaitSucceeded(n int) {
	w.Helper()
	w.awaitTasks(n, `state = 'completed'`)
}

func TestNodesRunEachTaskOnceAndNeverEarly(t *testing.T) {
	w := newWorld(t)
	var runs atomic.Int32
	for range 3 {
		w.work(func(_ context.Context, task noteTask) error {
			runs.Add(1)
			if early := time.Until(task.RunAt); early > 0 {
				t.Errorf("%s ran %s early", task.Key, early)
			}
			return nil
		})
	}
	for i, key := range numbered("k", 150) {
		w.add(key, jobs.After(time.Duration(i%50)*7*time.Millisecond))
	}
	w.awaitSucceeded(150)
	check.Equal(w, "runs", runs.Load(), 150)
}

func TestBacklogDrainsByPriorityThenDueTime(t *testing.T) {
	w := newWorld(t)
	ago := func(minutes time.Duration) jobs.Due { return jobs.At(time.Now().Add(-minutes * time.Minute)) }
	w.add("d", jobs.Priority(4), ago(9))
	w.add("b", ago(1))
	w.add("c", jobs.Priority(2), ago(5))
	w.add("a", ago(2))

	var order []string
	stop := w.start(jobs.Config{}, func(r *jobs.Runner) {
		remind.Handle(r, func(_ context.Context, task noteTask) error {
			order = append(order, task.Key)
			return nil
		}, jobs.Limits{Concurrency: 1})
	})
	w.awaitSucceeded(4)
	stop()
	check.Equal(w, "order", fmt.Sprint(order), "[a b c d]")
}

func TestHangingExecutorDelaysOnlyItself(t *testing.T) {
	w := newWorld(t)
	w.start(jobs.Config{}, func(r *jobs.Runner) {
		remind.HandleTx(r, func(ctx context.Context, _ pgx.Tx, task noteTask) error { return hang(ctx, task) })
		archive.HandleTx(r, func(context.Context, pgx.Tx, noteTask) error { return nil })
	})
	w.addMany(numbered("k", 50))
	w.await("k000", jobs.Running)

	w.addIn(w.pool, archive, "other")
	w.await("other", jobs.Succeeded)
	check.Equal(w, "running", w.count(`SELECT count(*) FROM duetime.river_job WHERE state = 'running'`), 4)
}

func TestNodeTakesOnlyItsQueuesAndExecutors(t *testing.T) {
	w := newWorld(t)
	w.addIn(w.pool, archive, "foreign", jobs.InQueue("shared"))
	w.add("own-queue")
	w.add("shared-queue", jobs.InQueue("shared"))
	w.start(jobs.Config{Queues: []string{"shared"}}, func(r *jobs.Runner) { remind.Handle(r, succeed) })

	w.await("shared-queue", jobs.Succeeded)
	check.Equal(w, "attempts at the others", w.get("foreign").Attempts+w.get("own-queue").Attempts, 0)
}

func TestPausedQueueHoldsItsTasksUntilResumed(t *testing.T) {
	w := newWorld(t)
	setUp := func(r *jobs.Runner) {
		remind.Handle(r, succeed)
		archive.Handle(r, succeed)
	}
	w.start(jobs.Config{}, setUp)()
	check.Must(jobs.PauseQueue(w.ctx, w.pool, "remind"))
	w.start(jobs.Config{}, setUp) // It starts paused.
	held := w.add("held")
	w.addIn(w.pool, archive, "witness", jobs.After(200*time.Millisecond))
	w.await("witness", jobs.Succeeded)

	queues := check.Must(jobs.Queues(w.ctx, w.pool))
	check.Equal(w, "the queue", queues[1],
		jobs.Queue{Name: "remind", Paused: true, Concurrency: 100, Pending: 1, Overdue: 1, OldestOverdue: held.RunAt})
	check.Must(jobs.ResumeQueue(w.ctx, w.pool, "remind"))
	w.await("held", jobs.Succeeded)
	_, err := jobs.PauseQueue(w.ctx, w.pool, "nowhere")
	w.refused(err, "queue_not_found")
}

func TestQueueRateHoldsAcrossNodes(t *testing.T) {
	w := newWorld(t)
	w.work(succeed)
	w.work(succeed)
	check.Must(jobs.SetQueueRate(w.ctx, w.pool, "remind", 50))
	w.addMany(numbered("k", 40))
	w.awaitSucceeded(40)

	// 39 intervals of 20 ms, less the 50 ms of allowance that is kept.
	if span := w.count(`SELECT (extract(epoch FROM max(started_at) - min(started_at)) * 1000)::int FROM duetime.attempt`); span < 730 {
		t.Fatalf("40 tasks at 50 a second started within %d ms", span)
	}
}

func TestStopLetsRunningTasksFinish(t *testing.T) {
	w := newWorld(t)
	release := make(chan struct{})
	stop := w.start(jobs.Config{Grace: check.Timeout}, func(r *jobs.Runner) {
		remind.Handle(r, func(ctx context.Context, _ noteTask) error {
			<-release
			return ctx.Err()
		})
	})
	w.add("k")
	w.await("k", jobs.Running)

	var stopping sync.WaitGroup
	stopping.Go(stop)
	time.AfterFunc(100*time.Millisecond, func() { close(release) })
	stopping.Wait()
	w.wantHistory("k", jobs.OutcomeSucceeded)
	nodes := check.Must(jobs.Nodes(w.ctx, w.pool))
	check.Equal(w, "nodes left", len(nodes), 0)
}

func TestStopHandsBackWhatOutlastsTheGracePeriod(t *testing.T) {
	w := newWorld(t)
	w.effects()
	never := make(chan struct{})
	defer close(never)
	stop := w.start(jobs.Config{}, func(r *jobs.Runner) {
		remind.HandleTx(r, func(ctx context.Context, tx pgx.Tx, task noteTask) error {
			if task.Key == "polite" {
				return hang(ctx, task)
			}
			err := record(ctx, tx, task)
			<-never
			return err
		})
	})
	w.addMany([]string{"polite", "deaf"}, oneTry)
	w.await("polite", jobs.Running)
	w.await("deaf", jobs.Running)
	stop()

	w.start(jobs.Config{}, func(r *jobs.Runner) { remind.HandleTx(r, record) })
	w.awaitSucceeded(2)
	w.wantHistory("polite", jobs.OutcomeInterrupted, jobs.OutcomeSucceeded)
	w.wantHistory("deaf", jobs.OutcomeInterrupted, jobs.OutcomeSucceeded)
	check.Equal(w, "effects", w.count(`SELECT count(*) FROM effect`), 2)
}

func TestRetentionDeletesFinishedTasksWithTheirHistory(t *testing.T) {
	w := newWorld(t)
	w.start(jobs.Config{Retain: time.Millisecond}, func(r *jobs.Runner) {
		remind.Handle(r, func(_ context.Context, task noteTask) error {
			if task.Key == "failed" {
				return errBroken
			}
			return nil
		})
	})
	w.add("failed", oneTry)
	w.add("pending", inAnHour)
	w.await("failed", jobs.Failed)
	w.add("done")

	check.Eventually(w, "it is deleted", func() bool {
		_, err := jobs.Get(w.ctx, w.pool, "done")
		return errors.Is(err, jobs.ErrNotFound)
	})
	check.Equal(w, "tasks", w.count(`SELECT count(*) FROM duetime.river_job`), 2)
	check.Equal(w, "attempts", w.count(`SELECT count(*) FROM duetime.attempt`), 1)
}

func TestRunDueRunsWhatIsDueAndWhatFollowsFromIt(t *testing.T) {
	w := newWorld(t)
	w.addMany(numbered("k", 300))
	w.add("follower", jobs.WaitFor(jobs.WhenSucceeded, "k000", "k299"))
	w.add("later", inAnHour)

	runner := jobs.NewRunner(w.pool, jobs.Config{})
	remind.Handle(runner, succeed)
	check.OK(w, runner.RunDue(w.ctx))
	check.Equal(w, "succeeded", w.count(`SELECT count(*) FROM duetime.river_job WHERE state = 'completed'`), 301)
}

func TestMiddlewareWrapsInOrderAndObserversSeeTheOutcome(t *testing.T) {
	w := newWorld(t)
	var calls []string
	stop := w.start(jobs.Config{}, func(r *jobs.Runner) {
		for _, name := range []string{"outer", "inner"} {
			r.Use(func(ctx context.Context, tasks []jobs.Info, next func(context.Context) error) error {
				calls = append(calls, name+" "+tasks[0].Key)
				return next(ctx)
			})
		}
		r.Observe(func(task jobs.Info, a jobs.Attempt) { calls = append(calls, string(a.Outcome)+" "+task.Key) })
		remind.Handle(r, succeed)
	})
	w.add("k")
	w.await("k", jobs.Succeeded)
	stop()
	check.Equal(t, "calls", calls, []string{"outer k", "inner k", "succeeded k"})
}

func TestRunnerSaysSoWhenTheDatabaseIsNotMigrated(t *testing.T) {
	w := newWorld(t)
	w.exec(`DROP SCHEMA duetime CASCADE`)
	_, scheduleErr := remind.Schedule(w.ctx, w.pool, note{})
	for _, err := range []error{scheduleErr, jobs.NewRunner(w.pool, jobs.Config{}).Run(w.ctx)} {
		check.ErrorIs(t, err, db.ErrNotMigrated)
	}
}

func TestStoppedRunnerLeavesNoGoroutine(t *testing.T) {
	w := &world{T: t, ctx: t.Context(), pool: jobstest.Database(t)} // not parallel
	w.add("k")
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	stop := w.start(jobs.Config{}, func(r *jobs.Runner) {
		remind.HandleTx(r, func(context.Context, pgx.Tx, noteTask) error { return nil })
	})
	w.await("k", jobs.Succeeded)
	stop()
}
