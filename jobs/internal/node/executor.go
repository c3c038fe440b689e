package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/jobs/internal/store"
)

// Executor is the code for one kind of task.
type Executor struct {
	Name          string
	Concurrency   int
	Timeout       time.Duration // for tasks that set none
	Transactional bool
	Batch         int // tasks to a transaction; 0 for one

	// Run gets a nil tx unless the executor is transactional.
	Run func(ctx context.Context, tx pgx.Tx, tasks []*store.Task) error
}

// Verdict is an error by which an executor chooses its attempt's ending.
type Verdict struct {
	Ending store.Ending
	Wait   time.Duration
	Until  time.Time
	Cause  error
}

func (v *Verdict) Error() string {
	if v.Cause == nil {
		return string(v.Ending)
	}
	return v.Cause.Error()
}

func (v *Verdict) Unwrap() error { return v.Cause }

// Failed is false for a verdict that only puts the task off, or hands it over. Tracing asks it.
func (v *Verdict) Failed() bool { return v.Ending != store.Postponed && v.Ending != store.Detached }

// Reply is what an attempt heard from outside, for its history.
type Reply struct {
	Key    string // of the task
	Status int
	Text   string
}

type replyKey struct{}

// ReplyOf returns the place for the reply of the attempt that ctx belongs to, if any.
func ReplyOf(ctx context.Context) (*Reply, bool) {
	reply, ok := ctx.Value(replyKey{}).(*Reply)
	return reply, ok
}

// worker runs one executor's attempts.
type worker struct {
	Executor
	node *Node
	pool *pgxpool.Pool // nil unless transactional

	open sync.Map // the sockets of open transactions
}

// joins reports whether an attempt may share a batch's transaction.
func (w *worker) joins(batch []*attempt, a *attempt) bool {
	leader := batch[0].task
	return len(batch) < w.Batch && leader.Executor == w.Name && !leader.Suspect && !a.task.Suspect &&
		leader.Metadata.Timeout == a.task.Metadata.Timeout
}

// ended is an attempt with its outcome, which its own transaction may have written already.
type ended struct {
	*attempt
	outcome store.Outcome
	written bool
}

// work runs a batch of attempts, and returns once their outcomes are written.
func (w *worker) work(batch []*attempt) {
	w.node.heartbeat.checkLease()
	began := time.Now()
	var (
		ends   []ended
		timely []*attempt
	)
	for _, a := range batch {
		if outcome, late := expired(a); late {
			ends = append(ends, ended{attempt: a, outcome: outcome})
		} else {
			timely = append(timely, a)
		}
	}
	switch {
	case len(timely) == 0:
	case w.Transactional:
		ends = append(ends, w.transact(timely)...)
	default:
		ends = append(ends, w.runPlain(timely[0]))
	}
	w.conclude(ends, time.Since(began))
}

func expired(a *attempt) (store.Outcome, bool) {
	limit, late := a.task.Metadata.ExpiresAfter.Duration(), a.fence.StartedAt.Sub(a.task.DueAt)
	if limit == 0 || late <= limit {
		return store.Outcome{}, false
	}
	cause := fmt.Sprintf("expired: it would have started %s late, and expires after %s", late.Round(time.Millisecond), limit)
	return store.Outcome{Fence: a.fence, Ending: store.Expired, Error: cause}, true
}

func (w *worker) runPlain(a *attempt) ended {
	reply := Reply{Key: a.task.Key}
	ctx, cancel := w.limit(context.WithValue(a.ctx, replyKey{}, &reply), a)
	defer cancel()
	outcome := w.judge(ctx, a, w.call(ctx, nil, []*attempt{a}))
	outcome.Status, outcome.Reply = reply.Status, reply.Text
	return ended{attempt: a, outcome: outcome}
}

func (w *worker) conclude(ends []ended, took time.Duration) {
	n := w.node
	submissions := make([]*submission, len(ends))
	for i, e := range ends {
		e.queue.leaveLane(e.task.Lane)
		if !e.written {
			submissions[i] = n.finisher.submit(e.outcome)[0]
		}
	}
	for i, e := range ends {
		if e.written || submissions[i].wait(n.background) {
			n.config.Observe(e.task, e.outcome, took)
			if e.outcome.Ending != store.Succeeded {
				n.alarm.lookSoon() // Without notifications, this node would otherwise be late for the retry.
			}
		}
		n.ledger.remove(e.attempt)
	}
}

func (w *worker) timeout(a *attempt) time.Duration {
	return cmp.Or(a.task.Metadata.Timeout.Duration(), w.Timeout)
}

var errTimeout = errors.New("timeout")

func (w *worker) limit(ctx context.Context, a *attempt) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, w.timeout(a), errTimeout)
}

func (w *worker) call(ctx context.Context, tx pgx.Tx, batch []*attempt) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	tasks := make([]*store.Task, len(batch))
	for i, a := range batch {
		tasks[i] = a.task
	}
	return protect(func() error { return w.Run(ctx, tx, tasks) })
}

// protect runs an executor's code, and turns a panic into an error with its stack.
func protect(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
		}
	}()
	return f()
}

// judge turns what an executor returned into its attempt's outcome.
func (w *worker) judge(ctx context.Context, a *attempt, err error) store.Outcome {
	outcome := OutcomeOf(a.fence, err)
	switch cause := context.Cause(ctx); {
	case outcome.Ending == store.Detached:
		outcome.Wait = store.ToMicros(w.timeout(a))
	case outcome.Error == "":
	case errors.Is(cause, errInterrupted):
		return interrupted(a.fence, cause) // The error follows from the node's act, and is not the task's fault.
	case errors.Is(cause, errTimeout):
		outcome.Error = fmt.Sprintf("timeout after %s: %s", w.timeout(a), outcome.Error)
	}
	return outcome
}

// OutcomeOf returns the outcome that an executor asks for by returning err.
func OutcomeOf(fence store.Fence, err error) store.Outcome {
	if err == nil {
		return store.Outcome{Fence: fence, Ending: store.Succeeded}
	}
	outcome := store.Outcome{Fence: fence, Ending: store.Failed, Error: store.ErrorText(cmp.Or(err.Error(), "failed"))}
	if verdict, ok := errors.AsType[*Verdict](err); ok {
		outcome.Ending, outcome.Wait, outcome.Until = verdict.Ending, store.ToMicros(verdict.Wait), verdict.Until
		if verdict.Ending == store.Postponed || verdict.Ending == store.Detached {
			outcome.Error = ""
		}
	}
	return outcome
}
