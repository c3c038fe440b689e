package jobs

import (
	"cmp"
	"slices"
	"time"

	"github.com/duetime/duetime/jobs/internal/store"
)

// Retry is how a failed attempt is tried again. A zero field takes its default.
type Retry struct {
	MaxAttempts int           // 15
	Backoff     Backoff       // Exponential
	Delay       time.Duration // the first wait; 5 s
	MaxDelay    time.Duration // the longest, whatever [RetryAfter] asks; 6 h
	// Delays, in place of Backoff and Delay, are the waits in order, with no jitter. The
	// last one repeats. MaxAttempts then defaults to one more than their number.
	Delays Ladder
}

func (r Retry) stored() store.Retry {
	return store.Retry{
		MaxAttempts: r.MaxAttempts, Backoff: string(r.Backoff), Delay: store.ToMicros(r.Delay), MaxDelay: store.ToMicros(r.MaxDelay),
		Delays: r.Delays.stored,
	}
}

func retryOf(r store.Retry) Retry {
	return Retry{
		MaxAttempts: r.MaxAttempts, Backoff: Backoff(r.Backoff), Delay: r.Delay.Duration(), MaxDelay: r.MaxDelay.Duration(),
		Delays: Ladder{r.Delays},
	}
}

func (r Retry) validate() error {
	if r.MaxDelay > 0 && r.MaxDelay < r.Delay {
		return Invalid("retry.max_delay", "%s is less than retry.delay, %s", r.MaxDelay, r.Delay)
	}
	return cmp.Or(
		checkRange("retry.max_attempts", r.MaxAttempts, maxAttempts),
		checkChoice("retry.backoff", r.Backoff, Exponential, Fixed),
		checkDuration("retry.delay", r.Delay),
		checkDuration("retry.max_delay", r.MaxDelay),
		r.checkDelays(),
	)
}

// Backoff is how the wait between attempts grows.
type Backoff string

// The backoffs.
const (
	Exponential Backoff = "exponential" // doubles, with up to a fifth more as jitter
	Fixed       Backoff = "fixed"
)

// A Ladder is a list of waits. Unlike a slice, it can be compared with ==.
type Ladder struct{ stored store.Ladder }

// Delays returns the ladder of these waits, for [Retry.Delays].
func Delays(waits ...time.Duration) Ladder {
	stored := make([]store.Micros, len(waits))
	for i, wait := range waits {
		stored[i] = store.ToMicros(wait)
	}
	return Ladder{store.NewLadder(stored)}
}

// Waits is the inverse of [Delays].
func (l Ladder) Waits() (waits []time.Duration) {
	for _, wait := range l.stored.Waits() {
		waits = append(waits, wait.Duration())
	}
	return waits
}

func (r Retry) checkDelays() error {
	if r.Delays == (Ladder{}) {
		return nil
	}
	switch waits := r.Delays.Waits(); {
	case len(waits) > maxDelays:
		return Invalid("retry.delays", "has %d waits, and the limit is %d: the last one repeats up to max_attempts", len(waits), maxDelays)
	case r.Backoff != "" || r.Delay != 0:
		return Invalid("retry.delays", "cannot be given together with backoff or delay")
	case r.MaxDelay > 0 && r.MaxDelay < slices.Max(waits):
		return Invalid("retry.max_delay", "%s is less than one of retry.delays", r.MaxDelay)
	default:
		return cmp.Or(checkDuration("retry.delays", slices.Min(waits)), checkDuration("retry.delays", slices.Max(waits)))
	}
}
