package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/duetime/duetime/internal/attempt"
	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs/internal/store"
)

// A batch executor waits only briefly for a lock, so that one locked row does
// not hold up the other tasks. The task that needs it is then put off.
const (
	batchLockWait    = "200ms"
	lockedTaskWait   = 500 * time.Millisecond
	lockNotAvailable = "55P03"
)

// Partial is an error by which a batch commits, with some of its tasks, by id, ending otherwise.
type Partial interface {
	error
	Of(task int64) error
}

// transact runs a batch in one transaction. If that fails, its halves are
// tried apart, until the task at fault stands alone.
func (w *worker) transact(batch []*heldAttempt) []ended {
	ends, again := w.try(batch)
	if len(again) == len(batch) {
		half := len(batch) / 2
		return append(w.transact(batch[:half]), w.transact(batch[half:])...)
	}
	if len(again) > 0 {
		ends = append(ends, w.transact(again)...)
	}
	return ends
}

// try makes one transaction. It returns the attempts that have ended, and
// those that were rolled back only for sharing it. A lone attempt always ends.
func (w *worker) try(batch []*heldAttempt) (ends []ended, again []*heldAttempt) {
	all := func(outcome func(*heldAttempt) store.Outcome) []ended {
		ends := make([]ended, len(batch))
		for i, a := range batch {
			ends[i] = ended{heldAttempt: a, outcome: outcome(a)}
		}
		return ends
	}

	leader, shared := batch[0], len(batch) > 1
	ctx := leader.ctx
	if shared {
		ctx = leader.generation // One task's cancel does not stop the others.
	}
	tx, err := w.transactions.begin(ctx)
	if err != nil {
		return all(func(a *heldAttempt) store.Outcome { return interrupted(a.fence, err) }), nil
	}
	end := sync.OnceFunc(tx.end)
	defer end()
	ctx, cancel := w.limit(ctx, leader)
	defer cancel()
	// After an outage the connection may be silent for good, and nothing else would say so.
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer context.AfterFunc(tx.untilRecovery, func() { giveUp(errOutage) })()

	err = w.call(ctx, guarded{tx.Tx, &tx.last}, batch)
	if partial, ok := errors.AsType[Partial](err); ok || err == nil {
		ends = all(func(a *heldAttempt) store.Outcome {
			if partial == nil {
				return w.outcomeOf(ctx, a, nil)
			}
			return w.outcomeOf(ctx, a, partial.Of(a.task.ID))
		})
		if ends, again, err = tx.commit(ends); err == nil {
			return ends, again
		}
	}

	if tx.untilRecovery.Err() != nil {
		giveUp(errOutage) // The commit may have seen it first.
	}
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errInterrupted):
		return all(func(a *heldAttempt) store.Outcome { return interrupted(a.fence, cause) }), nil
	case tx.Conn().IsClosed() && (ctx.Err() == nil || tx.committing):
		// Whether it committed is unknown. If it did, the fence refuses this outcome.
		end()
		kind, cause := attempt.Interrupted, store.ErrorText("its transaction lost the database: "+err.Error())
		if tx.brokeAlone() {
			kind = attempt.Lost // Only this connection broke, so the task may be the cause.
		}
		return all(func(a *heldAttempt) store.Outcome { return store.Outcome{Fence: a.fence, Ending: kind, Error: cause} }), nil
	case shared:
		return nil, batch
	case tx.committing && postgres.LostRace(err):
		// Above read committed, a write to the task's row, as for its first dependant, has this effect.
		cause := fmt.Errorf("%w: its transaction could not commit beside another: %w", errInterrupted, err)
		return all(func(a *heldAttempt) store.Outcome { return interrupted(a.fence, cause) }), nil
	}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == lockNotAvailable && w.Batch > 0 {
		err = &attempt.Error{Kind: attempt.Unready, Wait: lockedTaskWait, Cause: fmt.Errorf("waiting for a lock: %w", err)}
	}
	return all(func(a *heldAttempt) store.Outcome { return w.outcomeOf(ctx, a, err) }), nil
}
