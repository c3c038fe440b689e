package handlers

import (
	"context"
	"io"
	"net/http"
	"time"
)

// Healthy answers /healthz: the process is up, whatever the database does.
func Healthy(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

// Ready answers /readyz with what check finds, promptly. Anyone may read its error.
func Ready(check func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
		defer cancel()
		if err := check(ctx); err != nil {
			unavailable(err.Error()).write(w)
			return
		}
		Healthy(w, r)
	}
}

// Starting answers any request with a 503, until a server has its database.
func Starting(w http.ResponseWriter, _ *http.Request) {
	unavailable("the server is starting, or waiting for its database").write(w)
}
