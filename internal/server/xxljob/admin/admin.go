// Package admin stands in for xxl-job's admin, towards executors that are unchanged.
//
// A task's attempt chooses an address, becomes a run, and is sent (dispatch.go).
// From then on no node holds it. Every second or so some node takes the run for
// one poll, which asks the executor about it and copies its log (poll.go). The
// executor's callback is only stored (serve.go), and the next poll ends the
// attempt. db/sql/xxl_job.sql has the rules that make this safe.
package admin

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/singleflight"

	"github.com/duetime/duetime/internal/egress"
	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/internal/server/xxljob/protocol"
	"github.com/duetime/duetime/internal/server/xxljob/registry"
	"github.com/duetime/duetime/jobs"
)

// Config says how executors are reached. Only RootCAs and Keyring may be zero.
type Config struct {
	// Token is the executors' accessToken.
	Token   string
	Policy  egress.Policy
	RootCAs *x509.CertPool
	// Pool serves the executors' requests, and Model gives the settings of the admin's own pools.
	Pool, Model *pgxpool.Pool
	Keyring     *jobs.Keyring
	Logger      *slog.Logger
}

const (
	// concurrency is how many attempts a node dispatches at once, and how many runs it polls.
	concurrency = 1024
	// databaseTimeout bounds each statement.
	databaseTimeout = 3 * time.Second
	// registerEvery is how often an executor registers, and sends again the callbacks that have failed.
	registerEvery = 30 * time.Second
)

// Admin is one node's part.
type Admin struct {
	config    Config
	transport *egress.Transport
	client    protocol.Client
	// Starts have a pool of their own, so that a burst of ends does not make them late.
	starts  *pgxpool.Pool
	reads   singleflight.Group // of apps
	watcher *watcher
}

// New returns an admin, which connects to the database on first use.
func New(ctx context.Context, config Config) (*Admin, error) {
	starts, err := postgres.Open(ctx, postgres.Own(postgres.Like(config.Model, "duetime xxl-job starts", 4)))
	if err != nil {
		return nil, err
	}
	polls, err := postgres.Open(ctx, postgres.Own(postgres.Like(config.Model, "duetime xxl-job polls", 2)))
	if err != nil {
		starts.Close()
		return nil, err
	}
	transport := egress.NewTransport(config.Policy, config.RootCAs, 64)
	client := protocol.Client{Transport: transport, Token: config.Token}
	watcher := newWatcher(jobs.WithKeyring(ctx, config.Keyring), polls, client, config.Logger)
	return &Admin{config: config, transport: transport, client: client, starts: starts, watcher: watcher}, nil
}

// Handle gives the runner the executor xxl-job, and the duties that go with it.
func (a *Admin) Handle(runner *jobs.Runner) {
	jobs.Define[json.RawMessage](registry.Executor).Handle(runner, a.dispatch, jobs.Limits{Concurrency: concurrency})
	runner.Duty(watchDuty, a.watcher.step)
	runner.Duty(registry.ReviewDuty, a.review)
}

func (a *Admin) review(ctx context.Context, _ *pgxpool.Pool) (time.Duration, error) {
	err := registry.Review(ctx, a.config.Pool, a.refusalOf)
	// After duetime has been away, the lapsed registrations are what makes tasks wait for their executors.
	if err == nil && a.watcher.watchedFor(resendGrace) {
		err = registry.Forget(ctx, a.config.Pool)
	}
	return registerEvery, err
}

// Close waits for the polls that are under way. The runner must have stopped.
func (a *Admin) Close() {
	a.watcher.close()
	a.starts.Close()
	a.transport.CloseIdleConnections()
}

// refusalOf returns why the policy rules an address out, or "". It is for showing: each dial is checked anyway.
func (a *Admin) refusalOf(ctx context.Context, address string) string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	u, err := url.Parse(address)
	if err == nil {
		err = a.config.Policy.CheckHost(ctx, u.Hostname())
	}
	if errors.Is(err, egress.ErrRefused) {
		return fmt.Sprintf("%v (see DUETIME_WEBHOOK_ALLOW and DUETIME_WEBHOOK_DENY)", err)
	}
	return ""
}
