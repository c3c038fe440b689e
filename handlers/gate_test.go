package handlers

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestGateKeepsALineThatMovesAndRefusesOneThatStands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, results := newGate(1), make(chan error, 5)
		for range cap(results) {
			go func() {
				err := g.enter(t.Context())
				if err == nil {
					time.Sleep(1500 * time.Millisecond) // so the last waits for three times stillFor
					g.leave(true)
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
		if first, second := g.enter(t.Context()), g.enter(t.Context()); first != nil || second == nil || time.Since(began) != stillFor {
			t.Errorf("behind a request that hangs: %v after %s", second, time.Since(began))
		}
	})
}
