package node

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/db"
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

var errNotOwned = errors.New("handed back: the task was locked or taken over when its transaction was to commit")

// transact runs a batch in one transaction. If that fails, its halves are
// tried apart, until the task at fault stands alone.
func (w *worker) transact(batch []*attempt) []ended {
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
func (w *worker) try(batch []*attempt) (ends []ended, again []*attempt) {
	all := func(outcome func(*attempt) store.Outcome) []ended {
		ends := make([]ended, len(batch))
		for i, a := range batch {
			ends[i] = ended{attempt: a, outcome: outcome(a)}
		}
		return ends
	}

	leader, shared := batch[0], len(batch) > 1
	ctx := leader.ctx
	if shared {
		ctx = leader.shift // One task's cancel does not stop the others.
	}
	tx, err := w.begin(ctx)
	if err != nil {
		return all(func(a *attempt) store.Outcome { return interrupted(a.fence, err) }), nil
	}
	end := sync.OnceFunc(tx.end)
	defer end()
	ctx, cancel := w.limit(ctx, leader)
	defer cancel()
	// After an outage the connection may be silent for good, and nothing else would say so.
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer context.AfterFunc(tx.untilRecovery, func() { giveUp(errOutage) })()

	err = w.call(ctx, guarded{tx.Tx}, batch)
	if partial, ok := errors.AsType[Partial](err); ok || err == nil {
		ends = all(func(a *attempt) store.Outcome {
			if partial == nil {
				return w.judge(ctx, a, nil)
			}
			return w.judge(ctx, a, partial.Of(a.task.ID))
		})
		if ends, again, err = tx.commit(ends); err == nil {
			return ends, again
		}
	}

	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errInterrupted):
		return all(func(a *attempt) store.Outcome { return interrupted(a.fence, cause) }), nil
	case tx.Conn().IsClosed() && (ctx.Err() == nil || tx.committing):
		// Whether it committed is unknown. If it did, the fence refuses this outcome.
		end()
		ending, cause := store.Interrupted, store.ErrorText("its transaction lost the database: "+err.Error())
		if w.node.heartbeat.untroubled(tx.untilRecovery) {
			ending = store.Lost // Only this connection broke, so the task may be the cause.
		}
		return all(func(a *attempt) store.Outcome { return store.Outcome{Fence: a.fence, Ending: ending, Error: cause} }), nil
	case shared:
		return nil, batch
	}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == lockNotAvailable && w.Batch > 0 {
		err = &Verdict{Ending: store.Unready, Wait: lockedTaskWait, Cause: fmt.Errorf("waiting for a lock: %w", err)}
	}
	return all(func(a *attempt) store.Outcome { return w.judge(ctx, a, err) }), nil
}

// transaction is an executor's transaction, tagged so that others can end it.
type transaction struct {
	pgx.Tx
	worker     *worker
	conn       *pgxpool.Conn
	tag        string
	committing bool

	untilRecovery context.Context
}

func (w *worker) begin(ctx context.Context) (*transaction, error) {
	tag := store.SessionTag(w.node.config.ID) + rand.Text()[:8]
	sql := "BEGIN; SET LOCAL application_name = '" + tag + "'"
	if w.Batch > 0 {
		sql += "; SET LOCAL lock_timeout = '" + batchLockWait + "'"
	}
	for {
		tx, err := w.tryBegin(ctx, sql)
		if err == nil {
			tx.tag, tx.untilRecovery = tag, w.node.heartbeat.untilRecovery()
			return tx, nil
		}
		// Handing the task back at once would only have it claimed again.
		if !sleep(ctx, lastRecheck, nil) {
			return nil, context.Cause(ctx)
		}
		w.pool.Reset()
		if !db.Unavailable(err) {
			return nil, fmt.Errorf("begin its transaction: %w", err)
		}
	}
}

func (w *worker) tryBegin(ctx context.Context, sql string) (*transaction, error) {
	conn, err := w.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: sql})
	if err != nil {
		conn.Release()
		return nil, err
	}
	w.open.Store(conn.Conn().PgConn().Conn(), nil)
	return &transaction{Tx: tx, worker: w, conn: conn}, nil
}

// commit writes the outcomes in the transaction, and commits only if every
// attempt still owns its task. Otherwise those that do are to run again.
func (t *transaction) commit(ends []ended) (_ []ended, again []*attempt, _ error) {
	t.committing = true
	// The executor has done its work, so neither its timeout nor a cancel undoes that now.
	ctx, cancel := context.WithTimeout(t.untilRecovery, t.worker.node.config.Lease+statementTimeout)
	defer cancel()

	outcomes := make([]store.Outcome, len(ends))
	for i, e := range ends {
		outcomes[i] = e.outcome
	}
	finished, err := store.Finish(ctx, t, outcomes)
	if err != nil {
		return nil, nil, fmt.Errorf("finish in the executor's transaction: %w", err)
	}

	var refused []ended
	for _, e := range ends {
		if finished[e.fence] {
			again = append(again, e.attempt)
		} else {
			refused = append(refused, ended{attempt: e.attempt, outcome: interrupted(e.fence, errNotOwned)})
		}
	}
	if len(refused) > 0 {
		return refused, again, nil
	}
	if err := t.Commit(ctx); err != nil {
		return nil, nil, fmt.Errorf("commit: %w", err)
	}
	for i := range ends {
		ends[i].written = true
	}
	return ends, nil, nil
}

// end rolls back what was not committed, and returns the connection.
func (t *transaction) end() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = t.Rollback(ctx) // A failure closes the connection, which is dealt with next.
	if t.Conn().IsClosed() {
		t.worker.node.heartbeat.orphan(t.tag)
	}
	t.worker.open.Delete(t.Conn().PgConn().Conn())
	t.conn.Release()
}

// abandonTransactions cuts the connections of executors that would not stop, to free their locks.
func (w *worker) abandonTransactions() {
	for socket := range w.open.Range {
		_ = socket.(net.Conn).Close()
	}
}

// guarded keeps an executor from ending the transaction before its task's completion is in it.
type guarded struct{ pgx.Tx }

var errRunnerEnds = errors.New("the runner ends this transaction: return nil to commit, or an error to roll back")

func (guarded) Commit(context.Context) error   { return errRunnerEnds }
func (guarded) Rollback(context.Context) error { return errRunnerEnds }
