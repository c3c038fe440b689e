package node

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/internal/wait"
	"github.com/duetime/duetime/jobs/internal/store"
)

var errClaimLost = errors.New("handed back: the reply to its claim was lost")

// reconciler hands back the attempts that the database has running on a node,
// and that the node does not hold. Each heartbeat wakes it. It sweeps soon after
// a claim has failed, and otherwise once in an interval.
type reconciler struct {
	inFlight *inFlight
	logger   *slog.Logger
	interval time.Duration
	// running returns the attempts that the database has running here: those of some tasks, or with nil all.
	running  func(ctx context.Context, tasks []int64) ([]store.Fence, error)
	handBack func(store.Outcome)

	sweep fullScan
	wake  chan struct{} // with room for one
}

func (r *reconciler) run(ctx context.Context) {
	for wait.ForSignal(ctx, r.wake) {
		if _, err := r.sweep.runIfDue(ctx, r.interval, r.runOnce); err != nil && ctx.Err() == nil && !db.Unavailable(err) {
			r.logger.Warn("cannot compare the node's attempts with the database's", "error", err)
		}
	}
}

func (r *reconciler) runOnce(ctx context.Context) error {
	running, err := r.running(ctx, nil)
	if err != nil {
		return err
	}
	// This leaves out the many that have merely ended, before claims are held up for the rest.
	if running, err = r.unheld(ctx, running); len(running) == 0 {
		return err
	}
	r.inFlight.awaitClaims()
	lost, err := r.unheld(ctx, running)
	for _, fence := range lost {
		r.handBack(interrupted(fence, errClaimLost))
	}
	return err
}

// unheld returns those of the attempts that are not held, and are still running
// after that was seen. An attempt is held until its outcome is written, so none of them has just ended.
func (r *reconciler) unheld(ctx context.Context, attempts []store.Fence) ([]store.Fence, error) {
	var tasks []int64
	unheld := make(map[store.Fence]bool)
	for _, fence := range attempts {
		if !r.inFlight.holds(fence) {
			tasks, unheld[fence] = append(tasks, fence.ID), true
		}
	}
	if len(tasks) == 0 {
		return nil, nil
	}
	running, err := r.running(ctx, tasks)
	return slices.DeleteFunc(running, func(fence store.Fence) bool { return !unheld[fence] }), err
}
