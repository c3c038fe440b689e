// Package wait has the ways in which a background loop waits and is woken.
package wait

import (
	"context"
	"time"
)

// Signal wakes the reader of a channel with room for one, without waiting.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// ForSignal waits for a signal, and reports whether ctx is still live.
func ForSignal(ctx context.Context, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	}
	return ctx.Err() == nil
}

// Sleep waits for d or a signal, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
