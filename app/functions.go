package app

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/egress"
	"github.com/duetime/duetime/internal/server/functions"
	"github.com/duetime/duetime/internal/server/functions/engine"
	"github.com/duetime/duetime/jobs"
)

// addFunctions has the runner run the stored functions.
func (s *Server) addFunctions(ctx context.Context, runner *jobs.Runner) (err error) {
	c := s.config
	url := strings.TrimSpace(c.FunctionsDatabaseURL)
	if url == "" && s.db.private != nil {
		if url, err = engine.MakeRole(ctx, s.db.private.URL()); err != nil {
			return err
		}
	}
	transport := egress.NewTransport(c.addresses, c.callbackCAs, functions.DefaultConcurrency)
	s.functions, err = engine.New(ctx, engine.Config{
		Pool: s.db.pool, Model: s.db.plain, DatabaseURL: url, Transport: transport,
		Tokens: s.tokens, Rules: request.Rules{Zone: c.zone}, TicketKey: s.reports.Key, Lease: cmp.Or(c.Lease, 6*time.Second),
	})
	if err != nil {
		return err
	}
	s.onStop(transport.CloseIdleConnections)
	s.onStop(s.functions.Close)
	runner.HandleFunctions(s.functions.Run)
	return nil
}
