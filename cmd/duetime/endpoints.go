package main

import (
	"context"
	"net/http"
	"net/url"
	"os"

	"github.com/duetime/duetime/app/request"
)

type endpointCommands struct {
	remoteFlags

	Put    endpointPut    `cmd:"" aliases:"add" help:"Create an endpoint, or replace all of it under its pending tasks."`
	Get    endpointGet    `cmd:"" help:"Show an endpoint, its success rate and its last error."`
	List   endpointList   `cmd:"" help:"List the endpoints."`
	Pause  endpointPause  `cmd:"" help:"Stop an endpoint's callbacks from starting."`
	Resume endpointResume `cmd:"" help:"Let them start again."`
	Delete endpointDelete `cmd:"" help:"Delete an endpoint that nothing uses."`
}

func (endpointCommands) Help() string { return endpointPut{}.Help() }

type endpointName struct {
	Name string `arg:"" help:"The endpoint's name."`
}

func (n endpointName) path() string { return member("endpoints", n.Name) }

type endpointPut struct {
	endpointName
	request.Endpoint
	headerFlags
	backoffFlag
}

func (endpointPut) Help() string {
	return examples("duetime endpoint put partner --url https://partner.example/hooks --success-body success --retry-delays 15s,3m --concurrency 8",
		"duetime task add order:A1:paid --endpoint partner --path /orders/A1")
}

func (c endpointPut) Run(ctx context.Context, r *remote) (err error) {
	c.Retry.Backoff = c.RetryBackoff
	if c.Headers, err = c.headers(); err != nil {
		return err
	}
	if c.OAuth2.TokenURL == "" && c.OAuth2.ClientID == "" && c.OAuth2.ClientSecret == os.Getenv("DUETIME_OAUTH2_CLIENT_SECRET") {
		c.OAuth2.ClientSecret = "" // The variable is there for another endpoint.
	}
	return r.show(ctx, http.MethodPut, c.path(), encode(c.Endpoint))
}

type (
	endpointList   struct{}
	endpointGet    struct{ endpointName }
	endpointPause  struct{ endpointName }
	endpointResume struct{ endpointName }
	endpointDelete struct{ endpointName }
)

func (endpointList) Run(ctx context.Context, r *remote) error {
	return r.list(ctx, "/v1/endpoints", url.Values{}, 0, "name", "url", "paused", "concurrency", "rate", "success_rate", "last_error")
}

func (c endpointGet) Run(ctx context.Context, r *remote) error {
	return r.show(ctx, http.MethodGet, c.path(), nil)
}

func (c endpointPause) Run(ctx context.Context, r *remote) error {
	return r.show(ctx, http.MethodPost, c.path()+"/pause", nil)
}

func (c endpointResume) Run(ctx context.Context, r *remote) error {
	return r.show(ctx, http.MethodPost, c.path()+"/resume", nil)
}

func (c endpointDelete) Run(ctx context.Context, r *remote) error {
	return r.show(ctx, http.MethodDelete, c.path(), nil)
}
