package node

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	// sweepRest is how many times its own duration a sweep rests, so that it takes 1% of the time.
	sweepRest = 100
	// hurriedSweeps allows for what a first sweep comes too soon for: a lock that
	// is still held by a session that it ended, or a claim that commits late.
	hurriedSweeps = 3

	longestTimeout = 2 * time.Minute
)

// growingTimeout is the time limit of a statement that may have to read past dead
// rows. Behind an old snapshot those can be millions, and a fixed limit would
// then fail the statement for ever. It starts as [statementTimeout].
type growingTimeout struct {
	outages   *outages
	doublings int
}

// limit runs a statement. Each time that the limit ends it, the next has twice as long.
func (p *growingTimeout) limit(ctx context.Context, statement func(context.Context) error) error {
	limit := statementTimeout << p.doublings
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if p.doublings > 0 { // The last may have met a silent connection, and so may this.
		defer context.AfterFunc(p.outages.UntilRecovery(), cancel)()
	}
	began := time.Now()
	err := statement(ctx)
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) && limit < longestTimeout:
		p.doublings++
	case err == nil && time.Since(began) < statementTimeout/2:
		p.doublings = 0
	}
	return err
}

// fullScan decides when to sweep: to read all running attempts, and with them the
// dead entries of all that have ended. It is a fallback for what the heartbeat misses.
// On a healthy database it takes a millisecond; behind an old snapshot it grows, and is made less often.
type fullScan struct {
	hurried          atomic.Int32
	timeout          growingTimeout
	ended            time.Time
	took, tookBefore time.Duration // Dead rows slow every sweep, and a stall only one.
}

// hurry has the next few sweeps made whatever they cost. Any goroutine may call it.
func (p *fullScan) hurry() { p.hurried.Store(hurriedSweeps) }

// runIfDue makes the sweep, unless the last is less than interval ago or was too costly. It reports whether it did.
func (p *fullScan) runIfDue(ctx context.Context, interval time.Duration, statement func(context.Context) error) (bool, error) {
	hurried := p.hurried.Load()
	if hurried == 0 && time.Since(p.ended) < max(interval, sweepRest*min(p.took, p.tookBefore)) {
		return false, nil
	}
	began := time.Now()
	if err := p.timeout.limit(ctx, statement); err != nil {
		return true, err
	}
	p.ended, p.took, p.tookBefore = time.Now(), time.Since(began), p.took
	p.hurried.CompareAndSwap(hurried, max(hurried-1, 0))
	return true, nil
}
