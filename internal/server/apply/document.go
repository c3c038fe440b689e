package apply

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs"
)

// MaxSize is the most bytes of a [Request] as JSON.
const MaxSize = 32 << 20

// Document declares things by kind and name. A kind that is nil is not listed, and so is never pruned.
type Document struct {
	Queues    map[string]Body[request.QueueSettings] `json:"queues,omitzero"`
	Endpoints map[string]Body[request.Endpoint]      `json:"endpoints,omitzero" doc:"A credential that reads REDACTED stays as it is stored."`
	Calendars map[string]Body[request.Calendar]      `json:"calendars,omitzero"`
	Functions map[string]Body[request.Function]      `json:"functions,omitzero"`
	Schedules map[string]Body[request.Schedule]      `json:"schedules,omitzero" doc:"A header value or a password that reads REDACTED stays as it is stored."`
}

// Body is the JSON of a T. It is decoded apart from the others, so that one mistake does not hide the next.
type Body[T any] struct{ json.RawMessage }

// Schema describes the type in the OpenAPI document.
func (Body[T]) Schema(registry huma.Registry) *huma.Schema {
	return registry.Schema(reflect.TypeFor[T](), true, "")
}

// Request is a document, and how to apply it.
type Request struct {
	Document
	DryRun bool `json:"dry_run,omitempty" doc:"Makes every check, and changes nothing."`
	Prune  bool `json:"prune,omitempty" doc:"Of each kind that is listed, deletes what is neither named nor in use."`
}

// Plan is what has been done, or in a dry run would be.
type Plan struct {
	Steps []Step `json:"steps" nullable:"false"`
}

// Action is what becomes of one thing.
type Action string

// The actions.
const (
	Create    Action = "create"
	Change    Action = "change"
	Delete    Action = "delete"
	Keep      Action = "keep" // It is not in the document, and cannot be pruned.
	Unchanged Action = "unchanged"
)

// Step is the part of a plan that concerns one thing.
type Step struct {
	Kind        string       `json:"kind" enum:"queues,endpoints,calendars,functions,schedules"`
	Name        string       `json:"name"`
	Action      Action       `json:"action" enum:"create,change,delete,keep,unchanged"`
	Differences []Difference `json:"differences,omitempty" doc:"Of a change."`
	Note        string       `json:"note,omitempty" doc:"Why it is kept, or what stays otherwise than the document has it."`
}

// Refusal is what is wrong with one thing, or without a name, with a whole kind.
type Refusal struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Field  string `json:"field,omitempty"`
	Code   string `json:"code"`
	Detail string `json:"detail"`

	cause *jobs.Error
}

func (r Refusal) String() string {
	return strings.Trim(r.Kind+"."+r.Name+"."+r.Field, ".") + ": " + r.Detail
}

// Refusals is the error of a document that was not applied. It has at least one.
type Refusals []Refusal

func (r Refusals) Error() string {
	if len(r) == 1 {
		return "nothing was changed: " + r[0].String()
	}
	return fmt.Sprintf("nothing was changed: %s; refusals has %d more", r[0], len(r)-1)
}

// Gravest returns the cause that stands for them all: a lack of rights, since no edit mends that, or else the first.
func (r Refusals) Gravest() *jobs.Error {
	for _, refusal := range r {
		if errors.Is(refusal.cause, jobs.ErrForbidden) {
			return refusal.cause
		}
	}
	return r[0].cause
}
