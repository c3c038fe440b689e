package handlers

import (
	"context"

	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

// firing is one that a schedule has made, or some in a row that it has skipped.
type firing struct {
	At    instant    `json:"at"`
	State jobs.State `json:"state" enum:"pending,running,succeeded,failed,cancelled,skipped"`
	Cause *string    `json:"cause" doc:"Why it was skipped or cancelled, has failed or is retrying."`

	Key    string          `json:"key,omitempty" doc:"Of the task whose state it has."`
	ID     int64           `json:"id,omitempty"`
	Origin schedule.Origin `json:"origin,omitempty" enum:"manual,child" doc:"Absent for one of the schedule's own instants."`

	Reason schedule.Reason `json:"reason,omitempty" enum:"overlap,misfire,calendar,paused,parent" doc:"Why it was skipped."`
	Count  int64           `json:"count,omitempty" doc:"How many in a row were skipped."`
	LastAt *instant        `json:"last_at,omitempty" doc:"The last of them."`
}

func firingOf(f schedule.Firing) firing {
	return firing{
		At: instantOf(f.At), State: f.State, Cause: orNull(f.Cause), Key: f.Key, ID: f.ID, Origin: f.Origin,
		Reason: f.Reason, Count: f.Count, LastAt: instantOrNull(f.LastAt),
	}
}

type firingQuery struct {
	Name   string `path:"name"`
	Limit  int    `query:"limit" minimum:"1" maximum:"500" doc:"100 by default."`
	Cursor string `query:"cursor" doc:"The next_cursor of the page before."`
}

type firingPage struct {
	Items      []firing `json:"items" nullable:"false" doc:"Newest first."`
	NextCursor *string  `json:"next_cursor" doc:"Null on the last page."`
}

func (a *api) listFirings(ctx context.Context, in *firingQuery) (*reply[firingPage], error) {
	found, next, err := schedule.Firings(ctx, a.Pool, in.Name, jobs.Page{Limit: in.Limit, Cursor: in.Cursor})
	return ok(firingPage{listOf(found, firingOf).Items, orNull(next)}), err
}
