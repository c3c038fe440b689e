package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/duetime/duetime/app/orders"
	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

// bulkTimeout is the API's limit for a change by filter.
const bulkTimeout = 2 * time.Minute

func (s *site) listRoutes() {
	s.page("GET /search", reading, s.search)
	s.page("GET /tasks", reading, s.listTasks)
	s.mux.Handle("POST /tasks", s.guard(writing, func(v *visit) {
		ctx, cancel := context.WithTimeout(v.Context(), bulkTimeout)
		defer cancel()
		_ = http.NewResponseController(v.w).SetWriteDeadline(time.Now().Add(bulkTimeout + databaseTimeout)) // Not every writer has one.
		v.Request = v.WithContext(ctx)
		s.answer(v, orAgain(s.changeTasks, s.listTasks))
	}))
}

func filterOf(v *visit) request.Filter {
	return request.Filter{
		State: jobs.State(v.param("state")), Executor: v.field("executor"), Queue: v.field("queue"),
		Group: v.field("group"), KeyPrefix: v.field("key_prefix"), Timezone: v.zoneName(),
		DueAfter: request.Instant(v.field("due_after")), DueBefore: request.Instant(v.field("due_before")),
	}
}

type taskList struct {
	Filter    request.Filter
	Filtered  bool
	Tasks     []jobs.Info
	Next      string
	Executors []string
	Changed   string // how many tasks the last change by filter touched
}

func (s *site) listTasks(v *visit) (view, error) {
	list := taskList{Filter: filterOf(v)}
	list.Filtered = list.Filter != request.Filter{Timezone: list.Filter.Timezone}
	if n, err := strconv.ParseUint(v.param("changed"), 10, 64); err == nil {
		list.Changed = number(n)
	}
	page := view{template: "tasks", Section: "tasks", Title: v.t("Tasks"), Data: &list, Refresh: 3 * time.Second}
	filter, err := list.Filter.Parse(s.Rules)
	if err == nil {
		// What is to come reads best from the soonest, and what is past from the latest.
		part := jobs.Page{Limit: pageSize, Cursor: v.param("cursor"), Descending: filter.State != jobs.Pending}
		if sort := v.param("sort"); sort != "" {
			part.Descending = sort == "latest"
		}
		list.Tasks, list.Next, err = jobs.List(v.Context(), s.Pool, filter, part)
	}
	if errors.Is(err, jobs.ErrInvalid) {
		page.Problem, page.Refresh = err, 0
	} else if err != nil {
		return view{}, err
	}
	list.Executors, err = jobs.Executors(v.Context(), s.Pool)
	return page, err
}

type confirmation struct {
	request.Bulk
	Count int
}

// changeTasks counts the filter's tasks, and changes them only once that is confirmed.
func (s *site) changeTasks(v *visit) (view, error) {
	asked := request.Bulk{Filter: new(filterOf(v)), Action: jobs.Action(v.field("do")), DryRun: v.field("confirmed") == ""}
	if asked.Action == jobs.ActionShift {
		asked.Shift = request.Duration(v.field("shift"))
	}
	bulk, err := asked.Parse(s.Rules)
	if err != nil {
		return view{}, err
	}
	count, err := bulk.Apply(v.Context(), s.Pool)
	if asked.DryRun {
		return view{template: "confirm", Section: "tasks", Title: v.t("Confirm"), Data: confirmation{asked, count}}, err
	}
	query := v.URL.Query()
	query.Del("cursor")
	query.Set("changed", strconv.Itoa(count))
	return view{goTo: "/tasks?" + query.Encode()}, err
}

type findings struct {
	Query             string
	Order             *orders.Order
	Task              []jobs.Info // the one with that very key
	Grouped, Prefixed []jobs.Info
	Schedules         []schedule.Info
}

// search looks for the text as an order's id, a key, a group and a prefix. A lone order or task is opened at once.
func (s *site) search(v *visit) (view, error) {
	ctx, few, found := v.Context(), jobs.Page{Limit: 10, Descending: true}, findings{Query: v.field("q")}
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
		if _, refused := errors.AsType[*jobs.Error](err); refused {
			errs[i] = nil // The text names nothing of that kind that this caller may see.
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
