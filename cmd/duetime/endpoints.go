package main

import (
	"context"
	"net/http"
	"os"

	"github.com/duetime/duetime/app/request"
)

type endpointCommands struct {
	remoteFlags

	Put    endpointPut   `cmd:"" aliases:"add" help:"Create an endpoint, or replace all of it under its pending tasks."`
	Get    getCommand    `cmd:"" help:"Show an endpoint, its success rate and its last error."`
	List   listCommand   `cmd:"" help:"List the endpoints."`
	Pause  actionCommand `cmd:"" help:"Stop an endpoint's callbacks from starting."`
	Resume actionCommand `cmd:"" help:"Let them start again."`
	Delete deleteCommand `cmd:"" help:"Delete an endpoint that nothing uses."`
}

func (endpointCommands) Help() string { return endpointPut{}.Help() }

type endpointPut struct {
	itemName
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
	return r.show(ctx, http.MethodPut, r.item(c.Name), encode(c.Endpoint))
}
