package handlers

import (
	"context"
	"net/http"

	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/internal/server/xxljob"
	"github.com/duetime/duetime/internal/server/xxljob/registry"
	"github.com/duetime/duetime/jobs"
)

func (a *api) xxlJobRoutes() {
	route(a, operation{route: "GET /v1/xxl-job/apps", id: "listXxlJobApps", summary: "List xxl-job's apps and their live addresses",
		scope: tokens.Read, clusterWide: true}, a.listApps)
	route(a, operation{route: "PUT /v1/xxl-job/apps/{name}", id: "putXxlJobApp", summary: "Give an app listed addresses, in place of those that register",
		scope: tokens.Admin, clusterWide: true}, a.putApp)
	route(a, operation{route: "DELETE /v1/xxl-job/apps/{name}", id: "deleteXxlJobApp", summary: "Delete an app's listed addresses",
		scope: tokens.Admin, clusterWide: true}, a.deleteApp)

	// Escaped in JSON, a byte of source may take six.
	route(a, operation{route: "PUT /v1/xxl-job/scripts/{name}", id: "putXxlJobScript", summary: "Store the script of a GLUE job",
		scope: tokens.Admin, clusterWide: true, statuses: []int{http.StatusCreated, http.StatusOK}, maxBody: 7 * xxljob.MaxSource}, a.putScript)
	route(a, operation{route: "GET /v1/xxl-job/scripts", id: "listXxlJobScripts", summary: "List the scripts, without their sources",
		scope: tokens.Admin, clusterWide: true}, a.listScripts)
	route(a, operation{route: "GET /v1/xxl-job/scripts/{name}", id: "getXxlJobScript", summary: "Get a script",
		scope: tokens.Admin, clusterWide: true}, a.getScript)
	route(a, operation{route: "DELETE /v1/xxl-job/scripts/{name}", id: "deleteXxlJobScript", summary: "Delete a script",
		scope: tokens.Admin, clusterWide: true}, a.deleteScript)
}

type xxlJobApp struct {
	Name      string             `json:"name"`
	Listed    bool               `json:"listed" doc:"An admin has given its addresses, and registrations are not used."`
	Addresses []string           `json:"addresses" nullable:"false" doc:"The live ones, in the order that routes go by."`
	Refused   []registry.Refusal `json:"refused" nullable:"false" doc:"Those that the address policy rules out."`
}

func appOf(app registry.App) xxlJobApp { return xxlJobApp{app.Name, app.Listed, app.Live, app.Refused} }

func (a *api) listApps(ctx context.Context, _ *struct{}) (*reply[list[xxlJobApp]], error) {
	apps, err := registry.Apps(ctx, a.Pool)
	return ok(listOf(apps, appOf)), err
}

type xxlJobAppRequest struct {
	Addresses []string `json:"addresses" nullable:"false" doc:"Such as http://10.0.0.7:9999/."`
}

func (a *api) putApp(ctx context.Context, in *named[xxlJobAppRequest]) (*reply[xxlJobApp], error) {
	if len(in.JSON.Addresses) == 0 {
		return nil, jobs.Invalid("addresses", "is empty: give at least one, or DELETE the app to use those that register")
	}
	app, err := registry.SetListed(ctx, a.Pool, in.Name, in.JSON.Addresses)
	return ok(appOf(app)), err
}

func (a *api) deleteApp(ctx context.Context, in *pathName) (*reply[xxlJobApp], error) {
	app, err := registry.SetListed(ctx, a.Pool, in.Name, nil)
	return ok(appOf(app)), err
}

type xxlJobScript struct {
	Name       string  `json:"name"`
	Type       string  `json:"type"`
	Source     string  `json:"source,omitempty" doc:"Left out of a list."`
	ModifiedAt instant `json:"modified_at"`
	ModifiedBy *string `json:"modified_by"`
}

func scriptOf(s xxljob.Script) xxlJobScript {
	return xxlJobScript{s.Name, s.Type, s.Source, instantOf(s.ModifiedAt), orNull(s.ModifiedBy)}
}

type xxlJobScriptRequest struct {
	Type   string `json:"type" doc:"xxl-job's glueType, such as GLUE_SHELL."`
	Source string `json:"source" doc:"Up to 512 KiB. It runs on the executors, with their rights."`
}

func (a *api) putScript(ctx context.Context, in *named[xxlJobScriptRequest]) (*reply[xxlJobScript], error) {
	script, created, err := xxljob.PutScript(ctx, a.Pool, xxljob.Script{Name: in.Name, Type: in.JSON.Type, Source: in.JSON.Source})
	return createdOr(created, scriptOf(script)), err
}

func (a *api) listScripts(ctx context.Context, _ *struct{}) (*reply[list[xxlJobScript]], error) {
	scripts, err := xxljob.Scripts(ctx, a.Pool)
	return ok(listOf(scripts, scriptOf)), err
}

func (a *api) getScript(ctx context.Context, in *pathName) (*reply[xxlJobScript], error) {
	script, err := xxljob.GetScript(ctx, a.Pool, in.Name)
	return ok(scriptOf(script)), err
}

func (a *api) deleteScript(ctx context.Context, in *pathName) (*reply[xxlJobScript], error) {
	script, err := xxljob.DeleteScript(ctx, a.Pool, in.Name)
	return ok(scriptOf(script)), err
}
