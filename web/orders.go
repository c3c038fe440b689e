package web

import (
	"cmp"
	"time"

	"github.com/duetime/duetime/app/orders"
	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

func (s *site) orderRoutes() {
	if s.Shop == nil {
		return
	}
	s.form("/orders", readingCluster, s.listOrders, writingCluster, s.placeOrder)
	s.form("/order", readingCluster, s.showOrder, writingCluster, s.changeOrder)
}

type orderList struct {
	Orders   []orders.Order
	Next     string
	Products []orders.Product
}

func (s *site) listOrders(v *visit) (view, error) {
	found, next, listErr := s.Shop.List(v.Context(), orders.Query{State: orders.State(v.param("state")), Limit: pageSize, Cursor: v.param("cursor")})
	products, err := s.Shop.Products(v.Context())
	return view{template: "orders", Section: "orders", Title: v.t("Orders"), Data: orderList{found, next, products}, Refresh: 2 * time.Second}, cmp.Or(listErr, err)
}

// placeOrder orders one of a product. In a shop that has none, it first makes a sample.
func (s *site) placeOrder(v *visit) (view, error) {
	ctx, sku := v.Context(), v.FormValue("sku")
	payWithin, err := request.Duration(v.field("pay_within")).Positive("pay_within")
	if err != nil {
		return view{}, err
	}
	if sku == "" {
		products, err := s.Shop.Products(ctx)
		if err == nil && len(products) == 0 {
			products = append(products, orders.Product{SKU: "sample-mug", Stock: 1000, PriceCents: 1250})
			err = s.Shop.PutProduct(ctx, products[0])
		}
		if err != nil {
			return view{}, err
		}
		sku = products[0].SKU
	}
	order, _, err := s.Shop.Place(ctx, orders.Checkout{Items: []orders.Item{{SKU: sku, Quantity: 1}}, PayWithin: payWithin})
	return redirect("/order", "id", order.ID), err
}

type orderPage struct {
	orders.Order
	Tasks []jobs.Info
}

func (s *site) showOrder(v *visit) (view, error) {
	order, err := s.Shop.Get(v.Context(), v.param("id"))
	if err != nil {
		return view{}, err
	}
	order.NotifyURL = webhook.Request{URL: order.NotifyURL}.Redacted().URL
	tasks, _, err := jobs.List(v.Context(), s.Pool, jobs.Filter{Group: order.Group()}, jobs.Page{Limit: pageSize})
	return view{template: "order", Section: "orders", Title: v.t("Order %s", order.ID), Data: orderPage{order, tasks}, Refresh: time.Second}, err
}

func (s *site) changeOrder(v *visit) (view, error) {
	ctx, id := v.Context(), v.param("id")
	var length time.Duration
	var err error
	switch v.field("do") {
	case "pay":
		_, err = s.Shop.Pay(ctx, id)
	case "ship":
		_, err = s.Shop.Ship(ctx, id)
	case "deliver":
		if length, err = request.Duration(v.field("confirm_after")).Positive("confirm_after"); err == nil {
			_, err = s.Shop.Deliver(ctx, id, length)
		}
	case "extend":
		if length, err = request.Duration(v.field("by")).Positive("by"); err == nil {
			_, err = s.Shop.Extend(ctx, id, length)
		}
	case "confirm":
		_, err = s.Shop.Confirm(ctx, id)
	case "cancel":
		_, err = s.Shop.Cancel(ctx, id)
	default:
		err = v.unknownAction()
	}
	return redirect("/order", "id", id), err
}
