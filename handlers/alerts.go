package handlers

import (
	"context"

	"github.com/duetime/duetime/app/tokens"
)

func (a *api) alertRoutes() {
	if a.TestAlert != nil {
		route(a, operation{route: "POST /v1/alerts/test", id: "testAlert", summary: "Send a test alert: one task for each way that alerts go",
			scope: tokens.Admin, clusterWide: true}, a.testAlert)
	}
}

func (a *api) testAlert(ctx context.Context, _ *struct{}) (*reply[list[task]], error) {
	tasks, err := a.TestAlert(ctx, a.Pool)
	return ok(listOf(tasks, scheduledOf)), err
}
