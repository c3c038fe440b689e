package request

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/jobs"
)

// Status is the one mapping of errors to HTTP. A 503 may pass if the request is sent again.
func Status(err error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, tokens.ErrUnknown):
		return http.StatusUnauthorized
	case errors.Is(err, jobs.ErrForbidden):
		return http.StatusForbidden
	case errors.Is(err, jobs.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, jobs.ErrConflict):
		return http.StatusConflict
	case errors.Is(err, jobs.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, jobs.ErrInvalid):
		return http.StatusUnprocessableEntity
	case db.Unavailable(err), rolledBack(err), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// rolledBack reports whether the database gave the transaction up, as after a deadlock.
func rolledBack(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && strings.HasPrefix(pgErr.Code, "40")
}
