package handlers

import (
	"context"
	"net/http"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

func (a *api) scheduleRoutes() {
	route(a, operation{route: "PUT /v1/schedules/{name}", id: "putSchedule", summary: "Declare a schedule; the same again changes nothing", scope: tokens.Write,
		statuses: []int{http.StatusCreated, http.StatusOK}}, a.putSchedule)
	route(a, operation{route: "GET /v1/schedules", id: "listSchedules", summary: "List schedules in order of name", scope: tokens.Read}, a.listSchedules)
	route(a, operation{route: "GET /v1/schedules/{name}", id: "getSchedule", summary: "Read a schedule", scope: tokens.Read}, a.onSchedule(schedule.Get))
	route(a, operation{route: "DELETE /v1/schedules/{name}", id: "deleteSchedule", summary: "Delete a schedule, and cancel its pending tasks", scope: tokens.Write}, a.deleteSchedule)
	route(a, operation{route: "POST /v1/schedules/{name}/pause", id: "pauseSchedule", summary: "Stop a schedule from firing", scope: tokens.Write}, a.onSchedule(schedule.Pause))
	route(a, operation{route: "POST /v1/schedules/{name}/resume", id: "resumeSchedule", summary: "Let a paused schedule go on", scope: tokens.Write}, a.onSchedule(schedule.Resume))
	route(a, operation{route: "POST /v1/schedules/{name}/run", id: "runSchedule", summary: "Fire a schedule once more, now", scope: tokens.Write}, a.runSchedule)
	route(a, operation{route: "GET /v1/schedules/{name}/firings", id: "listFirings", summary: "List a schedule's firings, the skipped ones too", scope: tokens.Read}, a.listFirings)
	route(a, operation{route: "GET /v1/cron", id: "previewCron", summary: "List the next times of a cron expression", scope: tokens.Read}, a.previewCron)
}

// recurrence is a schedule as the API shows it.
type recurrence struct {
	Name         string              `json:"name"`
	Description  string              `json:"description,omitempty"`
	Cron         string              `json:"cron,omitempty"`
	Dialect      schedule.Dialect    `json:"dialect,omitempty" enum:"unix,spring,quartz"`
	Timezone     string              `json:"timezone,omitempty"`
	Every        request.Duration    `json:"every,omitempty"`
	AfterEach    request.Duration    `json:"after_each,omitempty"`
	Manual       bool                `json:"manual,omitempty"`
	StartAt      *instant            `json:"start_at,omitempty"`
	InitialDelay request.Duration    `json:"initial_delay,omitempty"`
	EndAt        *instant            `json:"end_at,omitempty"`
	Calendar     string              `json:"calendar,omitempty"`
	WhenClosed   schedule.WhenClosed `json:"when_closed,omitempty" enum:"skip,next"`
	Misfire      schedule.Misfire    `json:"misfire" enum:"once,skip,all"`
	Overlap      schedule.Overlap    `json:"overlap" enum:"skip,queue,replace,allow"`
	Shards       request.Shards      `json:"shards,omitempty"`
	Children     []string            `json:"children,omitempty"`
	AlertEmail   string              `json:"alert_email,omitempty"`

	Task   *request.Template `json:"task,omitempty" doc:"With header values and any password hidden."`
	Then   *request.FollowUp `json:"then,omitempty"`
	Sealed bool              `json:"sealed,omitempty" doc:"Its tasks are left out: this node lacks the encryption key."`
	Group  string            `json:"group" doc:"That of the tasks that it makes."`

	Paused    bool      `json:"paused"`
	Running   bool      `json:"running" doc:"A task of its last firing is unfinished."`
	Ended     bool      `json:"ended" doc:"It will not fire again."`
	NextAt    *instant  `json:"next_at" doc:"Null while it is paused, once it has ended, and while after_each waits for a run to end."`
	NextTimes []instant `json:"next_times" nullable:"false" doc:"Up to five, from next_at on."`
	LastAt    *instant  `json:"last_at"`
	Error     *string   `json:"error" doc:"Why it cannot fire at present."`

	Health    schedule.Health `json:"health" enum:"ok,skipping,failing,stuck" doc:"skipping: it has skipped a firing since its last, not on purpose. failing: see last_error. stuck: see error."`
	LastError *string         `json:"last_error" doc:"Why its newest firing with an outcome has failed or is retrying."`
	Skipped   int64           `json:"skipped" doc:"How many firings it has ever skipped or missed."`

	CreatedAt  instant  `json:"created_at"`
	CreatedBy  *string  `json:"created_by"`
	ModifiedAt *instant `json:"modified_at"`
	ModifiedBy *string  `json:"modified_by"`
}

// shownTimes is how many instants a reply lists unless it is asked for more.
const shownTimes = 5

func recurrenceOf(s schedule.Info) recurrence {
	shown := recurrence{
		Name: s.Name, Description: s.Description, Manual: s.Manual, Children: s.Children, AlertEmail: s.AlertEmail,
		Cron: s.Cron, Dialect: s.Dialect, Timezone: s.Timezone,
		Every: request.DurationOf(s.Every), AfterEach: request.DurationOf(s.AfterEach),
		StartAt: instantOrNull(s.StartAt), InitialDelay: request.DurationOf(s.InitialDelay), EndAt: instantOrNull(s.EndAt),
		Calendar: s.Calendar, WhenClosed: s.WhenClosed,
		Misfire: s.Misfire, Overlap: s.Overlap, Shards: request.ShardsOf(s.Shards), Sealed: s.Sealed, Group: schedule.Runs(s.Name).Group,
		Paused: s.Paused, Running: s.Running, Ended: s.Ended, Error: orNull(s.Error),
		Health: s.Health, LastError: orNull(s.LastError), Skipped: s.Skipped,
		NextAt: instantOrNull(s.NextAt), NextTimes: listOf(s.Upcoming(shownTimes), instantOf).Items, LastAt: instantOrNull(s.LastAt),
		CreatedAt: instantOf(s.CreatedAt), CreatedBy: orNull(s.CreatedBy), ModifiedAt: instantOrNull(s.ModifiedAt), ModifiedBy: orNull(s.ModifiedBy),
	}
	if !s.Sealed {
		shown.Task = new(request.TemplateOf(s.Task))
	}
	if s.Then != nil {
		shown.Then = &request.FollowUp{Template: request.TemplateOf(*s.Then), When: s.Then.When}
	}
	return shown
}

func (a *api) putSchedule(ctx context.Context, in *named[request.Schedule]) (*reply[recurrence], error) {
	spec, err := in.JSON.Spec(ctx, a.Rules, in.Name)
	if err != nil {
		return nil, err
	}
	info, created, err := schedule.Put(ctx, a.Pool, spec)
	return createdOr(created, recurrenceOf(info)), err
}

// onSchedule is the handler that calls do with the path's name.
func (a *api) onSchedule(do func(context.Context, jobs.DB, string) (schedule.Info, error)) func(context.Context, *pathName) (*reply[recurrence], error) {
	return func(ctx context.Context, in *pathName) (*reply[recurrence], error) {
		info, err := do(ctx, a.Pool, in.Name)
		return ok(recurrenceOf(info)), err
	}
}

func (a *api) deleteSchedule(ctx context.Context, in *pathName) (*reply[recurrence], error) {
	info, err := schedule.Delete(ctx, a.Pool, in.Name)
	return ok(recurrenceOf(info)), err
}

func (a *api) runSchedule(ctx context.Context, in *named[request.Firing]) (*reply[list[task]], error) {
	tasks, err := in.JSON.Run(ctx, a.Pool, a.Rules, in.Name)
	return ok(listOf(tasks, scheduledOf)), err
}

type scheduleQuery struct {
	NamePrefix string `query:"name_prefix"`
	Limit      int    `query:"limit" minimum:"1" maximum:"500" doc:"100 by default."`
	Cursor     string `query:"cursor" doc:"The next_cursor of the page before."`
}

type schedulePage struct {
	Items      []recurrence `json:"items" nullable:"false"`
	NextCursor *string      `json:"next_cursor" doc:"Null on the last page."`
}

func (a *api) listSchedules(ctx context.Context, in *scheduleQuery) (*reply[schedulePage], error) {
	found, next, err := schedule.List(ctx, a.Pool, in.NamePrefix, jobs.Page{Limit: in.Limit, Cursor: in.Cursor})
	return ok(schedulePage{listOf(found, recurrenceOf).Items, orNull(next)}), err
}
