package main

import (
	"context"
	"net/http"
	"net/url"

	"github.com/alecthomas/kong"
)

// These commands serve any resource. Their group's tag says which, as in set:"resource=calendar".
type (
	listCommand   struct{}
	getCommand    struct{ itemName }
	deleteCommand struct{ itemName }
	actionCommand struct{ itemName } // the action of its own name, such as pause
)

type itemName struct {
	Name string `arg:"" help:"The ${resource}'s name."`
}

func (listCommand) Run(ctx context.Context, r *remote) error {
	return r.list(ctx, "/v1/"+r.resource.Plural, url.Values{}, 0, r.resource.Columns...)
}

func (c getCommand) Run(ctx context.Context, r *remote) error {
	return r.show(ctx, http.MethodGet, r.item(c.Name), nil)
}

func (c deleteCommand) Run(ctx context.Context, r *remote) error {
	return r.show(ctx, http.MethodDelete, r.item(c.Name), nil)
}

func (c actionCommand) Run(ctx context.Context, r *remote, command *kong.Context) error {
	return r.show(ctx, http.MethodPost, r.item(c.Name)+"/"+command.Selected().Name, nil)
}

// item returns the path of an item of the command's resource.
func (r *remote) item(name string) string { return member(r.resource.Plural, name) }
