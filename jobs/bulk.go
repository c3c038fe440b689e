package jobs

import (
	"cmp"
	"context"
	"time"

	"github.com/duetime/duetime/jobs/internal/store"
)

// Action is what [Bulk] does to each task.
type Action string

// The actions. Each passes over the tasks that its function would refuse.
const (
	ActionCancel Action = "cancel" // as [Cancel]
	ActionRun    Action = "run"    // as [RunNow]
	ActionShift  Action = "shift"  // as [Shift]
	ActionUpdate Action = "update" // as [Bulk.Set] says, to pending and failed tasks
)

// Bulk is a change to every task of a filter.
type Bulk struct {
	Filter Filter
	Action Action
	Shift  time.Duration // for [ActionShift]
	Set    *Set          // for [ActionUpdate]
	DryRun bool          // only count
}

// Apply changes all of the tasks or none, and counts them. Other tasks run on meanwhile.
func (b Bulk) Apply(ctx context.Context, db DB) (int, error) {
	action, known := map[Action]store.Action{
		ActionCancel: store.CancelAll, ActionRun: store.RunAll, ActionShift: store.ShiftAll, ActionUpdate: store.EditAll,
	}[b.Action]
	switch {
	case !known:
		return 0, Invalid("action", "%.80q is not one of cancel, run, shift and update", b.Action)
	case (b.Action == ActionShift) != (b.Shift != 0):
		return 0, Invalid("shift", "must be given, and not zero, with the action shift, and with no other")
	case (b.Action == ActionUpdate) != (b.Set != nil):
		return 0, Invalid("set", "must be given with the action update, and with no other")
	}
	filter, err := b.Filter.stored(ctx)
	if err = cmp.Or(err, checkDuration("shift", b.Shift.Abs())); err != nil || filter == nil {
		return 0, err
	}
	if filter.Queue, err = b.allowedQueue(ctx); err != nil {
		return 0, err
	}
	if b.Set != nil {
		return b.Set.apply(ctx, db, *filter, b.DryRun)
	}
	if b.DryRun {
		count, err := action.Count(ctx, db, *filter)
		return count, explain(err, "count tasks")
	}
	count, err := action.Apply(ctx, db, *filter, b.Shift, CallerFrom(ctx).Name)
	return count, explain(err, string(b.Action)+" tasks")
}
