package handlers

import (
	"cmp"
	"context"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
	"github.com/gin-gonic/gin"

	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/jobs"
)

const (
	// databaseTimeout is how long a request waits for the database before it gets a 503.
	databaseTimeout = 3 * time.Second
	// countTimeout is that wait for a request that counts a queue's tasks, which an old snapshot makes slow.
	countTimeout = 20 * time.Second
	// replyTimeout is how long a client has to take its reply.
	replyTimeout = 30 * time.Second
)

// An operation describes a route.
type operation struct {
	route   string // method and path, as "GET /v1/tasks/{key}"
	id      string // the method's name in a generated client
	summary string

	scope       tokens.Scope
	clusterWide bool // refuses a token with a key prefix
	public      bool // takes no token
	stream      bool // counts towards maxStreams
	waits       bool // its handler sets its own deadlines, and takes its turn at the database for each statement

	statuses     []int         // of success, the usual one first; 200
	timeout      time.Duration // for the handler and any stream that it returns; databaseTimeout
	maxBody      int64         // defaultMaxBody
	optionalBody bool
}

func (op operation) need() tokens.Need {
	return tokens.Need{Scope: op.scope, ClusterWide: op.clusterWide}
}

// reply is a handler's output.
type reply[T any] struct {
	Status int
	Body   T
}

func ok[T any](value T) *reply[T] { return &reply[T]{http.StatusOK, value} }

// createdOr answers 201 for what is new, and 200 for what was there already.
func createdOr[T any](created bool, value T) *reply[T] {
	if created {
		return &reply[T]{http.StatusCreated, value}
	}
	return ok(value)
}

// An exchange is one request, for the steps around its handler.
type exchange struct {
	*gin.Context
	end    context.CancelFunc // of the handler's context, which a stream goes on using
	opened func()             // lets the next stream open
}

type exchangeKey struct{}

// route adds a route. The input I has huma's path, query and header tags, and
// embeds [jsonBody] if there is one. The handler's context has the caller, the
// keyring and a deadline, and any error that it returns becomes a [problem].
func route[I, O any](a *api, op operation, handler func(context.Context, *I) (*O, error)) {
	a.needs[op.route] = op.need()
	described := op.describe()
	described.Middlewares = huma.Middlewares{a.admit(op)}
	sample, hasBody := any(new(I)).(bodied)
	if hasBody {
		described.RequestBody = new(huma.RequestBody)
	}

	huma.Register(a.huma, described, func(ctx context.Context, in *I) (*O, error) {
		x := ctx.Value(exchangeKey{}).(*exchange)
		defer x.opened()
		if op.waits {
			x.opened() // or a client that is slow with its body would hold up every stream
		}
		err := op.read(x.Request, in)
		if err != nil {
			return nil, a.problemOf(ctx, op.route, err)
		}
		if !op.waits {
			leave, refusal := a.admission.enter(ctx)
			if refusal != nil {
				return nil, refusal
			}
			defer func() { leave(!db.Unavailable(err)) }()
			ctx = op.withDeadline(ctx, x)
		}
		out, err := handler(ctx, in)
		if err != nil {
			return nil, a.problemOf(ctx, op.route, err)
		}
		return out, nil
	})

	// Described only now: huma reads any body that it knows of at registration.
	if hasBody {
		schema := a.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeOf(sample.body()).Elem(), true, op.id+"Request")
		*described.RequestBody = huma.RequestBody{Required: !op.optionalBody, Content: map[string]*huma.MediaType{"application/json": {Schema: schema}}}
	}
	// huma has filled in the usual status. The others have the same body.
	for _, status := range op.statuses {
		usual := described.Responses[strconv.Itoa(described.DefaultStatus)]
		described.Responses[strconv.Itoa(status)] = &huma.Response{Description: http.StatusText(status), Content: usual.Content}
	}
}

// withDeadline starts the time that an admitted request has.
func (op operation) withDeadline(ctx context.Context, x *exchange) context.Context {
	timeout := cmp.Or(op.timeout, databaseTimeout)
	_ = http.NewResponseController(x.Writer).SetWriteDeadline(time.Now().Add(timeout + replyTimeout))
	if op.timeout == 0 {
		// A short request is seen through even if its client has gone: cutting it off would cost its connection.
		ctx = context.WithoutCancel(ctx)
	}
	ctx, x.end = context.WithTimeout(ctx, timeout)
	return ctx
}

func (op operation) describe() huma.Operation {
	method, path, _ := strings.Cut(op.route, " ")
	tag, _, _ := strings.Cut(strings.TrimPrefix(path, "/v1")[1:], "/")
	described := huma.Operation{
		Method: method, Path: path, OperationID: op.id, Summary: op.summary, Tags: []string{tag},
		DefaultStatus: http.StatusOK, Responses: map[string]*huma.Response{},
	}
	if len(op.statuses) > 0 {
		described.DefaultStatus = op.statuses[0]
	}
	if !op.public {
		described.Security = []map[string][]string{{"token": {string(op.scope)}}}
	}
	if op.clusterWide {
		described.Description = "Not open to a token with a key prefix."
	}
	return described
}

// admit checks the caller before anything of the request is parsed or read.
func (a *api) admit(op operation) func(huma.Context, func(huma.Context)) {
	return func(c huma.Context, next func(huma.Context)) {
		x := &exchange{Context: humagin.Unwrap(c), end: func() {}, opened: func() {}}
		defer func() { x.end() }()
		x.Request.Pattern = op.route // as an http.ServeMux would, for middleware to read
		x.Header("Cache-Control", "no-store")
		x.Header("X-Content-Type-Options", "nosniff")

		ctx := c.Context()
		if op.stream {
			opened, closed, err := a.streams.enter(ctx)
			if err != nil {
				a.problemOf(ctx, op.route, err).write(x.Writer)
				return
			}
			x.opened = opened
			defer closed()
		}
		if !op.public {
			token, err := a.authorize(x.Request, op.need())
			if err != nil {
				a.problemOf(ctx, op.route, err).write(x.Writer)
				return
			}
			ctx = tokens.With(ctx, token)
		}
		next(huma.WithContext(c, context.WithValue(jobs.WithKeyring(ctx, a.Keyring), exchangeKey{}, x)))
	}
}

func (a *api) authorize(r *http.Request, need tokens.Need) (tokens.Token, error) {
	ctx, cancel := context.WithTimeout(r.Context(), databaseTimeout)
	defer cancel()
	token, err := a.Tokens.Authenticate(ctx, tokens.Bearer(r.Header))
	if err != nil {
		return token, err
	}
	return token, token.Allow(need)
}
