package web

import (
	"context"
	"net/http"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"riverqueue.com/riverui"

	"github.com/duetime/duetime/db"
)

const (
	riverUIPath    = "/riverui"
	riverUITimeout = 10 * time.Second
)

// riverUI returns River's own inspector. It is never started: that only keeps
// counts warm by scanning the table, and without it they are read when asked for.
func (s *site) riverUI() (http.Handler, error) {
	client, err := river.NewClient(riverpgxv5.New(s.Pool), &river.Config{Schema: db.Schema, Logger: s.Logger})
	if err != nil {
		return nil, err
	}
	ui, err := riverui.NewHandler(&riverui.HandlerOpts{Endpoints: riverui.NewEndpoints(client, nil), Logger: s.Logger, Prefix: s.Prefix + riverUIPath})
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), riverUITimeout)
		defer cancel()
		// It has one prefix, for the links that it writes and for the paths that it expects.
		r = r.Clone(ctx)
		r.URL.Path, r.URL.RawPath = s.Prefix+r.URL.Path, ""
		ui.ServeHTTP(w, r)
	}), nil
}
