package handlers

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
	"github.com/gin-gonic/gin"

	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/jobs"
)

const (
	// databaseTimeout is how long a request waits for the database before it gets a 503.
	databaseTimeout = 3 * time.Second
	// replyTimeout is how long a client has to take its reply.
	replyTimeout = 30 * time.Second
)

// A requestState is what the steps around a handler share.
type requestState struct {
	*gin.Context
	end    context.CancelFunc // of the handler's context, which a stream goes on using
	opened func()             // lets the next stream open
}

type requestStateKey struct{}

// call reads a request's body into its input, and runs its handler when its turn at the database has come.
// The handler's context has the caller, the keyring and a deadline, and any error that it returns becomes a [problem].
func (a *api) call(ctx context.Context, op rest.Operation, in any, handler func(context.Context) error) error {
	state := ctx.Value(requestStateKey{}).(*requestState)
	defer state.opened()
	if op.Waits {
		state.opened() // or a client that is slow with its body would hold up every stream
	}
	err := op.Read(state.Request, in)
	if err != nil {
		return a.problemOf(ctx, op.Route, err)
	}
	if !op.Waits {
		leave, refusal := a.admission.enter(ctx)
		if refusal != nil {
			return refusal
		}
		defer func() { leave(!db.Unavailable(err)) }()
		ctx = state.withDeadline(ctx, op)
	}
	if err = handler(ctx); err != nil {
		return a.problemOf(ctx, op.Route, err)
	}
	return nil
}

// withDeadline starts the time that an admitted request has.
func (state *requestState) withDeadline(ctx context.Context, op rest.Operation) context.Context {
	timeout := cmp.Or(op.Timeout, databaseTimeout)
	_ = http.NewResponseController(state.Writer).SetWriteDeadline(time.Now().Add(timeout + replyTimeout))
	if op.Timeout == 0 {
		// A short request is seen through even if its client has gone: cutting it off would cost its connection.
		ctx = context.WithoutCancel(ctx)
	}
	ctx, state.end = context.WithTimeout(ctx, timeout)
	return ctx
}

// admit checks the caller before anything of the request is parsed or read.
func (a *api) admit(op rest.Operation) func(huma.Context, func(huma.Context)) {
	return func(c huma.Context, next func(huma.Context)) {
		state := &requestState{Context: humagin.Unwrap(c), end: func() {}, opened: func() {}}
		defer func() { state.end() }()
		state.Request.Pattern = op.Route // as an http.ServeMux would, for middleware to read
		state.Header("Cache-Control", "no-store")
		state.Header("X-Content-Type-Options", "nosniff")

		ctx := c.Context()
		if op.Stream {
			opened, closed, err := a.streams.enter(ctx)
			if err != nil {
				a.problemOf(ctx, op.Route, err).write(state.Writer)
				return
			}
			state.opened = opened
			defer closed()
		}
		if !op.Public {
			token, err := a.authorize(state.Request, op.Need)
			if err != nil {
				a.problemOf(ctx, op.Route, err).write(state.Writer)
				return
			}
			ctx = tokens.With(ctx, token)
		}
		next(huma.WithContext(c, context.WithValue(jobs.WithKeyring(ctx, a.Keyring), requestStateKey{}, state)))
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
