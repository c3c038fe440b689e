package orders

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
	"github.com/duetime/duetime/jobs/when"
)

// notification is the body of the callback for a change of state.
type notification struct {
	OrderID string `json:"order_id"`
	// Sequence counts an order's changes from 1. Callbacks may arrive out of order, unless the order asks otherwise.
	Sequence int    `json:"sequence"`
	State    State  `json:"state"`
	At       string `json:"at"`
	By       string `json:"by"`
}

func (c Checkout) checkNotify() error {
	if c.NotifyURL != "" {
		_, err := webhook.Request{URL: c.NotifyURL}.Spec()
		return withField("notify_url", err)
	} else if c.NotifyInOrder {
		return jobs.Invalid("notify_in_order", "needs notify_url")
	}
	return nil
}

// notify schedules a callback for the latest event of each order that asks for
// them. They are outside the order's group, so that its end does not cancel them.
func notify(ctx context.Context, tx pgx.Tx, orders ...*Order) error {
	var specs []jobs.Spec
	for _, o := range orders {
		if o.NotifyURL == "" {
			continue
		}
		if err := jobs.AllowQueue(ctx, "", webhook.Name); err != nil {
			return err
		}
		sequence, event := len(o.Events), o.Events[len(o.Events)-1]
		payload, err := json.Marshal(notification{o.ID, sequence, event.State, when.FormatInstant(event.At), event.By})
		if err != nil {
			return err
		}
		spec, err := webhook.Request{URL: o.NotifyURL, Payload: payload}.Spec(
			jobs.Key(fmt.Sprintf("%s:notify:%d", o.Group(), sequence)), jobs.Replace)
		if err != nil {
			return err
		}
		if o.NotifyInOrder {
			spec.Serial = o.Group() + ":notify" // Each is due when it is made, under the order's lock.
		}
		specs = append(specs, spec)
	}
	for batch := range slices.Chunk(specs, jobs.MaxBatch) {
		if _, err := jobs.AddMany(ctx, tx, batch); err != nil {
			return err
		}
	}
	return nil
}
