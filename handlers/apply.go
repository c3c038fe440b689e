package handlers

import (
	"context"
	"errors"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/internal/server/apply"
)

// applyTimeout leaves time to compile many functions.
const applyTimeout = 2 * time.Minute

func (a *api) applyRoutes() {
	route(a, operation{route: "POST /v1/apply", id: "apply", summary: "Declare many things in one transaction; each needs the scope of its own route",
		scope: tokens.Write, timeout: applyTimeout, maxBody: apply.MaxSize}, a.apply)
	route(a, operation{route: "GET /v1/dump", id: "dump", summary: "Read all that the token may see, as a body for /v1/apply",
		scope: tokens.Read, timeout: applyTimeout}, a.dump)
}

// applier holds each step to the need of the route that would take that step alone.
func (a *api) applier(ctx context.Context) apply.Applier {
	allow := func(route string) error { return tokens.From(ctx).Allow(a.needs[route]) }
	return apply.Applier{Pool: a.Pool, Rules: a.Rules, Allow: allow}
}

func (a *api) apply(ctx context.Context, in *struct{ jsonBody[apply.Request] }) (*reply[apply.Plan], error) {
	plan, err := a.applier(ctx).Apply(ctx, in.JSON)
	if refused, ok := errors.AsType[apply.Refusals](err); ok {
		p := newProblem(request.Status(refused.Gravest()), refused.Gravest().Code, refused.Error())
		p.Refusals = refused
		return nil, p
	}
	return ok(plan), err
}

func (a *api) dump(ctx context.Context, _ *struct{}) (*reply[apply.Document], error) {
	document, err := a.applier(ctx).Dump(ctx)
	return ok(document), err
}
