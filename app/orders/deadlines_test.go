package orders_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/duetime/duetime/app/orders"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

func TestDeadlinesCancelAndConfirmOrders(t *testing.T) {
	s := newShop(t)
	s.place("unpaid", time.Microsecond)
	check.Must(orders.CancelUnpaid.Schedule(s.ctx, s.Pool, orders.Ref{OrderID: "unpaid"}, jobs.Key("twin")))
	check.Must(jobs.Add(s.ctx, s.Pool, jobs.Spec{Executor: "webhook", Key: "reminder", Group: "order:unpaid", Due: jobs.After(time.Hour)}))
	s.place("late", time.Microsecond)
	_, err := s.Pay(s.ctx, "late") // past its deadline, but still unpaid
	check.OK(s.t, err)
	check.Must(s.Ship(s.ctx, "late"))
	check.Must(s.Deliver(s.ctx, "late", time.Microsecond))

	check.OK(s.t, s.runner().RunDue(s.ctx))
	s.wantStory("unpaid", "unpaid/test cancelled/cancel-unpaid-order")
	s.wantStory("late", "unpaid/test paid/test shipped/test delivered/test completed/auto-confirm-receipt")
	s.wantSold("tea", 2)
	for key, state := range map[string]jobs.State{
		"order:unpaid:cancel-unpaid": jobs.Succeeded, "twin": jobs.Succeeded, "reminder": jobs.Cancelled,
		"order:late:cancel-unpaid": jobs.Cancelled, "order:late:auto-confirm": jobs.Succeeded,
	} {
		check.Equal(t, key, s.task(key).State, state)
	}
}

func TestExecutorRunEarlyWaitsAndForAnUnknownOrderFails(t *testing.T) {
	s := newShop(t)
	order := s.place("A1", 0)
	check.Must(jobs.RunNow(s.ctx, s.Pool, "order:A1:cancel-unpaid"))
	for key, id := range map[string]string{"unknown": "nobody", "malformed": "\x00"} {
		check.Must(orders.CancelUnpaid.Schedule(s.ctx, s.Pool, orders.Ref{OrderID: id}, jobs.Key(key)))
	}

	check.OK(s.t, s.runner().RunDue(s.ctx))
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
	extended := check.Must(s.Extend(s.ctx, "A1", time.Hour))
	if want := placed.PayBy.Add(time.Hour); !extended.PayBy.Equal(want) || !s.task(key).RunAt.Equal(want) {
		t.Errorf("pay_by is %s and the task is at %s, want %s", extended.PayBy, s.task(key).RunAt, want)
	}

	check.Must(jobs.Cancel(s.ctx, s.Pool, key))
	until := placed.PayBy.Add(2 * time.Hour)
	for range 2 {
		check.Must(s.ExtendUntil(s.ctx, "A1", until))
	}
	if task := s.task(key); task.State != jobs.Pending || !task.RunAt.Equal(until) {
		t.Errorf("the task is %s at %s, want it pending until %s", task.State, task.RunAt, until)
	}

	if _, err := s.ExtendUntil(s.ctx, "A1", until.AddDate(11, 0, 0)); !strings.HasPrefix(fmt.Sprint(err), "until: ") {
		t.Errorf("eleven years: got %v", err)
	}
	check.Must(s.Pay(s.ctx, "A1"))
	if _, err := s.Extend(s.ctx, "A1", time.Hour); codeOf(err) != "order_paid" {
		t.Errorf("a paid order: got %v", err)
	}
}

func TestExtendingByNeverBringsTheCancellationNearer(t *testing.T) {
	s := newShop(t)
	s.place("A1", 0)
	moved := check.Must(jobs.Move(s.ctx, s.Pool, "order:A1:cancel-unpaid", jobs.After(48*time.Hour)))
	extended := check.Must(s.Extend(s.ctx, "A1", time.Minute))
	if want := moved.RunAt.Add(time.Minute); !extended.PayBy.Equal(want) || !s.task(moved.Key).RunAt.Equal(want) {
		t.Errorf("pay_by is %s and the task is at %s, want %s", extended.PayBy, s.task(moved.Key).RunAt, want)
	}
	sooner := moved.RunAt.Add(-time.Hour)
	check.Must(s.ExtendUntil(s.ctx, "A1", sooner))
	if got := s.task(moved.Key).RunAt; !got.Equal(sooner) {
		t.Errorf("until %s has put the task at %s", sooner, got)
	}
}

const rounds = 25

// payAtDeadline places an order and pays for it. The first round's payment is sure to come before the cancellation,
// and the last round's after it. The others race with it, each one round trip later, so they do on a machine of any speed.
func (s shop) payAtDeadline(items []orders.Item, round int) (id string, err error) {
	checkout := orders.Checkout{Items: items, PayWithin: time.Microsecond}
	if round == 0 {
		checkout.PayWithin = time.Hour
	}
	order, _, err := s.Place(s.ctx, checkout)
	if err != nil {
		return "", err
	}
	settled := func() bool {
		now, getErr := s.Get(s.ctx, order.ID)
		err = getErr
		return err != nil || now.State != orders.Unpaid
	}
	for range round - 1 {
		if settled() {
			break
		}
	}
	if round == rounds-1 && !check.Poll(check.Timeout, settled) {
		err = errors.New("an unpaid order was never cancelled")
	}
	if err == nil {
		_, err = s.Pay(s.ctx, order.ID)
	}
	return order.ID, err
}

func TestOrdersPaidAtTheirDeadlineEndPaidOrCancelledNeverBoth(t *testing.T) {
	s := newShop(t)
	for range 2 {
		stop := check.Must(s.runner().Start(s.ctx))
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
			for round := range rounds {
				id, err := s.payAtDeadline(items, round)
				if err != nil && codeOf(err) != "order_cancelled" {
					t.Error(err)
				}
				mu.Lock()
				paid[id] = err == nil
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
	if sold == 0 || int(sold) == len(paid) {
		t.Error("payment or cancellation never won")
	}
	s.wantSold("tea", sold)
	s.wantSold("cup", sold)
	check.Equal(t, "attempts that deadlocked", s.count(`SELECT count(*) FROM duetime.attempt WHERE error LIKE '%deadlock%'`), 0)
}
