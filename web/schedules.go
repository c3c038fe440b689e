package web

import (
	"cmp"
	"encoding/json"
	"net/url"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/server/resource"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

const firingsShown = 6

func (s *site) scheduleRoutes() {
	s.page("GET /schedules", reading, s.listSchedules)
	s.form("/schedule", reading, s.showSchedule, writing, s.changeSchedule)
	s.form("/schedules/edit", writing, s.showEditor, writing, s.saveSchedule)
	s.page("GET /schedules/preview", reading, s.showPreview)
}

type scheduleList struct {
	Schedules []schedule.Info
	Pager     pager
}

func (s *site) listSchedules(v *visit) (view, error) {
	found, next, listErr := schedule.List(v.Context(), s.Pool, v.field("name_prefix"), v.listPage())
	total, err := schedule.Count(v.Context(), s.Pool, v.field("name_prefix"))
	list := scheduleList{found, pager{Next: next, Total: number(total)}}
	return view{template: "schedules", Section: "schedules", Title: v.t("Schedules"), Data: list, Refresh: 3 * time.Second}, cmp.Or(listErr, err)
}

type schedulePage struct {
	schedule.Info
	Work     work
	FollowUp *work
	Upcoming []time.Time
	Runs     jobs.Filter
	Firings  []schedule.Firing
	Pager    pager
}

func followUpOf(info schedule.Info) *work {
	if info.Then == nil {
		return nil
	}
	return &work{Template: request.TemplateOf(*info.Then)}
}

// scheduleFacts change with any edit, pause or resume, and if the name passes to a new schedule.
func scheduleFacts(info schedule.Info) url.Values {
	return url.Values{"Created": {factTime(info.CreatedAt)}, "Changed": {factTime(info.ModifiedAt)}, "Changed by": {info.ModifiedBy}}
}

func (s *site) showSchedule(v *visit) (view, error) {
	info, err := schedule.Get(v.Context(), s.Pool, v.param("name"))
	if err != nil {
		return view{}, err
	}
	p := schedulePage{
		Info: info, Work: work{request.TemplateOf(info.Task), info.Sealed}, FollowUp: followUpOf(info),
		Upcoming: info.Upcoming(firingsShown), Runs: schedule.Runs(info.Name),
	}
	p.Firings, p.Pager.Next, err = schedule.Firings(v.Context(), s.Pool, info.Name, jobs.Page{Limit: 20, Cursor: v.param("cursor")})
	return view{template: "schedule", Section: "schedules", Title: info.Name, Data: p, Facts: scheduleFacts(info), Refresh: 2 * time.Second}, err
}

func (s *site) changeSchedule(v *visit) (view, error) {
	ctx, name := v.Context(), v.param("name")
	info, err := schedule.Get(ctx, s.Pool, name)
	if err = cmp.Or(err, v.unchanged(scheduleFacts(info))); err != nil {
		return view{}, err
	}
	switch v.field("do") {
	case "run":
		_, err = request.Firing{Payload: json.RawMessage(v.field("payload"))}.Run(ctx, s.Pool, s.Rules, name)
	case "delete":
		_, err = schedule.Delete(ctx, s.Pool, name)
		return redirect("/schedules"), err
	default:
		err = runAction(v, s.Pool, resource.Schedules().Actions, name)
	}
	return redirect("/schedule", "name", name), err
}
