package handlers

import (
	"context"
	"encoding/json"

	"github.com/duetime/duetime/internal/server/audit"
	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/jobs"
)

// event is an entry of a task's history, or of the audit trail.
type event struct {
	At      rest.Instant    `json:"at"`
	By      *string         `json:"by"`
	Action  string          `json:"action" doc:"Of a task: created, moved, edited, run or cancelled. Of others also paused, resumed, deleted or revoked."`
	Subject string          `json:"subject,omitempty" doc:"In the audit trail: bulk, or a kind and a name, such as queue:mail."`
	From    json.RawMessage `json:"from" doc:"A due time, a state, or the parts that changed; for bulk, the filter."`
	To      json.RawMessage `json:"to"`
}

func eventOf(e jobs.Event) event {
	shown := event{At: rest.InstantOf(e.At), By: rest.OrNull(e.By), Action: e.Action}
	if len(e.From) > 0 {
		shown.From = e.From
	}
	if len(e.To) > 0 {
		shown.To = e.To
	}
	return shown
}

func (a *api) getHistory(ctx context.Context, in *taskRef) (*rest.Reply[rest.List[event]], error) {
	events, err := jobs.Ref(*in).History(ctx, a.Pool)
	return rest.OK(rest.ListOf(events, eventOf)), err
}

type auditQuery struct {
	Subject string `query:"subject" doc:"Only this one's entries."`
	rest.PageQuery
}

func (a *api) listAudit(ctx context.Context, in *auditQuery) (*rest.Reply[rest.Page[event]], error) {
	entries, next, err := audit.List(ctx, a.Pool, audit.Query{Subject: in.Subject, Limit: in.Limit, Cursor: in.Cursor})
	return rest.OK(rest.PageOf(entries, func(e audit.Entry) event {
		shown := eventOf(e.Event)
		shown.Subject = e.Subject
		return shown
	}, next)), err
}
