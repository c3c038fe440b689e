package sweep_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/internal/sweep"
)

// look takes one look, of which a sweep costs so much, and returns where it started.
func look(m *sweep.Cursor, cost time.Duration, first *time.Time, err error) (start time.Time) {
	_, _ = m.Look(func(since time.Time) (sweep.Finding, error) {
		if start = since; since.IsZero() {
			time.Sleep(cost)
		}
		return sweep.Finding{Now: time.Now(), First: first}, err
	})
	return start
}

// sweeps counts those among a thousand looks, one a second.
func sweeps(cost func(look int) time.Duration) (count int) {
	var m sweep.Cursor
	for i := range 1000 {
		if look(&m, cost(i), nil, nil).IsZero() {
			count++
		}
		time.Sleep(time.Second)
	}
	return count
}

func TestSweepsAreRareOnlyWhileTheyAreSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stallingOnce := func(look int) time.Duration {
			if look == 10 {
				return time.Second
			}
			return time.Millisecond
		}
		check.Equal(t, "quick sweeps", sweeps(stallingOnce), 1000)
		check.Equal(t, "slow sweeps", sweeps(func(int) time.Duration { return time.Second }), 11)
	})
}

func TestLookStartsAtTheWorkThatWasLeftOrALittleBeforeTheLastLook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m sweep.Cursor
		old := time.Now().Add(-time.Hour)
		look(&m, time.Second, &old, nil)
		look(&m, time.Second, &old, nil)
		check.Equal(t, "where it started", look(&m, time.Second, nil, nil), old)
		check.Equal(t, "how far back it started", time.Since(look(&m, time.Second, nil, nil)), 2*time.Second)
	})
}

func TestWorkGoesOnBetweenSweepsThatFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m sweep.Cursor
		look(&m, 0, nil, nil)
		look(&m, time.Second, nil, errors.New("timeout"))
		if look(&m, 0, nil, nil).IsZero() {
			t.Error("swept again at once")
		}
		time.Sleep(time.Minute)
		if !look(&m, 0, nil, nil).IsZero() {
			t.Error("never swept again")
		}
	})
}
