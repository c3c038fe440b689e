package handlers

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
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
			check.OK(t, <-results)
		}

		began := time.Now()
		leave, _ := limiter.enter(t.Context())
		if _, err := limiter.enter(t.Context()); err == nil || time.Since(began) != maxStall {
			t.Errorf("behind a request that hangs: %v after %s", err, time.Since(began))
		}
		leave(false)
		check.Equal(t, "reconnections", reconnects, 1)
	})
}
