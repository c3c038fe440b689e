// Package orders is a shop's order record, with the two deadlines that every
// shop has: an unpaid order is cancelled, and a delivered one is confirmed.
//
// Each step changes the order, its stock and its tasks in one transaction.
// Every transaction locks in the same sequence, so none can deadlock: its
// order, that order's tasks, then products, sorted. Products come last because
// in a flash sale everyone waits for the same one.
//
// Those locks need read committed, so each transaction asks for it. For its
// tasks the package uses only what package jobs exports, and can be read as a
// model for a shop that keeps its own orders.
package orders

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

// Shop keeps orders and products.
type Shop struct {
	Pool *pgxpool.Pool
	// PayWithin is how long an order may stay unpaid; 30 minutes if zero.
	PayWithin time.Duration
	// ConfirmAfter is how long after delivery an order confirms itself; 7 days if zero.
	ConfirmAfter time.Duration

	only State
}

// OnlyIf returns the shop for a caller who has seen an order in a state. It refuses to change one that has since left it.
func (s Shop) OnlyIf(state State) Shop {
	s.only = state
	return s
}

// State is where an order stands.
type State string

// The states.
const (
	Unpaid    State = "unpaid"
	Paid      State = "paid"
	Shipped   State = "shipped"
	Delivered State = "delivered"
	Completed State = "completed"
	Cancelled State = "cancelled"
)

// Order is an order, with its history.
type Order struct {
	ID        string
	State     State
	Items     []Item
	Events    []Event
	PayBy     time.Time
	ConfirmBy time.Time // zero until it is delivered
	// NotifyURL is called back at each change of state. It may hold a password.
	NotifyURL string
	// NotifyInOrder has each of those callbacks wait until the one before it has ended.
	NotifyInOrder bool

	number int64
}

// Item is a line of an order. Its price is the product's at checkout.
type Item struct {
	SKU        string `json:"sku"`
	Quantity   int64  `json:"quantity"`
	PriceCents int64  `json:"price_cents"`
}

// Event is an order's arrival in a state. By is the caller or the executor that took it there.
type Event struct {
	State State     `json:"state"`
	At    time.Time `json:"at"`
	By    string    `json:"by"`
}

// Group is the group of the order's deadline tasks. Any task put in it is
// cancelled when the order is completed or cancelled.
func (o Order) Group() string { return "order:" + o.ID }

// TotalCents is the price of all items.
func (o Order) TotalCents() (total int64) {
	for _, item := range o.Items {
		total += item.Quantity * item.PriceCents
	}
	return total
}

func (o Order) hasBeen(state State) bool {
	return slices.ContainsFunc(o.Events, func(e Event) bool { return e.State == state })
}

// maxID leaves room in a task's key for what goes around the id.
const maxID = 200

func checkID(field, id string) error {
	if len(id) > maxID {
		return jobs.Invalid(field, "must be at most %d bytes, and is %d", maxID, len(id))
	}
	return jobs.CheckKey(field, id)
}

func unknownOrder(id string) error {
	return jobs.Refusal(jobs.ErrNotFound, "order_not_found", "", "no order has the id %q", id)
}

// allow refuses a caller that is confined to a key prefix: orders belong to the whole shop.
func allow(ctx context.Context) error {
	return jobs.CallerFrom(ctx).AllowAll("reach orders")
}

// transact runs f in a transaction that the database ends if this process
// freezes, so that it blocks no order for longer than a node's lease. One that
// waits behind such a transaction gives up while its connection is still good.
func (s Shop) transact(ctx context.Context, f func(pgx.Tx) error) error {
	if err := allow(ctx); err != nil {
		return err
	}
	return postgres.Transact(ctx, s.Pool, f, "idle_in_transaction_session_timeout = '4s'", "lock_timeout = '2s'")
}
