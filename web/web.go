// Package web is what a browser sees: the sign-in page, and River UI behind it.
package web

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/app/tokens"
)

// Config is what the pages show. Pool and Tokens are required.
type Config struct {
	Pool   *pgxpool.Pool
	Tokens *tokens.Store
	// Prefix is the path under which a browser reaches the pages, such as
	// "/duetime". Requests must arrive with it stripped.
	Prefix string
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

type site struct{ Config }

// New returns the pages.
func New(config Config) (http.Handler, error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	s := &site{config}
	riverUI, err := s.riverUI()
	if err != nil {
		return nil, fmt.Errorf("set up River UI: %w", err)
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /sign-in", s.showSignIn)
	mux.HandleFunc("POST /sign-in", s.signIn)
	mux.HandleFunc("POST /sign-out", s.signOut)
	mux.Handle("GET /{$}", s.guard(tokens.Need{Scope: tokens.Read}, http.RedirectHandler(s.Prefix+riverUIPath+"/", http.StatusSeeOther)))
	mux.Handle(riverUIPath, http.RedirectHandler(s.Prefix+riverUIPath+"/", http.StatusSeeOther))
	mux.Handle(riverUIPath+"/", s.guard(tokens.Need{Scope: tokens.Admin, ClusterWide: true}, riverUI))
	return http.NewCrossOriginProtection().Handler(unframed(mux)), nil
}

// unframed keeps another site from framing the pages to borrow a click.
func unframed(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Frame-Options", "DENY")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		next.ServeHTTP(w, r)
	})
}
