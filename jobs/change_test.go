package jobs_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

func TestMovedTaskRunsAtItsNewTimeOnly(t *testing.T) {
	w := newWorld(t)
	w.work(succeed)

	tx := w.begin()
	w.addIn(tx, remind, "put-off", jobs.After(100*time.Millisecond))
	w.move(tx, "put-off", inAnHour)
	check.OK(w, tx.Commit(w.ctx))
	w.add("brought-forward", inAnHour)
	moved := w.move(w.pool, "brought-forward", jobs.After(300*time.Millisecond))

	if done := w.await("brought-forward", jobs.Succeeded); done.StartedAt.Before(moved.RunAt) {
		t.Errorf("started at %s, before %s", done.StartedAt, moved.RunAt)
	}
	check.Equal(w, "attempts at the task put off", w.get("put-off").Attempts, 0)
	_, err := jobs.Move(w.ctx, w.pool, "brought-forward", inAnHour)
	w.refused(err, "task_finished")
}

func TestMovingARetryKeepsItsAttemptCount(t *testing.T) {
	w := newWorld(t)
	w.work(failOnce)
	w.add("k", jobs.Retry{Delay: time.Hour})
	check.Eventually(w, "it waits to retry", func() bool { return w.get("k").LastError == "broken" })

	moved := w.move(w.pool, "k", jobs.After(0))
	check.Equal(w, "attempts when moved", moved.Attempts, 1)
	check.Equal(w, "attempts at the end", w.await("k", jobs.Succeeded).Attempts, 2)
}

func TestCancelWinsOrReportsThatItLost(t *testing.T) {
	w := newWorld(t)
	var ran sync.Map
	w.work(func(_ context.Context, task noteTask) error {
		ran.Store(task.Key, true)
		return nil
	})

	won := map[string]bool{}
	for i, key := range numbered("k", 200) {
		w.add(key, jobs.After(time.Duration(i%20)*200*time.Microsecond))
		task, err := jobs.Cancel(w.ctx, w.pool, key)
		if err != nil {
			w.refused(err, "task_finished")
		}
		won[key] = task.State == jobs.Cancelled
	}
	w.awaitTasks(0, `finalized_at IS NULL`)
	for key, cancelled := range won {
		if _, started := ran.Load(key); cancelled && started {
			t.Errorf("%s ran, though its cancel succeeded", key)
		}
	}
}

func TestCancelStopsARunningTaskWithoutRetry(t *testing.T) {
	w := newWorld(t)
	w.work(hang)
	w.add("k")
	w.await("k", jobs.Running)

	task := w.cancel(w.pool, "k")
	check.Equal(w, "asked to stop", task.State == jobs.Running && task.Stopping, true)
	check.Equal(w, "attempts", w.await("k", jobs.Cancelled).Attempts, 1)
	again := w.cancel(w.pool, "k")
	check.Equal(w, "a repeated cancel", again.State, jobs.Cancelled)
}

func TestCancelHeldPastTheDueTimeAndRolledBackDelaysOnlyThatTask(t *testing.T) {
	w := newWorld(t)
	w.add("held")
	tx := w.begin()
	w.cancel(tx, "held")

	w.work(succeed)
	w.add("other")
	w.await("other", jobs.Succeeded)
	check.Equal(w, "attempts while it is locked", w.get("held").Attempts, 0)

	check.OK(w, tx.Rollback(w.ctx))
	w.await("held", jobs.Succeeded)
}

func TestLockOnARunningTaskHoldsUpNoOtherOutcome(t *testing.T) {
	w := newWorld(t)
	release := make(chan struct{})
	w.work(func(context.Context, noteTask) error {
		<-release
		return nil
	})
	w.addMany([]string{"held", "other"})
	w.await("held", jobs.Running)
	tx := w.begin()
	w.cancel(tx, "held")

	close(release)
	w.await("other", jobs.Succeeded)
	check.OK(w, tx.Rollback(w.ctx))
	check.Equal(w, "attempts", w.await("held", jobs.Succeeded).Attempts, 1)
}

