package jobstest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
	"github.com/duetime/duetime/jobs/schedule"
)

const day = 24 * time.Hour

var (
	step   = jobs.Define[string]("step")
	held   = jobs.Define[string]("held")
	absent = jobs.Define[string]("absent")
)

func TestAdvanceRunsTasksRetriesAndFiringsEachAtItsTime(t *testing.T) {
	t.Parallel()
	ctx, pool := t.Context(), jobstest.Database(t)
	start := check.Must(jobs.Now(ctx, pool))
	runner := jobs.NewRunner(pool, jobs.Config{Lease: time.Minute, Logger: slog.New(slog.DiscardHandler)})
	schedule.Plan(runner)
	var (
		mu  sync.Mutex
		ran []string
	)
	work := func(ctx context.Context, task jobs.Task[string]) (err error) {
		mu.Lock()
		defer mu.Unlock()
		ran = append(ran, fmt.Sprintf("%s on day %d", task.Payload, task.StartedAt.Sub(start)/day))
		if task.Payload == "flaky" && task.Attempts == 1 {
			return errors.New("not yet")
		} else if task.Payload == "parent" {
			_, err = step.Schedule(ctx, pool, "child", jobs.After(day))
		}
		return err
	}
	step.Handle(runner, work)
	held.Handle(runner, work)
	jobstest.Advance(t, pool, runner, 0)
	check.Must(jobs.PauseQueue(ctx, pool, "held"))

	check.Must(step.Schedule(ctx, pool, "confirm", jobs.Key("confirm"), jobs.After(7*day)))
	check.Must(step.Schedule(ctx, pool, "too far", jobs.Key("far"), jobs.After(8*day)))
	check.Must(step.Schedule(ctx, pool, "flaky", jobs.After(day), jobs.Retry{Backoff: jobs.Fixed, Delay: 4 * day}))
	check.Must(step.Schedule(ctx, pool, "parent", jobs.After(3*day)))
	check.Must(held.Schedule(ctx, pool, "paused", jobs.Key("paused"), jobs.After(day)))
	check.Must(absent.Schedule(ctx, pool, "unworked", jobs.Key("unworked"), jobs.InQueue("step"), jobs.After(day)))
	if _, _, err := schedule.Put(ctx, pool,
		schedule.Spec{Name: "s", Every: 4 * day, InitialDelay: 2 * day, Task: check.Must(step.Spec("firing"))}); err != nil {
		t.Fatal(err)
	}

	jobstest.Advance(t, pool, runner, 7*day)
	want := []string{"flaky on day 1", "firing on day 2", "parent on day 3", "child on day 4", "flaky on day 5", "firing on day 6", "confirm on day 7"}
	check.Equal(t, "what ran", ran, want)
	jobstest.RequireState(t, pool, "confirm", jobs.Succeeded)
	jobstest.RequireScheduled(t, pool, held, "paused", day)
	jobstest.RequireScheduled(t, pool, absent, "unworked", day)
	if pending := jobstest.Pending(t, pool, step); len(pending) != 1 || pending[0].Payload != "too far" {
		t.Errorf("pending: %+v", pending)
	}
}

// spy is a test whose failure is only noted.
type spy struct {
	testing.TB
	failure string
}

func (s *spy) Fatalf(format string, args ...any) {
	s.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestAssertionsSayWhatIsThereInstead(t *testing.T) {
	t.Parallel()
	pool := jobstest.Database(t)
	check.Must(step.Schedule(t.Context(), pool, "text", jobs.Key("k"), jobs.After(time.Hour)))
	jobstest.RequireNotScheduled(t, pool, "other")

	for want, assert := range map[string]func(testing.TB){
		"no task has the key":  func(t testing.TB) { jobstest.RequireScheduled(t, pool, step, "other", time.Hour) },
		"is for executor step": func(t testing.TB) { jobstest.RequireScheduled(t, pool, held, "k", time.Hour) },
		"is due 1h0m0s after":  func(t testing.TB) { jobstest.RequireScheduled(t, pool, step, "k", time.Minute) },
		"is no int":            func(t testing.TB) { jobstest.Pending(t, pool, jobs.Define[int]("step")) },
		"is pending, due at":   func(t testing.TB) { jobstest.RequireNotScheduled(t, pool, "k") },
		"pending, want failed": func(t testing.TB) { jobstest.RequireState(t, pool, "k", jobs.Failed) },
	} {
		s := &spy{TB: t}
		var done sync.WaitGroup
		done.Go(func() { assert(s) })
		if done.Wait(); !strings.Contains(s.failure, want) {
			t.Errorf("failed with %q, want %q", s.failure, want)
		}
	}
}
