package handlers

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/jobs"
)

const problemType = "application/problem+json"

// A problem is an error reply, as in RFC 9457.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Code   string `json:"code" doc:"Stable, for programs."`
	Detail string `json:"detail" doc:"The cause, for people."`
	Field  string `json:"field,omitempty" doc:"The field at fault."`
}

func newProblem(status int, code, detail string) *problem {
	return &problem{Title: http.StatusText(status), Status: status, Code: code, Detail: detail}
}

func unavailable(detail string) *problem {
	return newProblem(http.StatusServiceUnavailable, "unavailable", detail)
}

func (p *problem) Error() string             { return p.Detail }
func (p *problem) GetStatus() int            { return p.Status }
func (p *problem) ContentType(string) string { return problemType }

func (p *problem) GetHeaders() http.Header {
	switch p.Status {
	case http.StatusUnauthorized:
		return http.Header{"Www-Authenticate": {"Bearer"}}
	case http.StatusServiceUnavailable:
		return http.Header{"Retry-After": {"1"}}
	case http.StatusRequestEntityTooLarge:
		return http.Header{"Connection": {"close"}} // or net/http reads on before it replies
	}
	return nil
}

// write is for a reply that does not go through huma.
func (p *problem) write(w http.ResponseWriter) {
	maps.Copy(w.Header(), p.GetHeaders())
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p)
}

// problemOf is the one mapping of errors to HTTP. The cause of a 5xx goes only to the log.
func (a *api) problemOf(ctx context.Context, route string, err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if refusal, ok := errors.AsType[*jobs.Error](err); ok {
		p := newProblem(statusOf(refusal), refusal.Code, refusal.Error())
		p.Field = refusal.Field
		return p
	}
	pgErr, _ := errors.AsType[*pgconn.PgError](err)
	switch {
	case errors.Is(err, tokens.ErrUnknown):
		return newProblem(http.StatusUnauthorized, "unauthorized", err.Error()+": send a valid one as Authorization: Bearer")
	case errors.Is(ctx.Err(), context.Canceled):
		return unavailable("the client has gone")
	case db.Unavailable(err), pgErr != nil && strings.HasPrefix(pgErr.Code, "40"): // 40: rolled back, as after a deadlock
		a.Logger.WarnContext(ctx, "request found the database unavailable", "route", route, "error", err)
		return unavailable("the database is away or busy, and may or may not have taken the request: send it again, with the same key")
	}
	a.Logger.ErrorContext(ctx, "request failed", "route", route, "error", err)
	return newProblem(http.StatusInternalServerError, "internal", "the server failed: its log has the cause")
}

func statusOf(refusal *jobs.Error) int {
	switch {
	case errors.Is(refusal, jobs.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(refusal, jobs.ErrForbidden):
		return http.StatusForbidden
	case errors.Is(refusal, jobs.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(refusal, jobs.ErrConflict):
		return http.StatusConflict
	}
	return http.StatusUnprocessableEntity
}

// restateHumaError turns huma's refusal of a parameter into a problem, without replacing its global NewError.
func restateHumaError(_ huma.Context, _ string, value any) (any, error) {
	model, ok := value.(*huma.ErrorModel)
	if !ok {
		return value, nil
	}
	p := newProblem(model.Status, "invalid_value", model.Detail)
	if len(model.Errors) > 0 {
		first := model.Errors[0]
		_, p.Field, _ = strings.Cut(first.Location, ".")
		p.Detail = p.Field + ": " + first.Message
	}
	return p, nil
}
