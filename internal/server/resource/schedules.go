package resource

import (
	"context"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/internal/server/apply"
	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

// Schedules are recurring work.
func Schedules() Descriptor[schedule.Info, request.Schedule, recurrence] {
	return Descriptor[schedule.Info, request.Schedule, recurrence]{
		Info: Info{
			Name: "schedule", Plural: "schedules", Read: reader, Write: tokens.Need{Scope: tokens.Write},
			Columns: []string{"name", "cron", "every", "after_each", "paused", "next_at", "last_at", "health", "error"},
		},
		Get: schedule.Get, Put: putSchedule, Amend: amendSchedule, View: recurrenceOf,
		Page: func(ctx context.Context, db jobs.DB, page jobs.Page) ([]schedule.Info, string, error) {
			return schedule.List(ctx, db, "", page)
		},
		Delete: schedule.Delete,
		Actions: []Action[schedule.Info]{
			{"pause", rest.Operation{ID: "pauseSchedule", Summary: "Stop a schedule from firing"}, schedule.Pause},
			{"resume", rest.Operation{ID: "resumeSchedule", Summary: "Let a paused schedule go on"}, schedule.Resume},
		},

		GetRoute:    rest.Operation{ID: "getSchedule", Summary: "Read a schedule"},
		PutRoute:    rest.Operation{ID: "putSchedule", Summary: "Declare a schedule; the same again changes nothing"},
		DeleteRoute: rest.Operation{ID: "deleteSchedule", Summary: "Delete a schedule, and cancel its pending tasks"},
		OtherRoutes: func(r rest.Router, s Store) {
			rest.Route(r, s.listSchedules, rest.Operation{Route: "GET /v1/schedules", ID: "listSchedules", Need: reader,
				Summary: "List schedules in order of name"})
		},

		Section: func(d *Document) *apply.Bodies[request.Schedule] { return &d.Schedules },
		NameOf:  func(s schedule.Info) string { return s.Name },
		BodyOf:  func(s schedule.Info) request.Schedule { return request.ScheduleOf(s.Spec) },
		Apply: apply.Options[schedule.Info, request.Schedule]{
			Normalize: normalizeSchedule, ChangedSecrets: changedScheduleSecrets, Uses: usedBySchedule, Keep: declaredByPrograms,
			Sealed: func(s schedule.Info) bool { return s.Sealed },
		},
	}
}

func putSchedule(ctx context.Context, s Store, name string, body request.Schedule) (schedule.Info, bool, error) {
	return amendSchedule(ctx, s, name, body, schedule.Info{})
}

func amendSchedule(ctx context.Context, s Store, name string, body request.Schedule, old schedule.Info) (schedule.Info, bool, error) {
	spec, err := body.Amend(ctx, s.Rules, name, old.Spec)
	if err != nil {
		return schedule.Info{}, false, err
	}
	return schedule.Put(ctx, s.DB, spec)
}

type scheduleQuery struct {
	NamePrefix string `query:"name_prefix"`
	rest.PageQuery
}

func (s Store) listSchedules(ctx context.Context, in *scheduleQuery) (*rest.Reply[rest.Page[recurrence]], error) {
	found, next, err := schedule.List(ctx, s.DB, in.NamePrefix, in.Page())
	return rest.OK(rest.PageOf(found, recurrenceOf, next)), err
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
	StartAt      *rest.Instant       `json:"start_at,omitempty"`
	InitialDelay request.Duration    `json:"initial_delay,omitempty"`
	EndAt        *rest.Instant       `json:"end_at,omitempty"`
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

	Paused    bool           `json:"paused"`
	Running   bool           `json:"running" doc:"A task of its last firing is unfinished."`
	Ended     bool           `json:"ended" doc:"It will not fire again."`
	NextAt    *rest.Instant  `json:"next_at" doc:"Null while it is paused, once it has ended, and while after_each waits for a run to end."`
	NextTimes []rest.Instant `json:"next_times" nullable:"false" doc:"Up to five, from next_at on."`
	LastAt    *rest.Instant  `json:"last_at"`
	Error     *string        `json:"error" doc:"Why it cannot fire at present."`

	Health    schedule.Health `json:"health" enum:"ok,skipping,failing,stuck" doc:"skipping: it has skipped a firing since its last, not on purpose. failing: see last_error. stuck: see error."`
	LastError *string         `json:"last_error" doc:"Why its newest firing with an outcome has failed or is retrying."`
	Skipped   int64           `json:"skipped" doc:"How many firings it has ever skipped or missed."`

	CreatedAt  rest.Instant  `json:"created_at"`
	CreatedBy  *string       `json:"created_by"`
	ModifiedAt *rest.Instant `json:"modified_at"`
	ModifiedBy *string       `json:"modified_by"`
}

// ShownTimes is how many instants a reply lists unless it is asked for more.
const ShownTimes = 5

func recurrenceOf(s schedule.Info) recurrence {
	body := request.ScheduleOf(s.Spec)
	shown := recurrence{
		Name: s.Name, Description: s.Description, Manual: s.Manual, Children: s.Children, AlertEmail: s.AlertEmail,
		Cron: s.Cron, Dialect: s.Dialect, Timezone: s.Timezone,
		Every: body.Every, AfterEach: body.AfterEach,
		StartAt: rest.InstantOrNull(s.StartAt), InitialDelay: body.InitialDelay, EndAt: rest.InstantOrNull(s.EndAt),
		Calendar: s.Calendar, WhenClosed: s.WhenClosed,
		Misfire: s.Misfire, Overlap: s.Overlap, Shards: body.Shards, Then: body.Then, Sealed: s.Sealed, Group: schedule.Runs(s.Name).Group,
		Paused: s.Paused, Running: s.Running, Ended: s.Ended, Error: rest.OrNull(s.Error),
		Health: s.Health, LastError: rest.OrNull(s.LastError), Skipped: s.Skipped,
		NextAt: rest.InstantOrNull(s.NextAt), NextTimes: rest.ListOf(s.Upcoming(ShownTimes), rest.InstantOf).Items,
		LastAt:    rest.InstantOrNull(s.LastAt),
		CreatedAt: rest.InstantOf(s.CreatedAt), CreatedBy: rest.OrNull(s.CreatedBy),
		ModifiedAt: rest.InstantOrNull(s.ModifiedAt), ModifiedBy: rest.OrNull(s.ModifiedBy),
	}
	if !s.Sealed {
		shown.Task = body.Task
	}
	return shown
}
