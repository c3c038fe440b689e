package apply

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/jobs"
)

// A kind says how to read, put and delete things that are stored as S, and declared as B.
type kind[S, B any] struct {
	name string // as in its routes
	// list returns those that the caller may see, by name.
	list func(context.Context, jobs.DB) (map[string]S, error)
	// show returns the body that declares a stored thing, with its secrets hidden.
	show func(S) B
	// put is given the zero S for a thing that is new. It also returns the fields whose hidden values have changed.
	put    func(ctx context.Context, tx pgx.Tx, name string, body B, old S) (now S, secrets []string, err error)
	remove func(ctx context.Context, tx pgx.Tx, old S) error

	// The rest may be nil.

	// settle gives a body the stored value of each field that a put would leave alone,
	// or that is only written another way. It returns a note if that may come as a surprise.
	settle func(body *B, old S) (note string)
	// caveat returns a note on what a stored thing still needs, if anything.
	caveat func(S) string
	// uses returns the things that must be put before this one.
	uses func(B) []reference
	// sealed reports whether a thing is encrypted with a key that this node lacks.
	sealed func(S) bool
	// builtIn reports whether a thing is there without having been declared. It is neither dumped nor pruned.
	builtIn func(S) bool
}

func (k kind[S, B]) isSealed(thing S) bool  { return k.sealed != nil && k.sealed(thing) }
func (k kind[S, B]) isBuiltIn(thing S) bool { return k.builtIn != nil && k.builtIn(thing) }

func (k kind[S, B]) listRoute() string   { return "GET /v1/" + k.name }
func (k kind[S, B]) putRoute() string    { return "PUT /v1/" + k.name + "/{name}" }
func (k kind[S, B]) deleteRoute() string { return "DELETE /v1/" + k.name + "/{name}" }

// dump returns nil for a kind that the caller may not list.
func (k kind[S, B]) dump(ctx context.Context, a Applier) (bodies map[string]Body[B], err error) {
	if allowed := a.Allow(k.listRoute()) == nil; !allowed {
		return nil, nil
	}
	stored, err := k.list(ctx, a.Pool)
	bodies = make(map[string]Body[B], len(stored))
	for name, thing := range stored {
		if k.isSealed(thing) {
			detail := fmt.Sprintf("%s.%s is encrypted with a key that this node lacks: add that to DUETIME_ENCRYPTION_KEY", k.name, name)
			return nil, &jobs.Error{Kind: jobs.ErrConflict, Code: "sealed", Detail: detail}
		} else if !k.isBuiltIn(thing) {
			bodies[name] = Body[B]{encode(k.show(thing))}
		}
	}
	return bodies, err
}

// everyPage reads a list to its end.
func everyPage[S any](read func(jobs.Page) ([]S, string, error), nameOf func(S) string) (map[string]S, error) {
	all := map[string]S{}
	for page := (jobs.Page{Limit: jobs.MaxPage}); ; {
		things, next, err := read(page)
		for _, thing := range things {
			all[nameOf(thing)] = thing
		}
		if page.Cursor = next; err != nil || next == "" {
			return all, err
		}
	}
}
