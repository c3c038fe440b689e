package web

import (
	"errors"
	"strconv"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs"
)

// bulkTimeout is the API's limit for a change by filter.
const bulkTimeout = 2 * time.Minute

func (s *site) listRoutes() {
	s.page("GET /search", reading, s.search)
	s.page("GET /tasks", reading, s.listTasks)
	s.slowPage("POST /tasks", writing, bulkTimeout, orAgain(s.changeTasks, s.listTasks))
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
