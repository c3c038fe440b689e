package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/internal/server/alerts"
	"github.com/duetime/duetime/internal/server/functions/engine"
	"github.com/duetime/duetime/internal/server/tracing"
	"github.com/duetime/duetime/internal/server/xxljob/admin"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

// Server is a running node.
type Server struct {
	config     settings
	front      *front
	db         database
	listenPool *pgxpool.Pool // nil unless LISTEN has a URL of its own
	runner     *jobs.Runner
	tokens     *tokens.Store
	functions  *engine.Engine
	xxlJob     *admin.Admin // nil while it is off
	reports    webhook.Reports
	alerts     *alerts.Watcher
	tracer     *tracing.Tracer // nil while tracing is off
	generated  string          // the admin token, if this start made it

	cleanups []func()
	stop     context.CancelFunc
	stopping <-chan struct{}
	stopped  chan struct{}
	err      error // why it stopped, if it was not asked to
}

// Start returns a server that is ready, having waited for its database if need
// be. It runs until ctx ends or [Server.Stop] is called.
func Start(ctx context.Context, config Config) (*Server, error) {
	if config.Once {
		return nil, errors.New("--once starts no server: call Run in place of Start")
	}
	settings, err := config.read()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	s := &Server{config: settings, stop: stop, stopping: ctx.Done(), stopped: make(chan struct{})}
	if err := s.start(ctx); err != nil {
		stop()
		return nil, errors.Join(err, s.release())
	}
	s.config.Logger.Info("duetime is ready", "url", s.URL(), "role", s.config.Role)
	go s.watch()
	return s, nil
}

func (s *Server) start(ctx context.Context) (err error) {
	if s.front, err = listen(ctx, s.config); err != nil {
		return err
	}
	s.onStop(s.front.stop)
	if s.config.Role != RoleWorker { // A worker's own address takes no reports.
		s.config.PublicURL = cmp.Or(s.config.PublicURL, s.URL())
	}

	if s.db, err = s.config.open(ctx, s.config.Logger); err != nil {
		return err
	}
	if err := s.db.await(ctx, s.config.Logger); err != nil {
		return err
	}
	if err := s.prepare(ctx); err != nil {
		return err
	}
	if s.runner, err = s.newRunner(ctx); err != nil {
		return err
	}
	routes, err := s.newRoutes()
	if err != nil {
		return err
	}
	// It stops before the front does, so that a callback in flight can still call the API.
	stopRunner, err := s.runner.Start(jobs.WithKeyring(ctx, s.config.keyring))
	if err != nil {
		return err
	}
	s.onStop(stopRunner)

	// Last, so that no failure comes between making the token and showing it. A worker generates none.
	if s.config.Role != RoleWorker || s.config.Token != "" {
		if err := s.settleAdminToken(ctx); err != nil {
			return err
		}
	}
	s.front.routes.Store(&routes)
	return nil
}

func (s *Server) settleAdminToken(ctx context.Context) (err error) {
	if s.generated, err = s.tokens.UseAdmin(ctx, s.config.Token); err != nil || s.generated == "" {
		return err
	}
	dir, err := s.config.Dir()
	if err == nil {
		err = tokens.Save(dir, s.generated)
	}
	if err != nil {
		s.config.Logger.Warn("the admin token is not saved, so the command line will need DUETIME_TOKEN", "error", err)
	}
	return nil
}

// onStop adds a step to the stop. The steps are taken last first.
func (s *Server) onStop(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *Server) release() error {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	if s.tracer != nil {
		s.tracer.Stop()
	}
	return s.db.close()
}

func (s *Server) watch() {
	defer close(s.stopped)
	var cause error
	select {
	case <-s.stopping:
		s.config.Logger.Info("stopping: running tasks finish first")
	case <-s.front.ended:
		cause = fmt.Errorf("serve HTTP: %w", s.front.err)
	case <-s.runner.Refused():
		cause = s.runner.Err()
	case <-s.db.died():
		cause = errors.New("the private PostgreSQL has exited; its data is kept for the next start")
	}
	s.stop()
	s.err = errors.Join(cause, s.release())
}

// URL returns where this machine reaches the server.
func (s *Server) URL() string { return s.front.url }

// Token returns the admin token: the configured one, or else the generated one
// if this start made it or the data folder has it.
func (s *Server) Token() string {
	var saved string
	if dir, err := s.config.Dir(); err == nil {
		saved, _ = tokens.Saved(dir)
	}
	return cmp.Or(s.config.Token, s.generated, saved)
}

// Pool returns a pool to the server's database, with that database's own defaults. It is open until the server stops.
func (s *Server) Pool() *pgxpool.Pool { return s.db.plain }

// Wait returns when the server has stopped, with the cause if it was not asked to.
func (s *Server) Wait() error {
	<-s.stopped
	return s.err
}

// Stop lets running tasks and requests finish, then stops the server. It may be called again.
func (s *Server) Stop() error {
	s.stop()
	return s.Wait()
}
