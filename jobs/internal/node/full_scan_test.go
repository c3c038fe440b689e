package node

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/internal/wait"
)

func TestStatementThatTheLimitEndsIsGivenLongerUntilItSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := growingTimeout{outages: newOutages(time.Second)}
		var took []time.Duration
		for _, needs := range []time.Duration{10 * time.Second, 10 * time.Second, 10 * time.Second, time.Millisecond, time.Hour} {
			began := time.Now()
			_ = p.limit(t.Context(), func(ctx context.Context) error {
				wait.Sleep(ctx, needs, nil)
				return ctx.Err()
			})
			took = append(took, time.Since(began))
		}
		check.Equal(t, "the statements' times",
			took, []time.Duration{3 * time.Second, 6 * time.Second, 10 * time.Second, time.Millisecond, 3 * time.Second})
	})
}

func TestCostlySweepIsRareUnlessItIsHurriedOrHasFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p fullScan
		// sweeps counts those that are made in a minute of heartbeats.
		sweeps := func(cost time.Duration, err error) (count int) {
			for range 60 {
				time.Sleep(time.Second)
				if swept, _ := p.runIfDue(t.Context(), 6*time.Second, func(context.Context) error { time.Sleep(cost); return err }); swept {
					count++
				}
			}
			return count
		}
		got := []int{sweeps(time.Millisecond, errors.New("away")), sweeps(time.Millisecond, nil), sweeps(time.Second, nil)}
		p.hurry()
		check.Equal(t, "the failing, cheap, costly and hurried sweeps", append(got, sweeps(time.Second, nil)), []int{60, 10, 2, hurriedSweeps})
	})
}
