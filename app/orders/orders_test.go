package orders_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/duetime/duetime/app/orders"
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
		s.ok(s.PutProduct(s.ctx, orders.Product{SKU: sku, Stock: stock, PriceCents: 250}))
	}
	return s
}

func (s shop) ok(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s shop) runner() *jobs.Runner {
	runner := jobs.NewRunner(s.Pool, jobs.Config{Lease: time.Minute, Logger: slog.New(slog.DiscardHandler)})
	orders.Handle(runner)
	return runner
}

func (s shop) place(id string, payWithin time.Duration) orders.Order {
	s.t.Helper()
	order, _, err := s.Place(s.ctx, orders.Checkout{ID: id, PayWithin: payWithin, Items: []orders.Item{{SKU: "tea", Quantity: 2}}})
	s.ok(err)
	return order
}

func (s shop) task(key string) jobs.Info {
	s.t.Helper()
	task, err := jobs.Get(s.ctx, s.Pool, key)
	s.ok(err)
	return task
}

func (s shop) count(sql string) (n int64) {
	s.t.Helper()
	s.ok(s.Pool.QueryRow(s.ctx, sql).Scan(&n))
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
	order, err := s.Get(s.ctx, id)
	s.ok(err)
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
		if got != result {
			t.Errorf("%s: got %q, want %q", steps, got, result)
		}
	}
	s.wantSold("tea", 2*9)
	// The one unpaid order and the one delivered order have a deadline.
	if pending := s.count(`SELECT count(*) FROM duetime.river_job WHERE finalized_at IS NULL`); pending != 2 {
		t.Errorf("%d tasks are pending, want 2", pending)
	}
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
	if left := s.count(`SELECT (SELECT count(*) FROM duetime.orders) + (SELECT count(*) FROM duetime.river_job)`); left != 0 {
		t.Errorf("%d rows were left", left)
	}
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

func TestDeadlinesCancelAndConfirmOrders(t *testing.T) {
	s := newShop(t)
	s.place("unpaid", time.Microsecond)
	_, err := orders.CancelUnpaid.Schedule(s.ctx, s.Pool, orders.Ref{OrderID: "unpaid"}, jobs.Key("twin"))
	s.ok(err)
	_, err = jobs.Add(s.ctx, s.Pool, jobs.Spec{Executor: "webhook", Key: "reminder", Group: "order:unpaid", Due: jobs.After(time.Hour)})
	s.ok(err)
	s.place("late", time.Microsecond)
	_, err = s.Pay(s.ctx, "late") // past its deadline, but still unpaid
	s.ok(err)
	_, err = s.Ship(s.ctx, "late")
	s.ok(err)
	_, err = s.Deliver(s.ctx, "late", time.Microsecond)
	s.ok(err)

	s.ok(s.runner().RunDue(s.ctx))
	s.wantStory("unpaid", "unpaid/test cancelled/cancel-unpaid-order")
	s.wantStory("late", "unpaid/test paid/test shipped/test delivered/test completed/auto-confirm-receipt")
	s.wantSold("tea", 2)
	for key, state := range map[string]jobs.State{
		"order:unpaid:cancel-unpaid": jobs.Succeeded, "twin": jobs.Succeeded, "reminder": jobs.Cancelled,
		"order:late:cancel-unpaid": jobs.Cancelled, "order:late:auto-confirm": jobs.Succeeded,
	} {
		if got := s.task(key).State; got != state {
			t.Errorf("%s is %s, want %s", key, got, state)
		}
	}
}

func TestExecutorRunEarlyWaitsAndForAnUnknownOrderFails(t *testing.T) {
	s := newShop(t)
	order := s.place("A1", 0)
	_, err := jobs.RunNow(s.ctx, s.Pool, "order:A1:cancel-unpaid")
	s.ok(err)
	for key, id := range map[string]string{"unknown": "nobody", "malformed": "\x00"} {
		_, err = orders.CancelUnpaid.Schedule(s.ctx, s.Pool, orders.Ref{OrderID: id}, jobs.Key(key))
		s.ok(err)
	}

	s.ok(s.runner().RunDue(s.ctx))
	s.wantStory("A1", "unpaid/test")
	if task := s.task("order:A1:cancel-unpaid"); task.State != jobs.Pending || !task.RunAt.Equal(order.PayBy) {
		t.Errorf("the task is %s at %s, want it pending until %s", task.State, task.RunAt, order.PayBy)
	}
	for _, key := range []string{"unknown", "malformed"} {
		if task := s.task(key); task.State != jobs.Failed || !strings.Contains(task.LastError, "no order has the id") {
			t.Errorf("%s is %s: %s", key, task.State, task.LastError)
		}
	}
}

