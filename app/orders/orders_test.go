package orders_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/app/orders"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
)

const stock = 10_000

type shop struct {
	orders.Shop
	t   *testing.T
	ctx context.Context
}

func newShop(t *testing.T) shop {
	t.Helper()
	t.Parallel()
	s := shop{orders.Shop{Pool: jobstest.Database(t)}, t, jobs.WithCaller(t.Context(), jobs.Caller{Name: "test"})}
	for _, sku := range []string{"tea", "cup"} {
		check.OK(s.t, s.PutProduct(s.ctx, orders.Product{SKU: sku, Stock: stock, PriceCents: 250}))
	}
	return s
}

func (s shop) runner() *jobs.Runner {
	runner := jobs.NewRunner(s.Pool, jobs.Config{Lease: time.Minute, Logger: slog.New(slog.DiscardHandler)})
	orders.Handle(runner)
	return runner
}

func (s shop) place(id string, payWithin time.Duration) orders.Order {
	s.t.Helper()
	order, _, err := s.Place(s.ctx, orders.Checkout{ID: id, PayWithin: payWithin, Items: []orders.Item{{SKU: "tea", Quantity: 2}}})
	check.OK(s.t, err)
	return order
}

func (s shop) task(key string) jobs.Info {
	return check.Must(jobs.Get(s.ctx, s.Pool, key))
}

func (s shop) count(sql string) (n int64) {
	s.t.Helper()
	check.OK(s.t, s.Pool.QueryRow(s.ctx, sql).Scan(&n))
	return n
}

func (s shop) wantSold(sku string, sold int64) {
	s.t.Helper()
	product, err := s.Product(s.ctx, sku)
	if err != nil || product.Stock != stock-sold {
		s.t.Errorf("%s: stock is %d (%v), want %d", sku, product.Stock, err, stock-sold)
	}
}

// wantStory compares an order's events with "state/by state/by …".
func (s shop) wantStory(id, story string) {
	s.t.Helper()
	order := check.Must(s.Get(s.ctx, id))
	var events []string
	for _, e := range order.Events {
		events = append(events, fmt.Sprint(e.State, "/", e.By))
	}
	if got := strings.Join(events, " "); got != story {
		s.t.Errorf("order %s: got %q, want %q", id, got, story)
	}
}

func (s shop) step(name, id string) (orders.Order, error) {
	if name == "deliver" {
		return s.Deliver(s.ctx, id, 0)
	}
	return map[string]func(context.Context, string) (orders.Order, error){
		"pay": s.Pay, "ship": s.Ship, "confirm": s.Confirm, "cancel": s.Cancel,
	}[name](s.ctx, id)
}

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*jobs.Error](err); ok {
		return refusal.Code
	}
	return fmt.Sprint(err)
}

func TestEachStepIsTakenRepeatedOrRefused(t *testing.T) {
	s := newShop(t)
	for steps, result := range map[string]string{
		"pay pay":                  "paid 2",
		"pay ship pay":             "shipped 3",
		"pay ship confirm":         "completed 4",
		"pay ship deliver confirm": "completed 5",
		"pay ship deliver deliver": "delivered 4",
		"cancel cancel":            "cancelled 2",
		"pay cancel":               "cancelled 3",
		"cancel pay":               "order_cancelled",
		"pay cancel pay":           "order_cancelled",
		"ship":                     "order_unpaid",
		"pay confirm":              "order_paid",
		"pay ship cancel":          "order_shipped",
		"pay ship confirm deliver": "order_completed",
	} {
		s.place(steps, 0)
		var got string
		for name := range strings.FieldsSeq(steps) {
			if order, err := s.step(name, steps); err != nil {
				got = codeOf(err)
			} else {
				got = fmt.Sprint(order.State, " ", len(order.Events))
			}
		}
		check.Equal(t, steps, got, result)
	}
	s.wantSold("tea", 2*9)
	// The one unpaid order and the one delivered order have a deadline.
	check.Equal(t, "pending tasks", s.count(`SELECT count(*) FROM duetime.river_job WHERE finalized_at IS NULL`), 2)
}

func TestFailedCheckoutLeavesNoOrderAndNoTask(t *testing.T) {
	s := newShop(t)
	for code, items := range map[string][]orders.Item{
		"out_of_stock":    {{SKU: "cup", Quantity: 1}, {SKU: "tea", Quantity: stock}, {SKU: "tea", Quantity: 1}},
		"unknown_product": {{SKU: "cup", Quantity: 1}, {SKU: "coffee", Quantity: 1}},
		"invalid_value":   {{SKU: "cup", Quantity: -1}},
	} {
		if _, _, err := s.Place(s.ctx, orders.Checkout{Items: items, NotifyURL: "http://127.0.0.1/"}); codeOf(err) != code {
			t.Errorf("got %v, want %s", err, code)
		}
	}
	s.wantSold("cup", 0)
	check.Equal(t, "rows left", s.count(`SELECT (SELECT count(*) FROM duetime.orders) + (SELECT count(*) FROM duetime.river_job)`), 0)
}

func TestSameIDAgainReservesNothingMore(t *testing.T) {
	s := newShop(t)
	first := s.place("A1", 0)
	again, created, err := s.Place(s.ctx, orders.Checkout{ID: "A1", Items: first.Items})
	if err != nil || created || !again.PayBy.Equal(first.PayBy) || again.TotalCents() != 500 {
		t.Fatalf("got %+v, created %v, %v", again, created, err)
	}
	s.wantSold("tea", 2)
}

func TestEachChangeOfStateSchedulesANumberedCallback(t *testing.T) {
	s := newShop(t)
	_, _, err := s.Place(s.ctx, orders.Checkout{ID: "A1", Items: []orders.Item{{SKU: "tea", Quantity: 1}},
		PayWithin: time.Microsecond, NotifyURL: "http://127.0.0.1/orders"})
	check.OK(s.t, err)
	check.OK(s.t, s.runner().RunDue(s.ctx))

	for sequence, state := range []string{"unpaid", "cancelled"} {
		task := s.task(fmt.Sprint("order:A1:notify:", sequence+1))
		want := fmt.Sprintf(`{"order_id":"A1","sequence":%d,"state":%q`, sequence+1, state)
		if task.State != jobs.Pending || !strings.HasPrefix(string(task.RawPayload), want) {
			t.Errorf("callback %d is %s with %s", sequence+1, task.State, task.RawPayload)
		}
	}
}

func TestListPagesNewestFirst(t *testing.T) {
	s := newShop(t)
	for _, id := range []string{"a", "b", "c", "d"} {
		s.place(id, 0)
	}
	check.Must(s.Pay(s.ctx, "c"))

	var got string
	for query := (orders.Query{State: orders.Unpaid, Limit: 2}); ; {
		page, next, err := s.List(s.ctx, query)
		check.OK(s.t, err)
		for _, order := range page {
			got += order.ID
		}
		if query.Cursor = next; next == "" {
			break
		}
	}
	check.Equal(t, "who did it", got, "dba")
}
