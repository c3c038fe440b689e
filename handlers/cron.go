package handlers

import (
	"cmp"
	"context"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/server/resource"
	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

type cronQuery struct {
	Cron       string              `query:"cron" required:"true"`
	Timezone   string              `query:"timezone" doc:"By default the zone that cron names with CRON_TZ=, or the server's DUETIME_TIMEZONE, or else UTC."`
	Dialect    schedule.Dialect    `query:"dialect" enum:"unix,spring,quartz"`
	Calendar   string              `query:"calendar" doc:"With this and when_closed, as for a schedule."`
	WhenClosed schedule.WhenClosed `query:"when_closed" enum:"skip,next"`
	After      request.Instant     `query:"after" doc:"Exclusive; now by default."`
	Count      int                 `query:"count" minimum:"1" maximum:"500" doc:"5 by default."`
}

type cronTimes struct {
	Times    []rest.Instant `json:"times" nullable:"false"`
	Timezone string         `json:"timezone" doc:"The zone in which the expression was read."`
}

func (a *api) previewCron(ctx context.Context, in *cronQuery) (*rest.Reply[cronTimes], error) {
	zone, zoneErr := a.Rules.ZoneOf(in.Timezone)
	if named := schedule.CronZone(in.Cron); named != "" && in.Timezone == "" {
		zone, _ = a.Rules.ZoneOf(named) // Preview refuses an unknown one, as a fault in cron.
	}
	after, err := in.After.Parse("after", zone)
	if err = cmp.Or(zoneErr, err); err == nil && after.IsZero() {
		after, err = jobs.Now(ctx, a.Pool)
	}
	if err != nil {
		return nil, err
	}
	spec := schedule.Spec{Cron: in.Cron, Dialect: in.Dialect, Timezone: cmp.Or(zone, time.UTC).String(), Calendar: in.Calendar, WhenClosed: in.WhenClosed}
	times, err := schedule.Preview(ctx, a.Pool, spec, after.Add(time.Millisecond), cmp.Or(in.Count, resource.ShownTimes))
	return rest.OK(cronTimes{rest.ListOf(times, rest.InstantOf).Items, spec.Timezone}), err
}
