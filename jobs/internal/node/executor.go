package node

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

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

// EndingError is an error by which an executor chooses its attempt's ending.
type EndingError struct {
	Ending store.Ending
	Wait   time.Duration
	Until  time.Time
	Cause  error
}

func (e *EndingError) Error() string {
	if e.Cause == nil {
		return string(e.Ending)
	}
	return e.Cause.Error()
}

func (e *EndingError) Unwrap() error { return e.Cause }

// Failed is false for an ending that only puts the task off, or hands it over. Tracing asks it.
func (e *EndingError) Failed() bool { return e.Ending != store.Postponed && e.Ending != store.Detached }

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

type databaseKey struct{}

// DatabaseOf returns the node's own pool, for a quick read by one of duetime's executors. ctx must be an attempt's.
func DatabaseOf(ctx context.Context) store.DB { return ctx.Value(databaseKey{}).(store.DB) }

// OutcomeOf returns the outcome that an executor asks for by returning err.
func OutcomeOf(fence store.Fence, err error) store.Outcome {
	if err == nil {
		return store.Outcome{Fence: fence, Ending: store.Succeeded}
	}
	outcome := store.Outcome{Fence: fence, Ending: store.Failed, Error: store.ErrorText(cmp.Or(err.Error(), "failed"))}
	if chosen, ok := errors.AsType[*EndingError](err); ok {
		outcome.Ending, outcome.Wait, outcome.Until = chosen.Ending, store.ToMicros(chosen.Wait), chosen.Until
		if chosen.Ending == store.Postponed || chosen.Ending == store.Detached {
			outcome.Error = ""
		}
	}
	return outcome
}
