package handlers

import (
	"context"
	"net/http"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

func (a *api) endpointRoutes() {
	route(a, operation{route: "PUT /v1/endpoints/{name}", id: "putEndpoint", summary: "Create an endpoint, or replace it under its pending tasks",
		scope: tokens.Admin, clusterWide: true, statuses: []int{http.StatusCreated, http.StatusOK}}, a.putEndpoint)
	route(a, operation{route: "GET /v1/endpoints", id: "listEndpoints", summary: "List endpoints in order of name", scope: tokens.Read}, a.listEndpoints)
	route(a, operation{route: "GET /v1/endpoints/{name}", id: "getEndpoint", summary: "Read an endpoint", scope: tokens.Read}, a.getEndpoint)
	route(a, operation{route: "DELETE /v1/endpoints/{name}", id: "deleteEndpoint", summary: "Delete an endpoint that nothing uses",
		scope: tokens.Admin, clusterWide: true, timeout: countTimeout}, a.onEndpoint(webhook.DeleteEndpoint))
	route(a, operation{route: "POST /v1/endpoints/{name}/pause", id: "pauseEndpoint", summary: "Stop an endpoint's callbacks from starting",
		scope: tokens.Admin, clusterWide: true}, a.onEndpoint(webhook.PauseEndpoint))
	route(a, operation{route: "POST /v1/endpoints/{name}/resume", id: "resumeEndpoint", summary: "Let them start again",
		scope: tokens.Admin, clusterWide: true}, a.onEndpoint(webhook.ResumeEndpoint))
}

// endpoint is an endpoint as the API shows it, with its credentials hidden.
type endpoint struct {
	Name string `json:"name"`
	request.Endpoint
	Sealed bool `json:"sealed,omitempty" doc:"Its url, headers, oauth2 and success are left out: this node lacks the encryption key."`
	Paused bool `json:"paused"`

	RecentAttempts int      `json:"recent_attempts" doc:"Its latest that succeeded or failed, up to 100."`
	SuccessRate    *float64 `json:"success_rate" doc:"The part of those that succeeded, from 0 to 1; null if there are none."`
	LastError      *string  `json:"last_error"`
	LastErrorAt    *instant `json:"last_error_at"`

	CreatedAt  instant  `json:"created_at"`
	CreatedBy  *string  `json:"created_by"`
	ModifiedAt *instant `json:"modified_at"`
	ModifiedBy *string  `json:"modified_by"`
}

func endpointOf(e webhook.EndpointInfo) endpoint {
	shown := endpoint{
		Name: e.Name, Endpoint: request.EndpointOf(e.Endpoint), Sealed: e.Sealed, Paused: e.Paused,
		RecentAttempts: e.Attempts, LastError: orNull(e.LastError), LastErrorAt: instantOrNull(e.LastErrorAt),
		CreatedAt: instantOf(e.CreatedAt), CreatedBy: orNull(e.CreatedBy), ModifiedAt: instantOrNull(e.ModifiedAt), ModifiedBy: orNull(e.ModifiedBy),
	}
	if e.Attempts > 0 {
		shown.SuccessRate = new(float64(e.Succeeded) / float64(e.Attempts))
	}
	return shown
}

func (a *api) putEndpoint(ctx context.Context, in *named[request.Endpoint]) (*reply[endpoint], error) {
	parsed, err := in.JSON.Parse(in.Name)
	if err != nil {
		return nil, err
	}
	info, created, err := webhook.PutEndpoint(ctx, a.Pool, parsed)
	return createdOr(created, endpointOf(info)), err
}

func (a *api) getEndpoint(ctx context.Context, in *pathName) (*reply[endpoint], error) {
	info, err := webhook.GetEndpoint(ctx, a.Pool, in.Name)
	return ok(endpointOf(info)), err
}

// onEndpoint is the handler that calls do with the path's name.
func (a *api) onEndpoint(do func(context.Context, webhook.Beginner, string) (webhook.EndpointInfo, error)) func(context.Context, *pathName) (*reply[endpoint], error) {
	return func(ctx context.Context, in *pathName) (*reply[endpoint], error) {
		info, err := do(ctx, a.Pool, in.Name)
		return ok(endpointOf(info)), err
	}
}

// pageQuery asks for a page of a list that is in order of name.
type pageQuery struct {
	Limit  int    `query:"limit" minimum:"1" maximum:"500" doc:"100 by default."`
	Cursor string `query:"cursor" doc:"The next_cursor of the page before."`
}

type endpointPage struct {
	Items      []endpoint `json:"items" nullable:"false"`
	NextCursor *string    `json:"next_cursor" doc:"Null on the last page."`
}

func (a *api) listEndpoints(ctx context.Context, in *pageQuery) (*reply[endpointPage], error) {
	found, next, err := webhook.Endpoints(ctx, a.Pool, jobs.Page{Limit: in.Limit, Cursor: in.Cursor})
	return ok(endpointPage{listOf(found, endpointOf).Items, orNull(next)}), err
}
