package handlers

import (
	"context"
	"net/http"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/jobs"
)

func (a *api) taskRoutes() {
	route(a, operation{route: "POST /v1/tasks", id: "createTask", summary: "Schedule a task", scope: tokens.Write,
		statuses: []int{http.StatusCreated, http.StatusOK}}, a.createTask)
	route(a, operation{route: "GET /v1/tasks", id: "listTasks", summary: "List tasks in order of run_at", scope: tokens.Read}, a.listTasks)
	route(a, operation{route: "GET /v1/tasks/{key}", id: "getTask", summary: "Read a key's newest task", scope: tokens.Read}, a.getTask)
	route(a, operation{route: "PATCH /v1/tasks/{key}", id: "changeTask", summary: "Move or edit a pending task", scope: tokens.Write}, a.changeTask)
	route(a, operation{route: "DELETE /v1/tasks/{key}", id: "cancelTask", summary: "Cancel a task, or ask a running one to stop", scope: tokens.Write,
		statuses: []int{http.StatusOK, http.StatusAccepted}}, a.cancelTask)
	route(a, operation{route: "POST /v1/tasks/{key}/run", id: "runTask", summary: "Run a pending task now, or mend a failed one and run it again", scope: tokens.Write,
		optionalBody: true}, a.runTask)
	route(a, operation{route: "GET /v1/tasks/{key}/attempts", id: "listAttempts", summary: "List a task's attempts", scope: tokens.Read}, a.listAttempts)
	route(a, operation{route: "GET /v1/tasks/{key}/history", id: "getHistory", summary: "List who made and changed a task", scope: tokens.Read}, a.getHistory)
}

type taskRef struct {
	Key string `path:"key"`
	ID  int64  `query:"id" minimum:"1" doc:"Reads that task of the key, though a newer one holds it. A write is a 409 unless the key still addresses it."`
}

func (a *api) createTask(ctx context.Context, in *jsonBody[request.Task]) (*reply[task], error) {
	spec, err := in.JSON.Spec(ctx, a.Rules)
	if err != nil {
		return nil, err
	}
	scheduled, err := jobs.Add(ctx, a.Pool, spec)
	return createdOr(scheduled.Created, scheduledOf(scheduled)), err
}

type taskQuery struct {
	request.Filter
	Limit  int    `query:"limit" minimum:"1" maximum:"500" doc:"100 by default."`
	Cursor string `query:"cursor" doc:"The next_cursor of the page before."`
}

type taskPage struct {
	Items      []task  `json:"items" nullable:"false"`
	NextCursor *string `json:"next_cursor" doc:"Null on the last page. With host, endpoint, error or retrying, an earlier page may be short or empty."`
}

func (a *api) listTasks(ctx context.Context, in *taskQuery) (*reply[taskPage], error) {
	filter, err := in.Parse(a.Rules)
	if err != nil {
		return nil, err
	}
	found, next, err := jobs.List(ctx, a.Pool, filter, jobs.Page{Limit: in.Limit, Cursor: in.Cursor})
	return ok(taskPage{listOf(found, taskOf).Items, orNull(next)}), err
}

func (a *api) getTask(ctx context.Context, in *taskRef) (*reply[task], error) {
	info, err := jobs.Ref(*in).Get(ctx, a.Pool)
	return ok(taskOf(info)), err
}

type taskChange struct {
	Key string `path:"key"`
	ID  int64  `query:"id" minimum:"1" doc:"It is a 409 unless the key still addresses that task."`
	jsonBody[request.Change]
}

func (a *api) changeTask(ctx context.Context, in *taskChange) (*reply[task], error) {
	change, err := in.JSON.Parse(ctx, a.Rules)
	if err != nil {
		return nil, err
	}
	info, err := jobs.Ref{Key: in.Key, ID: in.ID}.Update(ctx, a.Pool, change)
	return ok(taskOf(info)), err
}

func (a *api) cancelTask(ctx context.Context, in *taskRef) (*reply[task], error) {
	info, err := jobs.Ref(*in).Cancel(ctx, a.Pool)
	return &reply[task]{cancelStatus(info), taskOf(info)}, err
}

func cancelStatus(t jobs.Info) int {
	if t.State == jobs.Running {
		return http.StatusAccepted
	}
	return http.StatusOK
}

type taskRun struct {
	Key string `path:"key"`
	ID  int64  `query:"id" minimum:"1" doc:"It is a 409 unless the key still addresses that task."`
	jsonBody[request.Mend]
}

func (a *api) runTask(ctx context.Context, in *taskRun) (*reply[task], error) {
	info, err := jobs.Ref{Key: in.Key, ID: in.ID}.Update(ctx, a.Pool, in.JSON.Parse(ctx, a.Rules))
	return ok(taskOf(info)), err
}

func (a *api) listAttempts(ctx context.Context, in *taskRef) (*reply[list[attempt]], error) {
	info, err := jobs.Ref(*in).Get(ctx, a.Pool)
	if err != nil {
		return nil, err
	}
	attempts, err := jobs.Ref{Key: info.Key, ID: info.ID}.Attempts(ctx, a.Pool)
	request.HideReplies(info, attempts)
	return ok(listOf(attempts, attemptOf)), err
}
