package schedule_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
	"github.com/duetime/duetime/jobs/webhook"
)

// fail makes every attempt fail, and ask for a wait that outlasts the test.
func (w *world) fail() {
	w.work = func(context.Context, jobs.Task[string]) error { return jobs.RetryAfter(5*hour, errors.New("broken")) }
}

func (w *world) mend() { w.work = func(context.Context, jobs.Task[string]) error { return nil } }

func TestAFiringThatWaitsToRetryFailsWhenTheNextIsDue(t *testing.T) {
	w := newWorld(t)
	w.fail()
	w.put(schedule.Spec{Every: hour, StartAt: w.start})
	w.advanceTo(half)
	if info := w.get("s"); info.Health != schedule.Failing || info.LastError != "broken" {
		t.Errorf("while it waits to retry, its health is %s: %q", info.Health, info.LastError)
	}
	w.mend()
	w.advanceTo(hour + half)

	w.wantFirings("s", "1h0m0s succeeded", "0s failed")
	if failed := w.runs("s")[0]; failed.Attempts != 1 || failed.LastError != "not retried, as its schedule's next firing was due: broken" {
		t.Errorf("the first ended as %+v", failed)
	}
	var reported int
	check.OK(t, w.pool.QueryRow(w.ctx, `SELECT count(*) FROM duetime.failures('-infinity')`).Scan(&reported))
	check.Equal(t, "the failures that alerts would see", reported, 1)
	if info := w.get("s"); info.Health != schedule.Healthy || info.LastError != "" || info.Skipped != 0 {
		t.Errorf("once it is mended: %+v", info)
	}
}

func TestARetryThatSomeoneAskedForIsKeptAndTheFiringsAreSkipped(t *testing.T) {
	w := newWorld(t)
	w.fail()
	w.put(schedule.Spec{Name: "retry", Every: hour, StartAt: w.start, Task: check.Must(sweep.Spec("", jobs.Retry{MaxAttempts: 15}))})
	w.put(schedule.Spec{Name: "all", Every: hour, StartAt: w.start, Misfire: schedule.MisfireAll})
	w.put(schedule.Spec{Name: "queue", Every: hour, StartAt: w.start, Overlap: schedule.OverlapQueue})
	w.advanceTo(2*hour + half)
	w.wantFirings("retry", "1h0m0s skipped overlap x2", "0s pending")
	w.wantFirings("all", "1h0m0s skipped overlap x2", "0s pending")
	w.wantFirings("queue", "2h0m0s pending", "1h0m0s pending", "0s pending")
	check.Equal(t, "the health behind a failing run", w.get("queue").Health, schedule.Failing)
}

func TestAnEndpointsRetryPolicyIsKeptToo(t *testing.T) {
	w := newWorld(t)
	jobs.Define[string](webhook.Name).Handle(w.runner, func(ctx context.Context, t jobs.Task[string]) error { return w.work(ctx, t) })
	w.fail()
	for name, retry := range map[string]jobs.Retry{"patient": {MaxAttempts: 9}, "plain": {}} {
		_, _, err := webhook.PutEndpoint(w.ctx, w.pool, webhook.Endpoint{Name: name, URL: "https://shop.example", Retry: retry})
		check.OK(t, err)
		w.put(schedule.Spec{Name: name, Every: hour, StartAt: w.start, Task: check.Must(webhook.Request{Endpoint: name}.Spec())})
	}
	w.advanceTo(hour + half)
	w.wantFirings("patient", "1h0m0s skipped overlap x1", "0s pending")
	w.wantFirings("plain", "1h0m0s pending", "0s failed")
}

func TestARunningOrPostponedAttemptIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	failed := map[string]bool{}
	var mu sync.Mutex
	w.work = func(_ context.Context, t jobs.Task[string]) error {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case !failed[t.Key]:
			failed[t.Key] = true
			return errors.New("once")
		case t.Payload == "later":
			return jobs.Later(jobs.After(5 * hour))
		}
		return jobs.Detach()
	}
	w.put(schedule.Spec{Name: "running", Every: hour, StartAt: w.start, Task: check.Must(sweep.Spec("", jobs.Timeout(24*hour)))})
	w.put(schedule.Spec{Name: "postponed", Every: hour, StartAt: w.start, Task: check.Must(sweep.Spec("later"))})
	w.advanceTo(hour + half)
	w.wantFirings("running", "1h0m0s skipped overlap x1", "0s running")
	w.wantFirings("postponed", "1h0m0s skipped overlap x1", "0s pending")
}

