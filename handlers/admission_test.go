package handlers

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheAdmissionLimiterKeepsALineThatMovesAndRefusesOneThatStands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reconnects := 0
		limiter, results := newAdmissionLimiter(1, func() { reconnects++ }), make(chan error, 5)
		for range cap(results) {
			go func() {
				leave, err := limiter.enter(t.Context())
				if err == nil {
					time.Sleep(1500 * time.Millisecond) // so the last waits for three times maxStall
					leave(true)
				}
				results <- err
			}()
		}
		for range cap(results) {
			if err := <-results; err != nil {
				t.Errorf("in a line that moves: %v", err)
			}
		}

		began := time.Now()
		leave, _ := limiter.enter(t.Context())
		if _, err := limiter.enter(t.Context()); err == nil || time.Since(began) != maxStall {
			t.Errorf("behind a request that hangs: %v after %s", err, time.Since(began))
		}
		if leave(false); reconnects != 1 {
			t.Errorf("reconnected %d times, want once", reconnects)
		}
	})
}
