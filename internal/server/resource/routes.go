package resource

import (
	"context"
	"net/http"

	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/jobs"
)

// AddRoutes adds the resource to the HTTP API.
func (d Descriptor[S, B, V]) AddRoutes(r rest.Router, s Store) {
	h, list := handler[S, B, V]{d, s}, "/v1/"+d.Plural
	item := list + "/{name}"

	remove := func(ctx context.Context, _ jobs.DB, name string) (S, error) { return d.Delete(ctx, s.DB, name) }
	d.PutRoute.Statuses = []int{http.StatusCreated, http.StatusOK}
	addRoute(r, h.put, d.PutRoute, "PUT "+item, d.Write)
	addRoute(r, h.onItem(d.Get), d.GetRoute, "GET "+item, d.Read)
	addRoute(r, h.onItem(remove), d.DeleteRoute, "DELETE "+item, d.Write)
	if d.Page != nil {
		addRoute(r, h.page, d.ListRoute, "GET "+list, d.Read)
	} else {
		addRoute(r, h.list, d.ListRoute, "GET "+list, d.Read)
	}
	for _, action := range d.Actions {
		addRoute(r, h.onItem(action.Do), action.Route, "POST "+item+"/"+action.Name, d.Write)
	}
	if d.OtherRoutes != nil {
		d.OtherRoutes(r, s)
	}
}

func addRoute[I, O any](r rest.Router, handler func(context.Context, *I) (*O, error), op rest.Operation, route string, need tokens.Need) {
	if op.ID != "" {
		op.Route, op.Need = route, need
		rest.Route(r, handler, op)
	}
}

// A handler serves one resource's routes.
type handler[S, B, V any] struct {
	Descriptor[S, B, V]
	Store
}

func (h handler[S, B, V]) put(ctx context.Context, in *rest.Named[B]) (*rest.Reply[V], error) {
	item, created, err := h.Put(ctx, h.Store, in.Name, in.JSON)
	if err != nil {
		return nil, err
	}
	return h.reply(ctx, created, item)
}

// onItem returns the handler that calls do with the name in the path.
func (h handler[S, B, V]) onItem(
	do func(context.Context, jobs.DB, string) (S, error),
) func(context.Context, *rest.PathName) (*rest.Reply[V], error) {
	return func(ctx context.Context, in *rest.PathName) (*rest.Reply[V], error) {
		item, err := do(ctx, h.DB, in.Name)
		if err != nil {
			return nil, err
		}
		return h.reply(ctx, false, item)
	}
}

func (h handler[S, B, V]) list(ctx context.Context, _ *struct{}) (*rest.Reply[rest.List[V]], error) {
	items, err := h.List(ctx, h.DB)
	if err != nil {
		return nil, err
	}
	views, err := h.views(ctx, items...)
	return rest.OK(views), err
}

func (h handler[S, B, V]) page(ctx context.Context, in *rest.PageQuery) (*rest.Reply[rest.Page[V]], error) {
	items, next, err := h.Page(ctx, h.DB, in.Page())
	if err != nil {
		return nil, err
	}
	views, err := h.views(ctx, items...)
	return rest.OK(rest.Page[V]{Items: views.Items, NextCursor: rest.OrNull(next)}), err
}

func (h handler[S, B, V]) reply(ctx context.Context, created bool, item S) (*rest.Reply[V], error) {
	views, err := h.views(ctx, item)
	return rest.CreatedOr(created, views.Items[0]), err
}

func (h handler[S, B, V]) views(ctx context.Context, items ...S) (rest.List[V], error) {
	if h.View != nil {
		return rest.ListOf(items, h.View), nil
	}
	now, err := jobs.Now(ctx, h.DB)
	return rest.ListOf(items, func(item S) V { return h.ViewAt(item, now) }), err
}
