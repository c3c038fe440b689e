package handlers

import (
	"cmp"
	"context"

	"github.com/duetime/duetime/app/orders"
	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

type product struct {
	SKU        string `json:"sku"`
	Stock      int64  `json:"stock" doc:"What is left after reservations."`
	PriceCents int64  `json:"price_cents"`
}

type productRequest struct {
	Stock      *int64 `json:"stock" nullable:"false"`
	PriceCents *int64 `json:"price_cents" nullable:"false"`
}

type productSKU struct {
	SKU string `path:"sku"`
}

type productPut struct {
	SKU string `path:"sku"`
	rest.JSONBody[productRequest]
}

func (a *api) putProduct(ctx context.Context, in *productPut) (*rest.Reply[product], error) {
	switch {
	case in.JSON.Stock == nil:
		return nil, jobs.Invalid("stock", "is missing")
	case in.JSON.PriceCents == nil:
		return nil, jobs.Invalid("price_cents", "is missing")
	}
	p := orders.Product{SKU: in.SKU, Stock: *in.JSON.Stock, PriceCents: *in.JSON.PriceCents}
	return rest.OK(product(p)), a.Shop.PutProduct(ctx, p)
}

func (a *api) getProduct(ctx context.Context, in *productSKU) (*rest.Reply[product], error) {
	p, err := a.Shop.Product(ctx, in.SKU)
	return rest.OK(product(p)), err
}

type order struct {
	ID            string        `json:"id"`
	State         orders.State  `json:"state" enum:"unpaid,paid,shipped,delivered,completed,cancelled"`
	Items         []orders.Item `json:"items" nullable:"false"`
	TotalCents    int64         `json:"total_cents"`
	PayBy         rest.Instant  `json:"pay_by"`
	ConfirmBy     *rest.Instant `json:"confirm_by"`
	NotifyURL     string        `json:"notify_url,omitempty"`
	NotifyInOrder bool          `json:"notify_in_order,omitempty"`
	Events        []orderEvent  `json:"events" nullable:"false"`
}

type orderEvent struct {
	State orders.State `json:"state"`
	At    rest.Instant `json:"at"`
	By    string       `json:"by" doc:"The token or the executor that took the step."`
}

func orderOf(o orders.Order) order {
	return order{
		ID: o.ID, State: o.State, Items: o.Items, TotalCents: o.TotalCents(), PayBy: rest.InstantOf(o.PayBy),
		ConfirmBy: rest.InstantOrNull(o.ConfirmBy),
		NotifyURL: webhook.Request{URL: o.NotifyURL}.Redacted().URL, NotifyInOrder: o.NotifyInOrder,
		Events: rest.ListOf(o.Events, func(e orders.Event) orderEvent { return orderEvent{e.State, rest.InstantOf(e.At), e.By} }).Items,
	}
}

type orderID struct {
	ID string `path:"id"`
}

type orderChange[T any] struct {
	ID string `path:"id"`
	rest.JSONBody[T]
}

func byID(call func(context.Context, string) (orders.Order, error)) func(context.Context, *orderID) (*rest.Reply[order], error) {
	return func(ctx context.Context, in *orderID) (*rest.Reply[order], error) {
		o, err := call(ctx, in.ID)
		return rest.OK(orderOf(o)), err
	}
}

type orderRequest struct {
	ID            rest.NonEmpty    `json:"id,omitempty" doc:"Generated when absent. The same id again answers 200 with that order."`
	Items         []itemRequest    `json:"items" nullable:"false"`
	PayWithin     request.Duration `json:"pay_within,omitempty"`
	NotifyURL     string           `json:"notify_url,omitempty" doc:"Called back at each change of state."`
	NotifyInOrder bool             `json:"notify_in_order,omitempty" doc:"Each of those callbacks waits until the one before it has ended."`
}

type itemRequest struct {
	SKU      string `json:"sku"`
	Quantity int64  `json:"quantity" minimum:"1"`
}

func (a *api) placeOrder(ctx context.Context, in *rest.JSONBody[orderRequest]) (*rest.Reply[order], error) {
	payWithin, err := in.JSON.PayWithin.Positive("pay_within")
	if err != nil {
		return nil, err
	}
	items := rest.ListOf(in.JSON.Items, func(i itemRequest) orders.Item { return orders.Item{SKU: i.SKU, Quantity: i.Quantity} }).Items
	o, created, err := a.Shop.Place(ctx, orders.Checkout{
		ID: string(in.JSON.ID), Items: items, PayWithin: payWithin, NotifyURL: in.JSON.NotifyURL, NotifyInOrder: in.JSON.NotifyInOrder,
	})
	return rest.CreatedOr(created, orderOf(o)), err
}

type orderQuery struct {
	State  orders.State `query:"state" enum:"unpaid,paid,shipped,delivered,completed,cancelled"`
	Limit  int          `query:"limit" minimum:"1" maximum:"500" doc:"100 by default."`
	Cursor string       `query:"cursor"`
}

func (a *api) listOrders(ctx context.Context, in *orderQuery) (*rest.Reply[rest.Page[order]], error) {
	found, next, err := a.Shop.List(ctx, orders.Query(*in))
	return rest.OK(rest.PageOf(found, orderOf, next)), err
}

type deliveryRequest struct {
	ConfirmAfter request.Duration `json:"confirm_after,omitempty"`
}

func (a *api) deliverOrder(ctx context.Context, in *orderChange[deliveryRequest]) (*rest.Reply[order], error) {
	confirmAfter, err := in.JSON.ConfirmAfter.Positive("confirm_after")
	if err != nil {
		return nil, err
	}
	o, err := a.Shop.Deliver(ctx, in.ID, confirmAfter)
	return rest.OK(orderOf(o)), err
}

type extensionRequest struct {
	By       request.Duration `json:"by,omitempty"`
	Until    request.Instant  `json:"until,omitempty" doc:"In place of by; safe to repeat."`
	Timezone string           `json:"timezone,omitempty"`
}

func (a *api) extendOrder(ctx context.Context, in *orderChange[extensionRequest]) (*rest.Reply[order], error) {
	if (in.JSON.By == "") == (in.JSON.Until == "") {
		return nil, jobs.Invalid("by", "give either by or until")
	}
	by, byErr := in.JSON.By.Positive("by")
	zone, zoneErr := a.Rules.ZoneOf(in.JSON.Timezone)
	until, untilErr := in.JSON.Until.Parse("until", zone)
	err := cmp.Or(byErr, zoneErr, untilErr)
	if err != nil {
		return nil, err
	}
	var o orders.Order
	if by != 0 {
		o, err = a.Shop.Extend(ctx, in.ID, by)
	} else {
		o, err = a.Shop.ExtendUntil(ctx, in.ID, until)
	}
	return rest.OK(orderOf(o)), err
}
