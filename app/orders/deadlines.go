package orders

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

// Ref is the payload of the order executors.
type Ref struct {
	OrderID string `json:"order_id"`
}

// The executors. Each checks the order itself, so a task that runs twice does
// nothing more, and one that runs early waits on for the deadline.
var (
	CancelUnpaid = jobs.Define[Ref]("cancel-unpaid-order")
	AutoConfirm  = jobs.Define[Ref]("auto-confirm-receipt")
)

// A deadline is a step that an order takes by itself if it stays in a state for too long.
type deadline struct {
	executor  jobs.Executor[Ref]
	keySuffix string
	while     State
	then      step
	column    string
	at        func(*Order) *time.Time
}

var (
	payment = deadline{CancelUnpaid, ":cancel-unpaid", Unpaid, cancel, "pay_by", func(o *Order) *time.Time { return &o.PayBy }}
	receipt = deadline{AutoConfirm, ":auto-confirm", Delivered, confirm, "confirm_by", func(o *Order) *time.Time { return &o.ConfirmBy }}
)

// Handle gives a runner the two executors. Each takes one modest batch at a
// time, which leaves the database room for checkouts while a sale's orders expire.
func Handle(r *jobs.Runner) {
	for _, d := range []deadline{payment, receipt} {
		d.executor.HandleBatch(r, d.run, jobs.Limits{Concurrency: 1, BatchSize: 100})
	}
}

func (d deadline) key(o *Order) string { return o.Group() + d.keySuffix }

func (d deadline) schedule(ctx context.Context, tx pgx.Tx, o *Order) error {
	if err := jobs.AllowQueue(ctx, "", d.executor.Name()); err != nil {
		return err
	}
	_, err := d.executor.Schedule(ctx, tx, Ref{o.ID}, jobs.Key(d.key(o)), jobs.Group(o.Group()), jobs.At(*d.at(o)), jobs.Replace)
	return err
}

// drop cancels the deadline's task. Whatever has become of that, it would now find nothing to do.
func (d deadline) drop(ctx context.Context, tx pgx.Tx, o *Order) error {
	if _, err := jobs.Cancel(ctx, tx, d.key(o)); err != nil && !notPending(err) {
		return err
	}
	return nil
}

func notPending(err error) bool {
	return errors.Is(err, jobs.ErrNotFound) || errors.Is(err, jobs.ErrConflict)
}

func (d deadline) store(ctx context.Context, tx pgx.Tx, o *Order, at time.Time) error {
	*d.at(o) = at
	if _, err := tx.Exec(ctx, `UPDATE duetime.orders SET `+d.column+` = $2 WHERE id = $1`, o.ID, at); err != nil {
		return fmt.Errorf("set %s of order %q: %w", d.column, o.ID, err)
	}
	return nil
}

func (o Order) deadline() (d deadline, has bool) {
	if o.State == receipt.while {
		return receipt, true
	}
	return payment, o.State == payment.while
}

// Deadline returns the key of the task that is to take the order on by itself, and the order's own time for that.
// The step comes at the later of that and the task's time. The key is empty in a state that has no deadline.
func (o Order) Deadline() (taskKey string, at time.Time) {
	if d, has := o.deadline(); has {
		return d.key(&o), *d.at(&o)
	}
	return "", time.Time{}
}

// Extend moves an unpaid order's PayBy, or a delivered one's ConfirmBy, later. It counts from
// when the step would have come: from now if that has passed, and from its task's time if someone has put that off.
func (s Shop) Extend(ctx context.Context, id string, by time.Duration) (Order, error) {
	if err := checkWait("by", by); err != nil {
		return Order{}, err
	}
	return s.move(ctx, id, "by", func(due time.Time) time.Time { return due.Add(by) })
}

// ExtendUntil is Extend to an instant, and so is safe to repeat.
func (s Shop) ExtendUntil(ctx context.Context, id string, until time.Time) (Order, error) {
	return s.move(ctx, id, "until", func(time.Time) time.Time { return until.UTC() })
}