func TestCancelGroupCountsAndSparesTheExecutorsOwnTask(t *testing.T) {
	w := newWorld(t)
	counts := make(chan [2]int, 1)
	w.work(func(ctx context.Context, task noteTask) error {
		if task.Key != "sweeper" {
			return hang(ctx, task)
		}
		cancelled, running, err := jobs.CancelGroup(ctx, w.pool, task.Group)
		counts <- [2]int{cancelled, running}
		return err
	})
	w.addMany([]string{"a", "b"}, inAnHour, jobs.Group("g"))
	w.add("outside", inAnHour, jobs.Group("h"))
	w.add("running", jobs.Group("g"))
	w.await("running", jobs.Running)

	w.add("sweeper", jobs.Group("g"))
	w.await("sweeper", jobs.Succeeded)
	check.Equal(w, "cancelled and running", <-counts, [2]int{2, 1})
	w.await("running", jobs.Cancelled)
	check.Equal(w, "another group's task", w.get("outside").State, jobs.Pending)
}

func TestRunNowRepeatsAFailedTaskButNotASucceededOne(t *testing.T) {
	w := newWorld(t)
	w.work(failOnce)
	w.add("k", oneTry, inAnHour)
	w.runNow("k")
	w.await("k", jobs.Failed)

	w.runNow("k")
	w.await("k", jobs.Succeeded)
	_, err := jobs.RunNow(w.ctx, w.pool, "k")
	w.refused(err, "task_finished")
}

func TestConcurrentEditsAreAllKept(t *testing.T) {
	w := newWorld(t)
	w.addSpecs(jobs.Spec{Executor: "webhook", Key: "k", Due: inAnHour, Content: jobs.Content{RawPayload: []byte("0")}})
	raise := jobs.Change{Edit: func(task jobs.Info) (jobs.Content, error) {
		n, err := strconv.Atoi(string(task.RawPayload))
		return jobs.Content{RawPayload: []byte(strconv.Itoa(n + 1))}, err
	}}

	check.AtOnce(w, 10, func() error {
		_, err := jobs.Update(w.ctx, w.pool, "k", raise)
		return err
	})
	check.Equal(w, "payload", string(w.get("k").RawPayload), "10")
}

func TestListPagesInOrderOfDueTimeAndFilters(t *testing.T) {
	w := newWorld(t)
	keys := numbered("50%_", 7)
	at := time.Now().Add(time.Hour)
	w.addMany(keys[3:], jobs.At(at.Add(time.Minute)), jobs.Group("late"))
	w.addMany(keys[:3], jobs.At(at))
	w.add("50xx", jobs.At(at.Add(time.Hour)))
	w.cancel(w.pool, keys[1])

	list := func(filter jobs.Filter, descending bool) (got []string) {
		for _, task := range w.list(filter, jobs.Page{Limit: 2, Descending: descending}) {
			got = append(got, task.Key)
		}
		return got
	}
	for name, c := range map[string][2][]string{
		"prefix":     {list(jobs.Filter{KeyPrefix: "50%_"}, false), keys},
		"state":      {list(jobs.Filter{State: jobs.Cancelled}, false), keys[1:2]},
		"group":      {list(jobs.Filter{Group: "late"}, false), keys[3:]},
		"due":        {list(jobs.Filter{DueAfter: at.Add(time.Second), DueBefore: at.Add(2 * time.Minute)}, false), keys[3:]},
		"executor":   {list(jobs.Filter{Executor: "other"}, false), nil},
		"descending": {list(jobs.Filter{DueBefore: at.Add(time.Second)}, true), {keys[2], keys[1], keys[0]}},
	} {
		check.Equal(t, "the list by "+name, c[0], c[1])
	}
	_, _, err := jobs.List(w.ctx, w.pool, jobs.Filter{}, jobs.Page{Cursor: "nonsense"})
	w.refused(err, "invalid_value")
}

