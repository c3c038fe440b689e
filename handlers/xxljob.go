package handlers

import (
	"context"

	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/internal/server/xxljob/registry"
	"github.com/duetime/duetime/jobs"
)

type xxlJobApp struct {
	Name      string             `json:"name"`
	Listed    bool               `json:"listed" doc:"An admin has given its addresses, and registrations are not used."`
	Addresses []string           `json:"addresses" nullable:"false" doc:"The live ones, in the order that routes go by."`
	Refused   []registry.Refusal `json:"refused" nullable:"false" doc:"Those that the address policy rules out."`
}

func appOf(app registry.App) xxlJobApp { return xxlJobApp{app.Name, app.Listed, app.Live, app.Refused} }

func (a *api) listApps(ctx context.Context, _ *struct{}) (*rest.Reply[rest.List[xxlJobApp]], error) {
	apps, err := registry.Apps(ctx, a.Pool)
	return rest.OK(rest.ListOf(apps, appOf)), err
}

type xxlJobAppRequest struct {
	Addresses []string `json:"addresses" nullable:"false" doc:"Such as http://10.0.0.7:9999/."`
}

func (a *api) putApp(ctx context.Context, in *rest.Named[xxlJobAppRequest]) (*rest.Reply[xxlJobApp], error) {
	if len(in.JSON.Addresses) == 0 {
		return nil, jobs.Invalid("addresses", "is empty: give at least one, or DELETE the app to use those that register")
	}
	app, err := registry.SetListed(ctx, a.Pool, in.Name, in.JSON.Addresses)
	return rest.OK(appOf(app)), err
}

func (a *api) deleteApp(ctx context.Context, in *rest.PathName) (*rest.Reply[xxlJobApp], error) {
	app, err := registry.SetListed(ctx, a.Pool, in.Name, nil)
	return rest.OK(appOf(app)), err
}
