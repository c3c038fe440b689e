package tasklog_test

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"testing"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/tasklog"
)

func TestEachOfManyFollowersGetsItsOwnLinesFromSharedPolls(t *testing.T) {
	pool, _, _ := setUp(t)
	const followers = 600 // more than one poll serves
	specs := make([]jobs.Spec, followers)
	for i := range specs {
		specs[i] = jobs.Spec{Executor: "export", Key: fmt.Sprint("k", i), Group: "all", Unregistered: true}
	}
	tasks := check.Must(jobs.AddMany(t.Context(), pool, specs))
	// The first ten have more lines between them than one poll reads.
	linesOf := func(i int) int {
		if i < 10 {
			return 900
		}
		return 1
	}
	for i, task := range tasks {
		lines := make([]tasklog.Line, linesOf(i))
		for n := range lines {
			lines[n].Text = task.Key
		}
		check.OK(t, tasklog.Append(t.Context(), pool, task.Info, lines, nil))
	}
	own := check.Must(db.Fork(t.Context(), pool, "poller", 8))
	defer own.Close()

	poller := tasklog.NewPoller(own, nil)
	var begun, ended sync.WaitGroup
	begun.Add(followers)
	for i, task := range tasks {
		ended.Go(func() {
			begin := sync.OnceFunc(begun.Done)
			var seen int64
			var last tasklog.Log
			for log, err := range poller.Follow(t.Context(), task.Info, 0) {
				for _, line := range log.Lines {
					if seen++; line.Number != seen || line.Text != task.Key {
						err = fmt.Errorf("line %d is %+v", seen, line)
					}
				}
				if last = log; err != nil {
					t.Errorf("%s: %v", task.Key, err)
				}
				begin()
			}
			if seen != int64(linesOf(i)) || last.State != jobs.Cancelled {
				t.Errorf("%s ended as %q after %d lines", task.Key, last.State, seen)
			}
		})
	}
	begun.Wait()
	_, _, err := jobs.CancelGroup(t.Context(), pool, "all")
	check.OK(t, err)
	ended.Wait()
	if stat := own.Stat(); stat.TotalConns() != 1 || stat.AcquireCount() >= followers {
		t.Errorf("%d followers made %d statements on %d connections", followers, stat.AcquireCount(), stat.TotalConns())
	}
}

func TestAFollowerGetsProgressAloneAndIsNotHeldUpByAnother(t *testing.T) {
	pool, _, task := setUp(t)
	poller := tasklog.NewPoller(pool, nil)
	check.OK(t, tasklog.Append(t.Context(), pool, task, []tasklog.Line{{Text: "first"}}, nil))
	stalled, stopStalled := iter.Pull2(poller.Follow(t.Context(), task, 0))
	defer stopStalled()
	_, err, _ := stalled()
	check.OK(t, err)

	next, stop := iter.Pull2(poller.Follow(t.Context(), task, 1))
	defer stop()
	for _, percent := range []float64{10, 20} {
		check.OK(t, tasklog.Append(t.Context(), pool, task, nil, &tasklog.Progress{Percent: percent}))
		if log, err, _ := next(); err != nil || len(log.Lines) > 0 || log.Progress == nil || log.Progress.Percent != percent {
			t.Fatalf("got %+v and %v, want only the progress %g", log, err, percent)
		}
	}
	check.Must(export.Schedule(t.Context(), pool, "", jobs.Key(task.Key), jobs.Replace))
	if log, err, _ := next(); err != nil || !log.Ended || log.State != jobs.Cancelled || log.Progress != nil {
		t.Errorf("a task that was replaced ends with %+v and %v", log, err)
	}
}

func TestAFollowerEndsWithAnErrorIfItCannotGoOn(t *testing.T) {
	pool, _, task := setUp(t)
	cause := func(ctx context.Context, poller *tasklog.Poller) (last error) {
		for _, err := range poller.Follow(ctx, task, 0) {
			last = err
		}
		return last
	}
	confined := jobs.WithCaller(t.Context(), jobs.Caller{KeyPrefix: "b:"})
	check.ErrorIs(t, cause(confined, tasklog.NewPoller(pool, nil)), jobs.ErrForbidden)
	closed := check.Must(db.Fork(t.Context(), pool, "closed", 1))
	closed.Close()
	check.ErrorContains(t, cause(t.Context(), tasklog.NewPoller(closed, nil))) // Polls that keep failing are reported.
}
