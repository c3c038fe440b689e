package web

import (
	"cmp"

	"github.com/duetime/duetime/app/orders"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

type searchResults struct {
	Query             string
	Order             *orders.Order
	Task              []jobs.Info // the one with that very key
	Grouped, Prefixed []jobs.Info
	Schedules         []schedule.Info
}

// search looks for the text as an order's id, a key, a group and a prefix. A lone order or task is opened at once.
func (s *site) search(v *visit) (view, error) {
	ctx, few, found := v.Context(), jobs.Page{Limit: 10, Descending: true}, searchResults{Query: v.field("q")}
	if found.Query == "" {
		return redirect("/tasks"), nil
	}
	var errs [5]error
	if s.Shop != nil && v.may(readingCluster) {
		var order orders.Order
		if order, errs[0] = s.Shop.Get(ctx, found.Query); errs[0] == nil {
			found.Order = &order
		}
	}
	var task jobs.Info
	if task, errs[1] = jobs.Get(ctx, s.Pool, found.Query); errs[1] == nil {
		found.Task = []jobs.Info{task}
	}
	found.Grouped, _, errs[2] = jobs.List(ctx, s.Pool, jobs.Filter{Group: found.Query}, few)
	found.Prefixed, _, errs[3] = jobs.List(ctx, s.Pool, jobs.Filter{KeyPrefix: found.Query}, few)
	found.Schedules, _, errs[4] = schedule.List(ctx, s.Pool, found.Query, jobs.Page{Limit: few.Limit})
	for i, err := range errs {
		if refused(err) {
			errs[i] = nil // The text names nothing of that sort that this caller may see.
		}
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return view{}, err
	}
	switch others := len(found.Grouped) + len(found.Prefixed) + len(found.Schedules); {
	case found.Order != nil && others == 0:
		return redirect("/order", "id", found.Order.ID), nil
	case found.Order == nil && found.Task != nil && others == 1:
		return redirect("/task", "key", task.Key), nil
	}
	return view{template: "search", Title: v.t("Search"), Data: found}, nil
}
