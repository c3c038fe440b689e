package orders

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/jobs"
)

// A step takes orders from any of some states to another.
type step struct {
	name string
	from []State
	to   State
}

// The steps: an order's whole state machine.
var (
	pay     = step{"pay", []State{Unpaid}, Paid}
	ship    = step{"ship", []State{Paid}, Shipped}
	deliver = step{"deliver", []State{Shipped}, Delivered}
	confirm = step{"confirm", []State{Shipped, Delivered}, Completed}
	cancel  = step{"cancel", []State{Unpaid, Paid}, Cancelled}
)

// Pay marks an order paid and cancels its deadline. It succeeds as long as the
// order is unpaid, even past the deadline. The code "order_cancelled" is the cue to refund.
func (s Shop) Pay(ctx context.Context, id string) (Order, error) {
	return s.take(ctx, id, pay, payment.drop)
}

// Ship marks a paid order shipped.
func (s Shop) Ship(ctx context.Context, id string) (Order, error) { return s.take(ctx, id, ship, nil) }

// Deliver marks a shipped order delivered, and schedules its confirmation.
// A confirmAfter of zero stands for the shop's.
func (s Shop) Deliver(ctx context.Context, id string, confirmAfter time.Duration) (Order, error) {
	confirmAfter = cmp.Or(confirmAfter, s.ConfirmAfter, 7*24*time.Hour)
	if err := checkWait("confirm_after", confirmAfter); err != nil {
		return Order{}, err
	}
	return s.take(ctx, id, deliver, func(ctx context.Context, tx pgx.Tx, o *Order) error {
		delivered := o.Events[len(o.Events)-1].At
		if err := receipt.store(ctx, tx, o, delivered.Add(confirmAfter)); err != nil {
			return err
		}
		return receipt.schedule(ctx, tx, o)
	})
}

// Confirm completes an order that has been shipped.
func (s Shop) Confirm(ctx context.Context, id string) (Order, error) {
	return s.take(ctx, id, confirm, nil)
}

// Cancel cancels an order that has not been shipped, and releases its stock.
func (s Shop) Cancel(ctx context.Context, id string) (Order, error) {
	return s.take(ctx, id, cancel, nil)
}

// take takes one order through a step, and then does what is particular to
// that step. A step that the order has taken before changes nothing, however
// far it has come since, unless it has been cancelled.
func (s Shop) take(ctx context.Context, id string, st step, then func(context.Context, pgx.Tx, *Order) error) (Order, error) {
	return s.change(ctx, id, func(tx pgx.Tx, o *Order, now time.Time) error {
		switch {
		case o.State == st.to, o.hasBeen(st.to) && o.State != Cancelled:
			return nil
		case !slices.Contains(st.from, o.State):
			return wrongState(st.name, o)
		}
		if err := st.apply(ctx, tx, Event{st.to, now, jobs.CallerFrom(ctx).Name}, o); err != nil || then == nil {
			return err
		}
		return then(ctx, tx, o)
	})
}

// change runs f on an order under its lock.
func (s Shop) change(ctx context.Context, id string, f func(tx pgx.Tx, o *Order, now time.Time) error) (Order, error) {
	var order *Order
	err := s.transact(ctx, func(tx pgx.Tx) (err error) {
		if order, err = read(ctx, tx, id, "FOR NO KEY UPDATE"); err != nil {
			return err
		}
		if s.only != "" && order.State != s.only {
			return wrongState("change", order)
		}
		now, err := jobs.Now(ctx, tx)
		if err != nil {
			return err
		}
		return f(tx, order, now)
	})
	if err != nil {
		return Order{}, err
	}
	return *order, nil
}

func wrongState(do string, o *Order) error {
	return jobs.Refusal(jobs.ErrConflict, "order_"+string(o.State), "", "cannot %s order %q: it is %s", do, o.ID, o.State)
}

// apply takes locked orders through the step. Callers and executors both end up here.
func (st step) apply(ctx context.Context, tx pgx.Tx, event Event, orders ...*Order) error {
	ids, groups := make([]string, len(orders)), make([]string, len(orders))
	for i, o := range orders {
		o.State, o.Events = st.to, append(o.Events, event)
		ids[i], groups[i] = o.ID, o.Group()
	}
	text, err := json.Marshal(event)
	if err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `
		UPDATE duetime.orders SET state = $2, events = events || $3::jsonb WHERE id = ANY ($1)`,
		planAfresh, ids, string(st.to), string(text))
	if err != nil {
		return fmt.Errorf("%s %d orders, the first %q: %w", st.name, len(ids), ids[0], err)
	}

	if st.to == Cancelled || st.to == Completed {
		if _, _, err := jobs.CancelGroup(ctx, tx, groups...); err != nil {
			return err
		}
	}
	if err := notify(ctx, tx, orders...); err != nil || st.to != Cancelled {
		return err
	}
	return jobs.BeforeCommit(ctx, tx, func(ctx context.Context) error { return moveStock(ctx, tx, release, orders...) })
}

// planAfresh keeps a plan that was made while the table was small from being used in a burst.
const planAfresh = pgx.QueryExecModeExec