func TestBulkChangesAllOfAFilterOrNone(t *testing.T) {
	w := newWorld(t)
	before := w.addMany(numbered("a", 20), inAnHour)[0]
	w.add("b", inAnHour)
	apply := func(b jobs.Bulk) int {
		b.Filter.KeyPrefix = "a"
		return check.Must(b.Apply(w.ctx, w.pool))
	}

	check.Equal(w, "a dry run's count", apply(jobs.Bulk{Action: jobs.ActionCancel, DryRun: true}), 20)
	_, err := jobs.Bulk{Action: jobs.ActionShift, Shift: -3 * 365 * 24 * time.Hour}.Apply(w.ctx, w.pool)
	w.refused(err, "invalid_value")
	check.Equal(w, "shifted", apply(jobs.Bulk{Action: jobs.ActionShift, Shift: time.Hour}), 20)
	check.Equal(w, "the shift", w.get("a000").RunAt.Sub(before.RunAt), time.Hour)

	stop := w.work(func(context.Context, noteTask) error { return jobs.Fatal(errBroken) })
	check.Equal(w, "run", apply(jobs.Bulk{Action: jobs.ActionRun}), 20)
	w.awaitTasks(20, `state = 'discarded'`)
	stop()

	w.add("a000", inAnHour) // Its failed namesake must not come back.
	check.Equal(w, "run again", apply(jobs.Bulk{Action: jobs.ActionRun, Filter: jobs.Filter{State: jobs.Failed}}), 19)
	check.Equal(w, "cancelled", apply(jobs.Bulk{Action: jobs.ActionCancel}), 20)
	check.Equal(w, "a task outside the filter", w.get("b").State, jobs.Pending)
}

func TestConfinedCallerNeitherSeesNorTouchesOtherTasks(t *testing.T) {
	w := newWorld(t)
	w.add("theirs", inAnHour, jobs.Group("g"))
	ctx := jobs.WithCaller(w.ctx, jobs.Caller{Name: "billing", KeyPrefix: "bill:"})
	mine := check.Must(remind.Schedule(ctx, w.pool, note{}, inAnHour, jobs.Group("g")))
	check.Equal(w, "prefix of a generated key", mine.Key[:5], "bill:")
	check.Equal(w, "creator", mine.CreatedBy, "billing")

	last := func(_ jobs.Info, err error) error { return err }
	_, scheduleErr := remind.Schedule(ctx, w.pool, note{}, jobs.Key("theirs"), jobs.Replace)
	_, waitErr := remind.Schedule(ctx, w.pool, note{}, jobs.WaitFor(jobs.WhenFinished, "theirs"))
	_, pauseErr := jobs.PauseQueue(ctx, w.pool, "webhook")
	for _, err := range []error{
		scheduleErr, waitErr, pauseErr, last(jobs.Get(ctx, w.pool, "theirs")), last(jobs.Cancel(ctx, w.pool, "theirs")),
		last(jobs.RunNow(ctx, w.pool, "theirs")), last(jobs.Move(ctx, w.pool, "theirs", inAnHour)),
	} {
		check.ErrorIs(t, err, jobs.ErrForbidden)
	}

	for prefix, wanted := range map[string]int{"": 1, "b": 1, "the": 0} {
		tasks, _, err := jobs.List(ctx, w.pool, jobs.Filter{KeyPrefix: prefix}, jobs.Page{})
		check.OK(w, err)
		check.Equal(w, "tasks listed under "+prefix, len(tasks), wanted)
	}
	cancelled, _, err := jobs.CancelGroup(ctx, w.pool, "g")
	check.OK(w, err)
	check.Equal(w, "cancelled", cancelled, 1)
	check.Equal(w, "changer", w.get(mine.Key).ModifiedBy, "billing")
	check.Equal(w, "their task", w.get("theirs").State, jobs.Pending)
}