func (s Shop) move(ctx context.Context, id, field string, to func(time.Time) time.Time) (Order, error) {
	return s.change(ctx, id, func(tx pgx.Tx, o *Order, now time.Time) error {
		d, has := o.deadline()
		if !has {
			return wrongState("extend", o)
		}
		times := []time.Time{*d.at(o), now}
		task, err := jobs.Get(ctx, tx, d.key(o))
		if err != nil && !notPending(err) {
			return err
		} else if task.State == jobs.Pending {
			times = append(times, task.RunAt)
		}
		at := to(slices.MaxFunc(times, time.Time.Compare))
		_, err = jobs.Move(ctx, tx, d.key(o), jobs.At(at))
		if err != nil && !notPending(err) {
			return withField(field, err)
		}
		if storeErr := d.store(ctx, tx, o, at); storeErr != nil || err == nil {
			return storeErr
		}
		// The task has just been claimed, or an operator has ended it: a new one takes its key.
		return withField(field, d.schedule(ctx, tx, o))
	})
}

// withField makes a refusal of a task's field one of the order's field that it came from.
func withField(field string, err error) error {
	if refusal, ok := errors.AsType[*jobs.Error](err); ok {
		refusal.Field = field
	}
	return err
}

// busyWait is how long a task waits for an order that someone is changing.
const busyWait = 100 * time.Millisecond

// run takes all orders whose deadline has passed through the step, together.
func (d deadline) run(ctx context.Context, tx pgx.Tx, tasks []jobs.Task[Ref]) error {
	ctx = jobs.WithCaller(ctx, jobs.Caller{Name: d.executor.Name()})
	if err := postgres.Adopt(ctx, tx); err != nil {
		return err
	}
	locked, err := lockFree(ctx, tx, tasks)
	if err != nil {
		return err
	}
	now, err := jobs.Now(ctx, tx)
	if err != nil {
		return err
	}

	var due []*Order
	except := jobs.Except{}
	for _, t := range tasks {
		switch o := locked[t.Payload.OrderID]; {
		case o == nil:
			if _, err := read(ctx, tx, t.Payload.OrderID, ""); errors.Is(err, jobs.ErrNotFound) || errors.Is(err, jobs.ErrInvalid) {
				except[t.ID] = jobs.Fatal(unknownOrder(t.Payload.OrderID))
			} else if err != nil {
				return err
			} else {
				except[t.ID] = jobs.Later(jobs.After(busyWait))
			}
		case o.State != d.while:
		case d.at(o).After(now):
			except[t.ID] = jobs.Later(jobs.At(*d.at(o)))
		default:
			o.State, due = d.then.to, append(due, o) // A second task for it finds it done.
		}
	}
	if len(due) > 0 {
		if err := d.then.apply(ctx, tx, Event{d.then.to, now, d.executor.Name()}, due...); err != nil {
			return err
		}
	}
	if len(except) > 0 {
		return except
	}
	return nil
}

// lockFree locks and returns the tasks' orders, but for any that is locked
// already: a payment under way must not hold up the other orders.
func lockFree(ctx context.Context, tx pgx.Tx, tasks []jobs.Task[Ref]) (map[string]*Order, error) {
	var ids []string
	for _, t := range tasks {
		if checkID("order_id", t.Payload.OrderID) == nil {
			ids = append(ids, t.Payload.OrderID)
		}
	}
	rows, _ := tx.Query(ctx, `
		SELECT o.* FROM unnest($1::text[]) AS wanted, LATERAL (
			SELECT `+orderColumns+` FROM duetime.orders WHERE id = wanted FOR NO KEY UPDATE SKIP LOCKED) AS o`, planAfresh, ids)
	found, err := pgx.CollectRows(rows, scanOrder)
	if err != nil {
		return nil, fmt.Errorf("lock %d orders: %w", len(ids), err)
	}
	locked := make(map[string]*Order, len(found))
	for _, o := range found {
		locked[o.ID] = o
	}
	return locked, nil
}
