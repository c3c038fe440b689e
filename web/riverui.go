package web

import (
	"context"
	"net/http"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"riverqueue.com/riverui"

	"github.com/duetime/duetime/db"
)

const (
	riverUIPath = "/riverui"
	// River UI adds style elements as it runs.
	riverUIPolicy = policy + "; style-src-elem 'self' 'unsafe-inline'"
)

// riverUIRoutes adds River's own inspector. It is never started: that only keeps
// counts warm by scanning the table, and without it they are read when asked for.
func (s *site) riverUIRoutes() error {
	client, err := river.NewClient(riverpgxv5.New(s.Pool), &river.Config{Schema: db.Schema, Logger: s.Logger})
	if err != nil {
		return err
	}
	ui, err := riverui.NewHandler(&riverui.HandlerOpts{Endpoints: riverui.NewEndpoints(client, nil), Logger: s.Logger, Prefix: s.prefix + riverUIPath})
	if err != nil {
		return err
	}
	s.mux.Handle(riverUIPath, http.RedirectHandler(s.prefix+riverUIPath+"/", http.StatusSeeOther))
	s.mux.Handle(riverUIPath+"/", s.guard(administering, func(v *visit) {
		ctx, cancel := context.WithTimeout(v.Context(), databaseTimeout)
		defer cancel()
		// It has one prefix, for the links that it writes and for the paths that it expects.
		r := v.Clone(ctx)
		r.URL.Path, r.URL.RawPath = s.prefix+r.URL.Path, ""
		v.w.Header().Set("Content-Security-Policy", riverUIPolicy)
		ui.ServeHTTP(v.w, r)
	}))
	return nil
}
