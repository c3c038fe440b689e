// Package rest declares the routes of the HTTP API, with the shapes of input and
// reply that they share. The OpenAPI document is made from the same types.
package rest

import (
	"context"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/duetime/duetime/app/tokens"
)

// CountTimeout is the timeout of a request that counts a queue's tasks, which an old snapshot makes slow.
const CountTimeout = 20 * time.Second

// An Operation describes a route.
type Operation struct {
	Route   string // method and path, as "GET /v1/tasks/{key}"
	ID      string // the method's name in a generated client
	Summary string

	Need   tokens.Need
	Public bool // takes no token
	Stream bool // counts towards the node's limit of open streams
	Waits  bool // its handler sets its own deadlines, and takes its turn at the database for each statement

	Statuses     []int         // of success, the usual one first; 200 by default
	Timeout      time.Duration // for the handler and any stream that it returns; 3s by default
	MaxBody      int64         // in bytes; 1 MiB by default
	OptionalBody bool
}

// A Router is an API, with the steps that its server takes around every handler.
type Router struct {
	huma.API
	// Admit returns the middleware that checks the caller, before anything of the request is parsed.
	Admit func(Operation) func(huma.Context, func(huma.Context))
	// Call completes the input with [Operation.Read], runs the handler, and words its error for the caller.
	Call func(ctx context.Context, op Operation, in any, handler func(context.Context) error) error
}

// Route adds a route. The input I has huma's path, query and header tags, and embeds [JSONBody] if there is one.
func Route[I, O any](r Router, handler func(context.Context, *I) (*O, error), op Operation) {
	described := op.describe()
	described.Middlewares = huma.Middlewares{r.Admit(op)}
	sample, hasBody := any(new(I)).(bodied)
	if hasBody {
		described.RequestBody = new(huma.RequestBody)
	}

	huma.Register(r.API, described, func(ctx context.Context, in *I) (out *O, err error) {
		err = r.Call(ctx, op, in, func(ctx context.Context) (err error) {
			out, err = handler(ctx, in)
			return err
		})
		return out, err
	})

	// Described only now: huma reads any body that it knows of at registration.
	if hasBody {
		schema := r.OpenAPI().Components.Schemas.Schema(reflect.TypeOf(sample.body()).Elem(), true, op.ID+"Request")
		described.RequestBody.Required = !op.OptionalBody
		described.RequestBody.Content = map[string]*huma.MediaType{"application/json": {Schema: schema}}
	}
	// huma has filled in the usual status. The others have the same body.
	for _, status := range op.Statuses {
		usual := described.Responses[strconv.Itoa(described.DefaultStatus)]
		described.Responses[strconv.Itoa(status)] = &huma.Response{Description: http.StatusText(status), Content: usual.Content}
	}
}

func (op Operation) describe() huma.Operation {
	method, path, _ := strings.Cut(op.Route, " ")
	tag, _, _ := strings.Cut(strings.TrimPrefix(path, "/v1")[1:], "/")
	described := huma.Operation{
		Method: method, Path: path, OperationID: op.ID, Summary: op.Summary, Tags: []string{tag},
		DefaultStatus: http.StatusOK, Responses: map[string]*huma.Response{},
	}
	if len(op.Statuses) > 0 {
		described.DefaultStatus = op.Statuses[0]
	}
	if !op.Public {
		described.Security = []map[string][]string{{"token": {string(op.Need.Scope)}}}
	}
	if op.Need.ClusterWide {
		described.Description = "Not open to a token with a key prefix."
	}
	return described
}
