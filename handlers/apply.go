package handlers

import (
	"context"
	"errors"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/internal/server/apply"
	"github.com/duetime/duetime/internal/server/resource"
	"github.com/duetime/duetime/internal/server/rest"
)

// applyTimeout leaves time to compile many functions.
const applyTimeout = 2 * time.Minute

func (a *api) applyRoutes() {
	rest.Route(a.router, a.apply, rest.Operation{Route: "POST /v1/apply", ID: "apply", Scope: tokens.Write, Timeout: applyTimeout,
		MaxBody: resource.MaxApplySize, Summary: "Declare many things in one transaction; each needs the scope of its own route"})
	rest.Route(a.router, a.dump, rest.Operation{Route: "GET /v1/dump", ID: "dump", Scope: tokens.Read, Timeout: applyTimeout,
		Summary: "Read all that the token may see, as a body for /v1/apply"})

	stepResource := a.router.OpenAPI().Components.Schemas.Map()["ApplyStep"].Properties["kind"]
	for _, name := range resource.SectionNames() {
		stepResource.Enum = append(stepResource.Enum, name)
	}
}

func (a *api) apply(ctx context.Context, in *rest.JSONBody[resource.ApplyRequest]) (*rest.Reply[apply.Plan], error) {
	plan, err := apply.Run(ctx, a.Pool, in.JSON.Sections(a.Rules), in.JSON.Mode)
	if refused, ok := errors.AsType[apply.Refusals](err); ok {
		p := newProblem(request.Status(refused.Cause()), refused.Cause().Code, refused.Error())
		p.Refusals = refused
		return nil, p
	}
	return rest.OK(plan), err
}

func (a *api) dump(ctx context.Context, _ *struct{}) (*rest.Reply[resource.Document], error) {
	var document resource.Document
	err := apply.Dump(ctx, a.Pool, document.Sections(a.Rules))
	return rest.OK(document), err
}
