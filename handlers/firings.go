package handlers

import (
	"context"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

func (a *api) runSchedule(ctx context.Context, in *rest.Named[request.Firing]) (*rest.Reply[rest.List[task]], error) {
	tasks, err := in.JSON.Run(ctx, a.Pool, a.Rules, in.Name)
	return rest.OK(rest.ListOf(tasks, scheduledOf)), err
}

// firing is one that a schedule has made, or some in a row that it has skipped.
type firing struct {
	At    rest.Instant `json:"at"`
	State jobs.State   `json:"state" enum:"pending,running,succeeded,failed,cancelled,skipped"`
	Cause *string      `json:"cause" doc:"Why it was skipped or cancelled, has failed or is retrying."`

	Key    string          `json:"key,omitempty" doc:"Of the task whose state it has."`
	ID     int64           `json:"id,omitempty"`
	Origin schedule.Origin `json:"origin,omitempty" enum:"manual,child" doc:"Absent for one of the schedule's own instants."`

	Reason schedule.Reason `json:"reason,omitempty" enum:"overlap,misfire,calendar,paused,parent" doc:"Why it was skipped."`
	Count  int64           `json:"count,omitempty" doc:"How many in a row were skipped."`
	LastAt *rest.Instant   `json:"last_at,omitempty" doc:"The last of them."`
}

func firingOf(f schedule.Firing) firing {
	return firing{
		At: rest.InstantOf(f.At), State: f.State, Cause: rest.OrNull(f.Cause), Key: f.Key, ID: f.ID, Origin: f.Origin,
		Reason: f.Reason, Count: f.Count, LastAt: rest.InstantOrNull(f.LastAt),
	}
}

type firingQuery struct {
	Name string `path:"name"`
	rest.PageQuery
}

func (a *api) listFirings(ctx context.Context, in *firingQuery) (*rest.Reply[rest.Page[firing]], error) {
	found, next, err := schedule.Firings(ctx, a.Pool, in.Name, in.Page())
	return rest.OK(rest.PageOf(found, firingOf, next)), err
}
