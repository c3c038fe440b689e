package handlers

import (
	"context"
	"net/http"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/jobs"
)

type taskRef struct {
	Key string `path:"key"`
	ID  int64  `query:"id" minimum:"1" doc:"Reads that task of the key, though a newer one holds it. A write is a 409 unless the key still addresses it."`
}

func (a *api) createTask(ctx context.Context, in *rest.JSONBody[request.Task]) (*rest.Reply[task], error) {
	spec, err := in.JSON.Spec(ctx, a.Rules)
	if err != nil {
		return nil, err
	}
	scheduled, err := jobs.Add(ctx, a.Pool, spec)
	return rest.CreatedOr(scheduled.Created, scheduledOf(scheduled)), err
}

type taskQuery struct {
	request.Filter
	rest.PageQuery
}

type taskPage struct {
	Items      []task  `json:"items" nullable:"false"`
	NextCursor *string `json:"next_cursor" doc:"Null on the last page. With host, endpoint, error or retrying, an earlier page may be short or empty."`
}

func (a *api) listTasks(ctx context.Context, in *taskQuery) (*rest.Reply[taskPage], error) {
	filter, err := in.Parse(a.Rules)
	if err != nil {
		return nil, err
	}
	found, next, err := jobs.List(ctx, a.Pool, filter, in.Page())
	return rest.OK(taskPage{rest.ListOf(found, taskOf).Items, rest.OrNull(next)}), err
}

func (a *api) getTask(ctx context.Context, in *taskRef) (*rest.Reply[task], error) {
	info, err := jobs.Ref(*in).Get(ctx, a.Pool)
	return rest.OK(taskOf(info)), err
}

type taskChange[T any] struct {
	Key string `path:"key"`
	ID  int64  `query:"id" minimum:"1" doc:"It is a 409 unless the key still addresses that task."`
	rest.JSONBody[T]
}

func (a *api) changeTask(ctx context.Context, in *taskChange[request.Change]) (*rest.Reply[task], error) {
	change, err := in.JSON.Parse(ctx, a.Rules)
	if err != nil {
		return nil, err
	}
	info, err := jobs.Ref{Key: in.Key, ID: in.ID}.Update(ctx, a.Pool, change)
	return rest.OK(taskOf(info)), err
}

func (a *api) cancelTask(ctx context.Context, in *taskRef) (*rest.Reply[task], error) {
	info, err := jobs.Ref(*in).Cancel(ctx, a.Pool)
	return &rest.Reply[task]{Status: cancelStatus(info), Body: taskOf(info)}, err
}

func cancelStatus(t jobs.Info) int {
	if t.State == jobs.Running {
		return http.StatusAccepted
	}
	return http.StatusOK
}

func (a *api) runTask(ctx context.Context, in *taskChange[request.Mend]) (*rest.Reply[task], error) {
	info, err := jobs.Ref{Key: in.Key, ID: in.ID}.Update(ctx, a.Pool, in.JSON.Parse(ctx, a.Rules))
	return rest.OK(taskOf(info)), err
}

func (a *api) listAttempts(ctx context.Context, in *taskRef) (*rest.Reply[rest.List[attempt]], error) {
	info, err := jobs.Ref(*in).Get(ctx, a.Pool)
	if err != nil {
		return nil, err
	}
	attempts, err := jobs.Ref{Key: info.Key, ID: info.ID}.Attempts(ctx, a.Pool)
	request.HideReplies(info, attempts)
	return rest.OK(rest.ListOf(attempts, attemptOf)), err
}
