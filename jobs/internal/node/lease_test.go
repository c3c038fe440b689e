package node

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
)

// These tests run on synctest's clock, which moves only while all of their goroutines sleep.

func TestLeaseCountsFromWhenItsRenewalWasAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var expired atomic.Bool
		l := newLease(6*time.Second, func() { expired.Store(true) })
		l.extend(time.Now().Add(-2 * time.Second))
		if time.Sleep(3999 * time.Millisecond); l.lapsed() || expired.Load() {
			t.Error("it ran out early")
		}
		if time.Sleep(2 * time.Millisecond); !l.lapsed() || !expired.Load() {
			t.Error("it outlasted the database's")
		}
	})
}

func TestOutageOrFreezeEndsARunOfSteadyHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOutages(3 * time.Second)
		beat := func(times int) {
			for range times {
				time.Sleep(time.Second)
				o.reached(time.Now())
			}
		}
		want := func(when string, steady time.Duration) {
			check.Equal(t, "the steady time "+when, o.steadyFor(), steady)
		}
		recovery := o.UntilRecovery()
		beat(5)
		want("at first", 4*time.Second)
		time.Sleep(time.Minute)
		want("after a freeze", 0)
		beat(2)
		want("resumed", time.Second)

		if !o.noneSince(recovery) || !o.failed() || o.failed() || o.noneSince(recovery) {
			t.Error("an outage must begin once, with the first failure")
		}
		beat(1)
		if want("after an outage", 0); recovery.Err() == nil || !o.noneSince(o.UntilRecovery()) {
			t.Error("the recovery was not told")
		}
	})
}
