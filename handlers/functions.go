package handlers

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/internal/server/functions"
	"github.com/duetime/duetime/internal/server/functions/engine"
	"github.com/duetime/duetime/jobs/tasklog"
)

const (
	// maxFunctionBody has room for the largest source, escaped.
	maxFunctionBody = 4 * functions.MaxSource
	saveTimeout     = 20 * time.Second
)

func (a *api) functionRoutes() {
	route(a, operation{route: "PUT /v1/functions/{name}", id: "putFunction", summary: "Create a function, or give it a new version", scope: tokens.Admin,
		clusterWide: true, statuses: []int{http.StatusCreated, http.StatusOK}, timeout: saveTimeout, maxBody: maxFunctionBody}, a.putFunction)
	route(a, operation{route: "GET /v1/functions", id: "listFunctions", summary: "List functions in order of name, without their sources", scope: tokens.Read}, a.listFunctions)
	route(a, operation{route: "GET /v1/functions/{name}", id: "getFunction", summary: "Read a function", scope: tokens.Read}, a.getFunction)
	route(a, operation{route: "GET /v1/functions/{name}/versions", id: "listVersions", summary: "List a function's versions, newest first", scope: tokens.Read}, a.listVersions)
	route(a, operation{route: "POST /v1/functions/{name}/rollback", id: "rollBackFunction", summary: "Make a copy of an earlier version the current one",
		scope: tokens.Admin, clusterWide: true}, a.rollBackFunction)
	route(a, operation{route: "DELETE /v1/functions/{name}", id: "deleteFunction", summary: "Delete a function that nothing uses",
		scope: tokens.Admin, clusterWide: true, timeout: countTimeout}, a.deleteFunction)

	const test = "/v1/functions/{name}/test"
	route(a, operation{route: "POST " + test, id: "testFunction", summary: "Run a function here, with real requests, and roll back its writes", scope: tokens.Admin,
		clusterWide: true, timeout: saveTimeout + engine.MaxTestTime, maxBody: maxFunctionBody, optionalBody: true}, a.testFunction)
	a.huma.OpenAPI().Paths[test].Post.Responses["200"] = &huma.Response{
		Description: "Server-sent events, each with JSON: log {at, level, text}, progress {percent, message}, and last end {outcome, result, error, wait, duration_ms}.",
		Content:     map[string]*huma.MediaType{eventStream: {Schema: &huma.Schema{Type: huma.TypeString}}},
	}
}

// function is a version of a function, as the API shows it.
type function struct {
	Name           string           `json:"name"`
	Version        int              `json:"version"`
	Note           *string          `json:"note"`
	Timeout        request.Duration `json:"timeout"`
	Concurrency    int              `json:"concurrency"`
	Secrets        []string         `json:"secrets" nullable:"false"`
	MissingSecrets []string         `json:"missing_secrets,omitempty" doc:"Those that are not set. Its attempts fail until they are."`
	CreatedAt      instant          `json:"created_at" doc:"Of this version."`
	CreatedBy      *string          `json:"created_by" doc:"This version's author."`
	Source         string           `json:"source,omitempty"`
}

func functionOf(v functions.Version) function {
	return function{
		Name: v.Name, Version: v.Number, Note: orNull(v.Note), Timeout: request.DurationOf(v.Timeout), Concurrency: v.Concurrency,
		Secrets: v.Secrets, MissingSecrets: v.MissingSecrets, CreatedAt: instantOf(v.CreatedAt), CreatedBy: orNull(v.CreatedBy), Source: v.Source,
	}
}

func (a *api) putFunction(ctx context.Context, in *named[request.Function]) (*reply[function], error) {
	draft, err := in.JSON.Parse()
	if err != nil {
		return nil, err
	}
	saved, created, err := functions.Put(ctx, a.Pool, in.Name, draft, functions.AnyVersion)
	return createdOr(created, functionOf(saved)), err
}

func (a *api) listFunctions(ctx context.Context, _ *struct{}) (*reply[list[function]], error) {
	found, err := functions.List(ctx, a.Pool)
	return ok(listOf(found, functionOf)), err
}

type versionQuery struct {
	Name    string `path:"name"`
	Version int    `query:"version" minimum:"1" doc:"By default, the current one."`
}

func (a *api) getFunction(ctx context.Context, in *versionQuery) (*reply[function], error) {
	found, err := functions.Get(ctx, a.Pool, in.Name, in.Version)
	return ok(functionOf(found)), err
}

type versionsQuery struct {
	Name   string `path:"name"`
	Cursor int    `query:"cursor" minimum:"1" doc:"The next_cursor of the page before."`
}

type versionPage struct {
	Items      []function `json:"items" nullable:"false"`
	NextCursor *string    `json:"next_cursor" doc:"Null on the last page."`
}

func (a *api) listVersions(ctx context.Context, in *versionsQuery) (*reply[versionPage], error) {
	found, err := functions.Versions(ctx, a.Pool, in.Name, in.Cursor)
	page := versionPage{Items: listOf(found, functionOf).Items}
	if last := len(found) - 1; last >= 0 && found[last].Number > 1 {
		page.NextCursor = new(strconv.Itoa(found[last].Number))
	}
	return ok(page), err
}

type rollbackRequest struct {
	Version int `json:"version" minimum:"1"`
}

func (a *api) rollBackFunction(ctx context.Context, in *named[rollbackRequest]) (*reply[function], error) {
	saved, err := functions.Rollback(ctx, a.Pool, in.Name, in.JSON.Version)
	return ok(functionOf(saved)), err
}

func (a *api) deleteFunction(ctx context.Context, in *pathName) (*reply[function], error) {
	old, err := functions.Delete(ctx, a.Pool, in.Name)
	return ok(functionOf(old)), err
}

type testRequest struct {
	Payload json.RawMessage  `json:"payload,omitempty"`
	Source  string           `json:"source,omitempty" doc:"Code that has not been saved. Without it, the current version runs, with its own timeout and secrets."`
	Timeout request.Duration `json:"timeout,omitempty"`
	Secrets []string         `json:"secrets,omitempty"`
}

func (a *api) testFunction(ctx context.Context, in *named[testRequest]) (*huma.StreamResponse, error) {
	draft, err := request.Function{Source: in.JSON.Source, Timeout: in.JSON.Timeout, Secrets: in.JSON.Secrets}.Parse()
	if err == nil && draft.Source == "" {
		var saved functions.Version
		saved, err = functions.Get(ctx, a.Pool, in.Name, 0)
		draft = functions.Draft{Source: saved.Source, Timeout: cmp.Or(draft.Timeout, saved.Timeout), Secrets: append(draft.Secrets, saved.Secrets...)}
	}
	if err != nil {
		return nil, err
	}
	test, err := a.Functions.NewTest(ctx, in.Name, draft, in.JSON.Payload)
	return &huma.StreamResponse{Body: func(c huma.Context) {
		send := openEvents(humagin.Unwrap(c).Writer)
		tell := func(write func(io.Writer)) {
			var event bytes.Buffer
			write(&event)
			_ = send(event.Bytes()) // If the client has gone, the run ends.
		}
		_ = send(nil)
		end := test.Run(ctx,
			func(line tasklog.Line) {
				tell(func(w io.Writer) {
					writeEvent(w, "log", logEvent{instantOf(line.At), line.Level.String(), line.Text, line.Attempt})
				})
			},
			func(p tasklog.Progress) { tell(func(w io.Writer) { writeEvent(w, "progress", p) }) })
		tell(func(w io.Writer) { writeEvent(w, "end", end) })
	}}, err
}
