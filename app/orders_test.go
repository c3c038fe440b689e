package app_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
)

const twoTeas = `"items": [{"sku": "tea", "quantity": 2}]`

func TestAnOrderGoesFromCheckoutToAutoConfirm(t *testing.T) {
	s, shop := start(t, app.Config{PayWithin: time.Hour}), receive(t, nil)
	s.call("PUT /v1/products/tea", `{"stock": 3, "price_cents": 450}`).is(200, "stock", "3")

	notifyURL := strings.Replace(shop.URL, "://", "://shop:hunter2@", 1)
	placed := s.call("POST /v1/orders", `{"id": "订单/1", `+twoTeas+`, "notify_url": %q}`, notifyURL).
		is(201, "state", "unpaid", "total_cents", "900", "events.0.by", "admin").says("shop:REDACTED@")
	check.Equal(t, "time to pay", placed.time("pay_by").Sub(placed.time("events.0.at")), time.Hour)
	s.call("POST /v1/orders", `{"id": "订单/1", `+twoTeas+`}`).is(200, "pay_by", placed.at("pay_by"))
	s.call("POST /v1/orders", `{"id": "short", `+twoTeas+`}`).is(409, "code", "out_of_stock")
	s.get("/v1/orders/short").is(404)
	s.get("/v1/tasks/order:short:cancel-unpaid").is(404)

	const order, id = "POST /v1/orders/%E8%AE%A2%E5%8D%95%2F1/", "%E8%AE%A2%E5%8D%95%2F1"
	extended := s.call(order+"extend", `{"by": "1d"}`).is(200)
	check.Equal(t, "extension", extended.time("pay_by").Sub(placed.time("pay_by")), 24*time.Hour)
	s.get("/v1/tasks/order:"+id+":cancel-unpaid").is(200, "run_at", extended.at("pay_by"), "group", "order:订单/1")
	s.call(order+"extend", `{"by": "1d", "until": "2030-01-01T00:00:00Z"}`).is(422, "field", "by")
	s.call(order+"ship", "").is(409, "code", "order_unpaid")

	s.call(order+"pay", "").is(200, "state", "paid")
	s.call(order+"ship", "").is(200, "state", "shipped")
	delivered := s.call(order+"deliver", "").is(200, "state", "delivered")
	check.Equal(t, "time to confirm", delivered.time("confirm_by").Sub(delivered.time("events.3.at")), 7*24*time.Hour)
	s.call(order+"extend", `{"until": %d}`, time.Now().UnixMilli()).is(200)
	s.await("order:订单/1:auto-confirm", "state", "succeeded")
	s.get("/v1/orders?state=completed").is(200, "items.#", "1", "items.0.events.4.by", "auto-confirm-receipt")
	s.get("/v1/products/tea").is(200, "stock", "1")

	for sequence := 1; sequence <= 5; sequence++ {
		s.await(fmt.Sprint("order:订单/1:notify:", sequence), "state", "succeeded")
	}
}

func TestFiveHundredOrdersPaidAtOneDeadlineAllGetAnAnswer(t *testing.T) {
	s := start(t, app.Config{})
	s.call("PUT /v1/products/tea", `{"stock": 1000, "price_cents": 450}`).is(200)
	s.call("POST /v1/queues/cancel-unpaid-order/pause", "").is(200)
	for id := range 500 {
		s.call("POST /v1/orders", `{"id": "%d", `+twoTeas+`, "pay_within": "1ms"}`, id).is(201)
	}

	var (
		buyers sync.WaitGroup
		paid   atomic.Int64
	)
	for id := range 500 {
		if id == 50 {
			s.call("POST /v1/queues/cancel-unpaid-order/resume", "").is(200)
		}
		buyers.Go(func() {
			reply := s.call(fmt.Sprintf("POST /v1/orders/%d/pay", id), "")
			if reply.at("state") == "paid" {
				paid.Add(1)
			} else if reply.at("code") != "order_cancelled" {
				t.Errorf("order %d: %s", id, reply.at("detail"))
			}
		})
	}
	buyers.Wait()

	s.get("/v1/orders?limit=500&state=paid").is(200, "items.#", fmt.Sprint(paid.Load()))
	s.get("/v1/orders?limit=500&state=cancelled").is(200, "items.#", fmt.Sprint(500-paid.Load()))
	s.get("/v1/products/tea").is(200, "stock", fmt.Sprint(1000-2*paid.Load()))
}

func TestWithoutOrdersTheirRoutesAndExecutorsAreGone(t *testing.T) {
	s := start(t, app.Config{NoOrders: true})
	s.get("/v1/orders").is(404, "code", "route_not_found")
	s.call("POST /v1/tasks", `{"executor": "cancel-unpaid-order"}`).is(422, "code", "unknown_executor")
}
