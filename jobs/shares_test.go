package jobs_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

// startHolding starts a node with ten slots, on which tasks of the group "held" or the lane "slow" run until release.
func (w *world) startHolding(config jobs.Config) (release func()) {
	released := make(chan struct{})
	w.start(config, func(r *jobs.Runner) {
		remind.Handle(r, func(ctx context.Context, task noteTask) error {
			if task.Group == "held" || task.Lane == "slow" {
				select {
				case <-released:
				case <-ctx.Done():
				}
			}
			return nil
		}, jobs.Limits{Concurrency: 10})
	})
	return func() { close(released) }
}

// addHeld adds tasks of the group "held" for a caller with a prefix, each in a lane of its own.
func (w *world) addHeld(prefix string, count, size int) {
	specs := make([]jobs.Spec, count)
	for i := range specs {
		payload := fmt.Appendf(nil, `{"text": %q}`, strings.Repeat("x", size)) // which is stored compressed to a hundredth
		specs[i] = jobs.Spec{Executor: "remind", Group: "held", Share: "its own choice", Content: jobs.Content{Lane: fmt.Sprint(i), RawPayload: payload}}
		if prefix == "" {
			specs[i].Share = ""
		}
	}
	check.Must(jobs.AddMany(jobs.WithCaller(w.ctx, jobs.Caller{KeyPrefix: prefix}), w.pool, specs))
}

// wantBegun waits for a newer task to pass the held ones, and then counts those that have begun.
func (w *world) wantBegun(prefix string, count int) {
	w.Helper()
	w.await(w.add("passing "+prefix).Key, jobs.Succeeded)
	check.Equal(w, "tasks begun of "+prefix,
		w.count(`SELECT count(*) FROM duetime.river_job WHERE task_group = 'held' AND attempt > 0 AND starts_with(key, $1)`, prefix), count)
}

func TestConfinedCallerTakesOnlyItsShareOfAQueue(t *testing.T) {
	for share, slots := range map[float64]int{0: 5, 0.3: 3, 0.01: 1} {
		t.Run(fmt.Sprint(share), func(t *testing.T) {
			w := newWorld(t)
			release := w.startHolding(jobs.Config{Share: share})
			w.addHeld("a:", 30, 1)
			w.wantBegun("a:", slots)
			w.addHeld("b:", 1, 1)
			w.wantBegun("b:", 1)
			release()
			w.awaitSucceeded(33)
		})
	}
}

func TestLargePayloadsKeepToTheBudgetAndLetSmallOnesPass(t *testing.T) {
	w := newWorld(t)
	release := w.startHolding(jobs.Config{PayloadBudget: 400_000})
	w.addHeld("a:", 6, 100_000)
	w.wantBegun("a:", 2) // A share has half of the bytes too.
	w.addHeld("", 6, 100_000)
	w.wantBegun("", 4)
	release()
	w.awaitSucceeded(14)
}

func TestPayloadThatGrowsByAnEditCountsAsLarge(t *testing.T) {
	w := newWorld(t)
	w.add("k", inAnHour)
	_, err := jobs.Update(w.ctx, w.pool, "k", jobs.Change{Edit: func(jobs.Info) (jobs.Content, error) {
		return jobs.Content{RawPayload: fmt.Appendf(nil, `"%s"`, strings.Repeat("x", 20_000))}, nil
	}})
	check.OK(w, err)
	check.Equal(w, "its size", w.count(`SELECT duetime.large_size(size, args) FROM duetime.river_job`), 20_002)
}
