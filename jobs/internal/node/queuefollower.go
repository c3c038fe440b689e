package node

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/duetime/duetime/internal/wait"
)

// queueFollower has the node start working the queues that are made at run time,
// and stop working those that are deleted. Each heartbeat tells it which there are.
type queueFollower struct {
	queues *queueSet
	logger *slog.Logger
	start  func(name string) error
	stop   func(ctx context.Context, name string) error

	made atomic.Pointer[[]string]
	wake chan struct{}
}

// setMade takes the names of all the queues that have been made. It does not wait.
func (f *queueFollower) setMade(made []string) {
	f.made.Store(&made)
	if added, gone := f.changes(); len(added)+len(gone) > 0 {
		wait.Signal(f.wake)
	}
}

func (f *queueFollower) run(ctx context.Context) {
	for wait.ForSignal(ctx, f.wake) {
		f.runOnce(ctx)
	}
}

func (f *queueFollower) runOnce(ctx context.Context) {
	added, gone := f.changes()
	for _, name := range added {
		if err := f.start(name); err != nil {
			f.logger.Error("a new queue cannot be worked", "queue", name, "error", err)
		}
	}
	for _, name := range gone {
		if err := f.stop(ctx, name); err != nil && ctx.Err() == nil {
			f.logger.Error("a deleted queue cannot be let go of", "queue", name, "error", err)
		}
	}
}

// changes compares the queues that were last reported with the queues that are worked. One that the node was started with is never gone.
func (f *queueFollower) changes() (added, gone []string) {
	made := *f.made.Load()
	for _, name := range made {
		if _, worked := f.queues.get(name); !worked {
			added = append(added, name)
		}
	}
	for _, q := range f.queues.describe() {
		if q.Made && !slices.Contains(made, q.Name) {
			gone = append(gone, q.Name)
		}
	}
	return added, gone
}
