package handlers

import (
	"context"

	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/internal/server/rest"
)

func (a *api) alertRoutes() {
	if a.TestAlert != nil {
		rest.Route(a.router, a.testAlert, rest.Operation{Route: "POST /v1/alerts/test", ID: "testAlert", Scope: tokens.Admin,
			ClusterWide: true, Summary: "Send a test alert: one task for each way that alerts go"})
	}
}

func (a *api) testAlert(ctx context.Context, _ *struct{}) (*rest.Reply[rest.List[task]], error) {
	tasks, err := a.TestAlert(ctx, a.Pool)
	return rest.OK(rest.ListOf(tasks, scheduledOf)), err
}
