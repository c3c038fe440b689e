package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/duetime/duetime/app"
)

type readyCommand struct {
	Listen  string `env:"DUETIME_LISTEN" placeholder:"127.0.0.1:8080" help:"Address that the server listens at."`
	TLSCert string `name:"tls-cert" env:"DUETIME_TLS_CERT" placeholder:"FILE" help:"If set, the server speaks HTTPS."`
}

func (c readyCommand) Run(ctx context.Context) error {
	url := app.LocalURL(cmp.Or(c.Listen, app.DefaultListen), c.TLSCert != "") + "/readyz"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	// The certificate is for the server's public name, and the probe sends nothing secret.
	client := http.Client{Timeout: 4 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	reply, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("not ready: %w", err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		var problem struct{ Detail string }
		_ = json.NewDecoder(reply.Body).Decode(&problem)
		return fmt.Errorf("not ready: %s", cmp.Or(problem.Detail, reply.Status))
	}
	return nil
}