func TestExtendMovesTheOrderAndItsTaskTogether(t *testing.T) {
	s := newShop(t)
	const key = "order:A1:cancel-unpaid"
	placed := s.place("A1", 0)
	extended, err := s.Extend(s.ctx, "A1", time.Hour)
	s.ok(err)
	if want := placed.PayBy.Add(time.Hour); !extended.PayBy.Equal(want) || !s.task(key).RunAt.Equal(want) {
		t.Errorf("pay_by is %s and the task is at %s, want %s", extended.PayBy, s.task(key).RunAt, want)
	}

	_, err = jobs.Cancel(s.ctx, s.Pool, key)
	s.ok(err)
	until := placed.PayBy.Add(2 * time.Hour)
	for range 2 {
		_, err = s.ExtendUntil(s.ctx, "A1", until)
		s.ok(err)
	}
	if task := s.task(key); task.State != jobs.Pending || !task.RunAt.Equal(until) {
		t.Errorf("the task is %s at %s, want it pending until %s", task.State, task.RunAt, until)
	}

	if _, err = s.ExtendUntil(s.ctx, "A1", until.AddDate(11, 0, 0)); !strings.HasPrefix(fmt.Sprint(err), "until: ") {
		t.Errorf("eleven years: got %v", err)
	}
	_, err = s.Pay(s.ctx, "A1")
	s.ok(err)
	if _, err = s.Extend(s.ctx, "A1", time.Hour); codeOf(err) != "order_paid" {
		t.Errorf("a paid order: got %v", err)
	}
}

func TestOrdersPaidAtTheirDeadlineEndPaidOrCancelledNeverBoth(t *testing.T) {
	s := newShop(t)
	for range 2 {
		stop, err := s.runner().Start(s.ctx)
		s.ok(err)
		defer stop()
	}

	var (
		buyers sync.WaitGroup
		mu     sync.Mutex
		paid   = map[string]bool{}
	)
	for buyer := range 20 {
		buyers.Go(func() {
			items := []orders.Item{{SKU: "tea", Quantity: 1}, {SKU: "cup", Quantity: 1}}
			items[0], items[buyer%2] = items[buyer%2], items[0]
			for i := range 25 {
				order, _, err := s.Place(s.ctx, orders.Checkout{Items: items, PayWithin: 60 * time.Millisecond})
				if err == nil {
					<-time.After(time.Until(order.PayBy) + time.Duration(i-8)*time.Millisecond)
					_, err = s.Pay(s.ctx, order.ID)
				}
				if err != nil && codeOf(err) != "order_cancelled" {
					t.Error(err)
				}
				mu.Lock()
				paid[order.ID] = err == nil
				mu.Unlock()
			}
		})
	}
	buyers.Wait()

	var sold int64
	for id, won := range paid {
		if won {
			sold++
			s.wantStory(id, "unpaid/test paid/test")
		} else {
			s.wantStory(id, "unpaid/test cancelled/cancel-unpaid-order")
		}
	}
	t.Logf("%d of %d were paid", sold, len(paid))
	s.wantSold("tea", sold)
	s.wantSold("cup", sold)
	if failed := s.count(`SELECT count(*) FROM duetime.attempt WHERE error LIKE '%deadlock%'`); failed != 0 {
		t.Errorf("%d attempts deadlocked", failed)
	}
}

func TestEachChangeOfStateSchedulesANumberedCallback(t *testing.T) {
	s := newShop(t)
	_, _, err := s.Place(s.ctx, orders.Checkout{ID: "A1", Items: []orders.Item{{SKU: "tea", Quantity: 1}},
		PayWithin: time.Microsecond, NotifyURL: "http://127.0.0.1/orders"})
	s.ok(err)
	s.ok(s.runner().RunDue(s.ctx))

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
	_, err := s.Pay(s.ctx, "c")
	s.ok(err)

	var got string
	for query := (orders.Query{State: orders.Unpaid, Limit: 2}); ; {
		page, next, err := s.List(s.ctx, query)
		s.ok(err)
		for _, order := range page {
			got += order.ID
		}
		if query.Cursor = next; next == "" {
			break
		}
	}
	if got != "dba" {
		t.Errorf("got %q, want dba", got)
	}
}
