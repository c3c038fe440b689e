package handlers

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/server/apply"
	"github.com/duetime/duetime/internal/server/functions/sandbox"
	"github.com/duetime/duetime/internal/server/strictjson"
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
	Line   int    `json:"line,omitempty" doc:"Of a mistake in a function's source, from 1."`
	Column int    `json:"column,omitempty"`

	Refusals []apply.Refusal `json:"refusals,omitempty" doc:"From /v1/apply: one for each thing that is at fault."`
}

func newProblem(status int, code, detail string) *problem {
	return &problem{Title: http.StatusText(status), Status: status, Code: code, Detail: detail}
}

func unavailable(detail string) *problem {
	return newProblem(http.StatusServiceUnavailable, "unavailable", detail)
}

// Unavailable answers as the API does when it cannot serve: a 503 problem, with Retry-After.
func Unavailable(w http.ResponseWriter, detail string) { unavailable(detail).write(w) }

func (p *problem) Error() string             { return p.Detail }
func (p *problem) GetStatus() int            { return p.Status }
func (p *problem) ContentType(string) string { return problemType }

func (p *problem) GetHeaders() http.Header {
	switch p.Status {
	case http.StatusUnauthorized:
		return http.Header{"Www-Authenticate": {"Bearer"}}
	case http.StatusServiceUnavailable:
		if p.Code == codeTooManyStreams {
			// Left open, the connections of refused clients would use up those that the limit spares.
			return http.Header{"Retry-After": {"5"}, "Connection": {"close"}}
		}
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

// problemOf words an error for the caller. The cause of a 5xx goes only to the log.
func (a *api) problemOf(ctx context.Context, route string, err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if detail, ok := errors.AsType[strictjson.Malformed](err); ok {
		return newProblem(http.StatusBadRequest, "malformed", string(detail))
	}
	status := request.Status(err)
	switch refusal, refused := errors.AsType[*jobs.Error](err); {
	case refused:
		p := newProblem(status, refusal.Code, refusal.Error())
		p.Field = refusal.Field
		if mistake, ok := errors.AsType[*sandbox.SyntaxError](err); ok {
			p.Line, p.Column = mistake.Line, mistake.Column
		}
		return p
	case status == http.StatusUnauthorized:
		return newProblem(status, "unauthorized", err.Error()+": send a valid one as Authorization: Bearer")
	case errors.Is(ctx.Err(), context.Canceled):
		return unavailable("the client has gone")
	case status == http.StatusServiceUnavailable:
		a.Logger.WarnContext(ctx, "request found the database unavailable", "route", route, "error", err)
		return unavailable("the database is away or busy, and may or may not have taken the request: send it again, with the same key")
	}
	a.Logger.ErrorContext(ctx, "request failed", "route", route, "error", err)
	return newProblem(status, "internal", "the server failed: its log has the cause")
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
