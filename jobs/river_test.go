package jobs_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivertype"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

// These tests hold what duetime relies on in River, through the calls that River UI makes.

func (w *world) river() *river.Client[pgx.Tx] {
	return check.Must(river.NewClient(riverpgxv5.New(w.pool), &river.Config{Schema: db.Schema}))
}

func TestRiverReadsATaskWithItsKeyAndErrors(t *testing.T) {
	w := newWorld(t)
	w.work(failIfBad)
	task := w.add("bad")
	w.await("bad", jobs.Failed)

	job := check.Must(w.river().JobGet(w.ctx, task.ID))
	check.Equal(w, "state", job.State, rivertype.JobStateDiscarded)
	check.Equal(w, "args", string(job.EncodedArgs), `{"key": "bad", "payload": "{\"text\":\"bad\"}"}`)
	check.Equal(w, "error", job.Errors[0].Error, "broken")
	check.Equal(w, "states that hold the key", len(job.UniqueStates), 6)
}

func TestRiversRetryRepeatsAFinishedTaskButNoReplacedOrWaitingOne(t *testing.T) {
	w := newWorld(t)
	var runs atomic.Int32
	w.work(func(context.Context, noteTask) error {
		runs.Add(1)
		return nil
	})
	done := w.add("done", oneTry)
	w.await("done", jobs.Succeeded)
	check.Must(w.river().JobRetry(w.ctx, done.ID))
	check.Eventually(w, "it has run again", func() bool { return runs.Load() == 2 })

	replaced := w.add("k", inAnHour)
	w.add("k", inAnHour, jobs.Replace)
	waiting := w.add("child", jobs.WaitFor(jobs.WhenSucceeded, "k"))
	cancelled := w.add("cancelled child", jobs.WaitFor(jobs.WhenSucceeded, "k"))
	check.Must(w.river().JobCancel(w.ctx, cancelled.ID))
	for _, task := range []jobs.Scheduled{replaced, waiting, cancelled} {
		if _, err := w.river().JobRetry(w.ctx, task.ID); err == nil {
			t.Errorf("River's retry revived %s", task.Key)
		}
	}
}

func TestRiversCancelDeleteAndPauseAreHonoured(t *testing.T) {
	w := newWorld(t)
	w.work(hang)
	client := w.river()

	running := w.add("running")
	w.await("running", jobs.Running)
	check.Must(client.JobCancel(w.ctx, running.ID))
	w.await("running", jobs.Cancelled)

	parent := w.add("parent", inAnHour)
	w.add("child", jobs.WaitFor(jobs.WhenSucceeded, "parent"))
	check.Must(client.JobDelete(w.ctx, parent.ID))
	w.wantError(w.await("parent", jobs.Cancelled), "in place of being deleted, by sql:")
	w.await("child", jobs.Cancelled)

	check.OK(w, client.QueuePause(w.ctx, "remind", nil))
	queues := check.Must(jobs.Queues(w.ctx, w.pool))
	check.Equal(w, "paused", queues[0].Paused, true)
	w.add("held")
	check.OK(w, client.QueueResume(w.ctx, "remind", nil))
	w.await("held", jobs.Running)
}

// River takes a worker's return for success. A detached task is still running
// then, so it shows whether River's own completion gets through.
func TestRiversOwnCompletionChangesNothing(t *testing.T) {
	w := newWorld(t)
	stop := w.work(func(context.Context, noteTask) error { return jobs.Detach() })
	w.add("k")
	check.Eventually(w, "it is detached", func() bool { return w.count(`SELECT count(report_by) FROM duetime.river_job`) == 1 })
	stop() // River flushes its completer as it stops.
	check.Equal(w, "state", w.get("k").State, jobs.Running)
}

// A leader deletes its row as it stops, so a sequence, which nothing takes back, counts the candidates.
func TestNoNodeStandsForRiversLeader(t *testing.T) {
	w := newWorld(t)
	w.exec(`
		CREATE SEQUENCE candidates MINVALUE 0;
		SELECT nextval('candidates');
		CREATE FUNCTION count_candidate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval('public.candidates'); RETURN NULL; END $$;
		CREATE TRIGGER counted BEFORE INSERT OR DELETE ON duetime.river_leader EXECUTE FUNCTION count_candidate()`)
	candidates := func() int { return w.count(`SELECT last_value FROM candidates`) }

	stop := w.work(succeed)
	w.add("k")
	w.await("k", jobs.Succeeded)
	stop()
	check.Equal(w, "candidates", candidates(), 0)

	// River as it comes does stand, and is counted.
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[riverNote]) error { return nil }))
	stock, err := river.NewClient(riverpgxv5.New(w.pool), &river.Config{
		Schema: db.Schema, Workers: workers, Queues: map[string]river.QueueConfig{"other": {MaxWorkers: 1}},
	})
	check.OK(w, err)
	check.OK(w, stock.Start(w.ctx))
	defer func() { check.OK(w, stock.Stop(w.ctx)) }()
	check.Eventually(w, "River stands", func() bool { return candidates() > 0 })
}
