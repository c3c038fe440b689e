package orders

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/jobs"
)

// Checkout is an order to be placed.
type Checkout struct {
	ID        string // generated if empty
	Items     []Item // their prices are filled in
	PayWithin time.Duration
	NotifyURL string
	// NotifyInOrder is as in [Order].
	NotifyInOrder bool
}

// Place writes an order, reserves its stock, and schedules the task that
// cancels it if it stays unpaid, all or nothing. If the id is taken, it returns
// that order, and created is false.
func (s Shop) Place(ctx context.Context, c Checkout) (_ Order, created bool, err error) {
	order := &Order{ID: cmp.Or(c.ID, rand.Text()), State: Unpaid, Items: slices.Clone(c.Items), NotifyURL: c.NotifyURL, NotifyInOrder: c.NotifyInOrder}
	payWithin := cmp.Or(c.PayWithin, s.PayWithin, 30*time.Minute)
	if err := cmp.Or(checkID("id", order.ID), checkItems(c.Items), checkWait("pay_within", payWithin), c.checkNotify()); err != nil {
		return Order{}, false, err
	}

	err = s.transact(ctx, func(tx pgx.Tx) error {
		now, err := price(ctx, tx, order.Items)
		if err != nil {
			return err
		}
		order.PayBy, order.Events = now.Add(payWithin), []Event{{Unpaid, now, jobs.CallerFrom(ctx).Name}}
		if created, err = insert(ctx, tx, order); err != nil {
			return err
		} else if !created {
			if _, err = tx.Exec(ctx, `SELECT duetime.await_replica()`); err == nil {
				order, err = read(ctx, tx, order.ID, "")
			}
			return err
		}
		if err := payment.schedule(ctx, tx, order); err != nil {
			return err
		}
		if err := notify(ctx, tx, order); err != nil {
			return err
		}
		return moveStock(ctx, tx, reserve, order)
	})
	if err != nil {
		return Order{}, false, err
	}
	return *order, created, nil
}

func checkItems(items []Item) error {
	if len(items) == 0 || len(items) > maxItems {
		return jobs.Invalid("items", "must have 1 to %d items, and has %d", maxItems, len(items))
	}
	for i, item := range items {
		field := fmt.Sprintf("items[%d].", i)
		if err := cmp.Or(jobs.CheckKey(field+"sku", item.SKU), checkCount(field+"quantity", item.Quantity, 1, maxQuantity)); err != nil {
			return err
		}
	}
	return nil
}

func checkWait(field string, d time.Duration) error {
	if d <= 0 {
		return jobs.Invalid(field, "must be longer than zero, and is %s", d)
	}
	return nil
}

// price fills in the items' prices, and reads the database's clock on the way.
func price(ctx context.Context, tx pgx.Tx, items []Item) (now time.Time, err error) {
	skus := make([]string, len(items))
	for i, item := range items {
		skus[i] = item.SKU
	}
	var prices []*int64
	err = tx.QueryRow(ctx, `
		SELECT duetime.clock(), ARRAY(SELECT (SELECT price_cents FROM duetime.product WHERE sku = wanted) FROM unnest($1::text[]) AS wanted)`,
		skus).Scan(&now, &prices)
	if err != nil {
		return now, fmt.Errorf("read prices: %w", err)
	}
	for i, cents := range prices {
		if cents == nil {
			return now, jobs.Refusal(jobs.ErrInvalid, "unknown_product", fmt.Sprintf("items[%d].sku", i),
				"no product has the sku %q", skus[i])
		}
		items[i].PriceCents = *cents
	}
	return now.UTC(), nil
}

func insert(ctx context.Context, tx pgx.Tx, o *Order) (created bool, err error) {
	items, itemsErr := json.Marshal(o.Items)
	events, eventsErr := json.Marshal(o.Events)
	if err := errors.Join(itemsErr, eventsErr); err != nil {
		return false, err
	}
	tag, err := tx.Exec(ctx, `
		INSERT INTO duetime.orders (id, state, items, events, pay_by, notify_url, notify_in_order)
		VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (id) DO NOTHING`, o.ID, string(o.State), string(items), string(events), o.PayBy, o.NotifyURL, o.NotifyInOrder)
	if err != nil {
		return false, fmt.Errorf("write order %q: %w", o.ID, err)
	}
	return tag.RowsAffected() == 1, nil
}