func TestAfterEachGivesUpOnePauseAfterTheFirstFailure(t *testing.T) {
	w := newWorld(t)
	w.work = func(context.Context, jobs.Task[string]) error {
		return jobs.RetryAfter(40*time.Minute, errors.New("broken"))
	}
	w.put(schedule.Spec{AfterEach: hour, StartAt: w.start})
	w.advanceTo(hour + 10*time.Minute)
	runs := w.runs("s")
	if len(runs) != 2 || runs[0].State != jobs.Failed || runs[0].Attempts != 2 {
		t.Fatalf("its runs are %+v", runs)
	}
	attempts := check.Must(jobs.Attempts(w.ctx, w.pool, runs[0].Key))
	if pause := runs[1].CreatedAt.Sub(attempts[0].FinishedAt); pause < hour || pause > hour+5*time.Minute {
		t.Errorf("the next came %s after the first failure", pause)
	}
}

func TestTheNextFiringWaitsForTheFollowUpOfOneThatIsGivenUp(t *testing.T) {
	w := newWorld(t)
	w.fail()
	then := check.Must(sweep.Spec("report"))
	then.When = jobs.WhenFailed
	w.put(schedule.Spec{Every: hour, StartAt: w.start, Shards: 2, Then: &then})
	w.advanceTo(half)
	w.mend()
	w.advanceTo(hour + half)
	w.wantFirings("s", "1h0m0s succeeded", "0s failed")
	if runs := w.runs("s"); runs[2].State != jobs.Succeeded || runs[3].StartedAt.Before(runs[2].FinishedAt) {
		t.Errorf("the follow-up is %+v, and the next firing %+v", runs[2], runs[3])
	}
}

func TestARunByHandDoesNotWaitForHoursOfRetries(t *testing.T) {
	w := newWorld(t)
	w.fail()
	w.put(schedule.Spec{Every: 24 * hour, StartAt: w.start})
	w.advanceTo(half)
	w.mend()
	check.Must(schedule.RunNow(w.ctx, w.pool, "s"))
	w.advanceTo(hour)
	if runs := w.runs("s"); runs[0].State != jobs.Failed || runs[1].State != jobs.Succeeded || !strings.HasSuffix(runs[1].Key, ":manual") {
		t.Errorf("its runs are %+v", runs)
	}
}

func TestAWaitingRunThatACallerHasLockedIsNotGivenUp(t *testing.T) {
	w := newWorld(t)
	w.fail()
	w.put(schedule.Spec{Every: hour, StartAt: w.start})
	w.advanceTo(half)
	tx := check.Must(w.pool.Begin(w.ctx))
	check.Must(jobs.Update(w.ctx, tx, w.runs("s")[0].Key, jobs.Change{Shift: hour}))
	w.outageUntil(hour + time.Second)
	check.OK(t, tx.Rollback(w.ctx))
	w.wantFirings("s", "1h0m0s skipped overlap x1", "0s pending")
}

func TestADeletedSchedulesRunningAttemptGetsNoRetry(t *testing.T) {
	w := newWorld(t)
	started, deleted := make(chan struct{}), make(chan struct{})
	w.work = func(_ context.Context, t jobs.Task[string]) error {
		started <- struct{}{}
		if <-deleted; t.Payload == "later" {
			return jobs.Later(jobs.After(hour))
		}
		return errors.New("broken")
	}
	for _, name := range []string{"fails", "later", "again", "kept"} {
		w.put(schedule.Spec{Name: name, Every: hour, Task: check.Must(sweep.Spec(name, jobs.Retry{Delay: hour}))})
	}
	w.startNodes(1)
	for range 4 {
		<-started
	}
	for _, name := range []string{"fails", "later", "again"} {
		check.Must(schedule.Delete(w.ctx, w.pool, name))
	}
	w.put(schedule.Spec{Name: "again", Manual: true})
	close(deleted)
	for name, want := range map[string]string{
		"fails": "failed: broken", "later": "cancelled: its schedule was deleted", "again": "failed: broken", "kept": "pending: broken",
	} {
		check.Eventually(w, "the attempt has ended", func() bool { return w.runs(name)[0].State != jobs.Running })
		task := w.runs(name)[0]
		check.Equal(t, name, string(task.State)+": "+task.LastError, want)
	}
}
