package orders

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

const orderColumns = `id, number, state, items, events, pay_by, confirm_by, notify_url, notify_in_order`

func scanOrder(row pgx.CollectableRow) (*Order, error) {
	var o Order
	err := row.Scan(&o.ID, &o.number, &o.State, &o.Items, &o.Events, &o.PayBy, (*zeronull.Timestamptz)(&o.ConfirmBy),
		&o.NotifyURL, &o.NotifyInOrder)
	o.PayBy, o.ConfirmBy = o.PayBy.UTC(), o.ConfirmBy.UTC()
	return &o, err
}

// read returns an order. locking is empty, or a locking clause.
func read(ctx context.Context, db jobs.DB, id, locking string) (*Order, error) {
	if err := checkID("id", id); err != nil {
		return nil, err
	}
	order, err := postgres.One(ctx, db, scanOrder, `SELECT `+orderColumns+` FROM duetime.orders WHERE id = $1 `+locking, id)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, unknownOrder(id)
	} else if err != nil {
		return nil, fmt.Errorf("read order %q: %w", id, err)
	}
	return order, nil
}

// Get returns an order.
func (s Shop) Get(ctx context.Context, id string) (Order, error) {
	if err := allow(ctx); err != nil {
		return Order{}, err
	}
	order, err := read(ctx, s.Pool, id, "")
	if err != nil {
		return Order{}, err
	}
	return *order, nil
}

// Query asks for a page of orders.
type Query struct {
	State  State  // all, if empty
	Limit  int    // 100 by default, and at most [jobs.MaxPage]
	Cursor string // as returned with the page before
}

// List returns a page of orders, newest first, and the next page's cursor, which is empty at the end.
func (s Shop) List(ctx context.Context, q Query) (orders []Order, next string, err error) {
	before, cursorErr := strconv.ParseInt(cmp.Or(q.Cursor, strconv.FormatInt(math.MaxInt64, 10)), 10, 64)
	states, limit := []State{Unpaid, Paid, Shipped, Delivered, Completed, Cancelled}, cmp.Or(q.Limit, 100)
	switch {
	case allow(ctx) != nil:
		return nil, "", allow(ctx)
	case cursorErr != nil:
		return nil, "", jobs.Invalid("cursor", "%.80q is not one that a list has returned", q.Cursor)
	case limit < 1 || limit > jobs.MaxPage:
		return nil, "", jobs.Invalid("limit", "must be 1 to %d, and is %d", jobs.MaxPage, limit)
	case q.State != "" && !slices.Contains(states, q.State):
		return nil, "", jobs.Invalid("state", "%.80q is not one of %q", q.State, states)
	}

	found, err := postgres.All(ctx, s.Pool, scanOrder, `
		SELECT `+orderColumns+` FROM duetime.orders WHERE number < $1 AND $2 IN ('', state) ORDER BY number DESC LIMIT $3`,
		before, string(q.State), limit+1)
	if err != nil {
		return nil, "", fmt.Errorf("list orders: %w", err)
	}
	if len(found) > limit {
		found, next = found[:limit], strconv.FormatInt(found[limit-1].number, 10)
	}
	for _, order := range found {
		orders = append(orders, *order)
	}
	return orders, next, nil
}

// Count returns how many orders are in a state, or in any if that is empty. It stops at limit.
func (s Shop) Count(ctx context.Context, state State, limit int) (int, error) {
	if err := allow(ctx); err != nil {
		return 0, err
	}
	count, err := postgres.One(ctx, s.Pool, pgx.RowTo[int], `SELECT count(*) FROM (SELECT FROM duetime.orders WHERE $1 IN ('', state) LIMIT $2) AS counted`, string(state), limit)
	if err != nil {
		return 0, fmt.Errorf("count orders: %w", err)
	}
	return count, nil
}
