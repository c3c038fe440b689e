package apply

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/duetime/duetime/internal/server/strictjson"
	"github.com/duetime/duetime/jobs"
)

// A part is what a document has of one kind.
type part[S, B any] struct {
	kind[S, B]
	bodies map[string]Body[B]
}

func listed[S, B any](k kind[S, B], bodies map[string]Body[B]) part[S, B] {
	return part[S, B]{k, bodies}
}

func (p part[S, B]) putAll(ctx context.Context, r *run) error {
	if len(p.bodies) == 0 {
		return nil
	} else if err := r.Allow(p.listRoute()); err != nil {
		return r.refuse(reference{kind: p.name}, err)
	}
	stored, err := p.list(ctx, r.tx)
	if err != nil {
		return err
	}
	declared := map[string]B{}
	for _, name := range slices.Sorted(maps.Keys(p.bodies)) {
		var body B
		if err := strictjson.Decode(strictjson.NewDecoder(p.bodies[name].RawMessage), &body); err == nil {
			declared[name] = body
		} else if err := r.refuse(reference{p.name, name}, err); err != nil {
			return err
		}
	}
	order, loops := p.order(declared, stored)
	for _, name := range order {
		what := reference{p.name, name}
		old, exists := stored[name]
		step, err := p.putOne(ctx, r, name, declared[name], old, exists)
		switch {
		case err == nil:
			r.steps = append(r.steps, step)
			continue
		case lacksSomething(err) && loops[name] != "":
			err = jobs.Invalid("children", "%q leads back to this schedule, so neither can be declared first", loops[name])
		case lacksSomething(err) && p.uses != nil && slices.ContainsFunc(p.uses(declared[name]), func(used reference) bool { return r.refused[used] }):
			r.refused[what] = true // The fault is the other's, which has been reported.
			continue
		}
		if err := r.refuse(what, err); err != nil {
			return err
		}
	}
	return nil
}

// lacksSomething reports whether a thing was refused for naming another that does not exist.
func lacksSomething(err error) bool {
	refusal, ok := errors.AsType[*jobs.Error](err)
	return ok && strings.HasPrefix(refusal.Code, "unknown_")
}

// order returns the declared names, each after those of its kind that it uses, even by way
// of one that is only stored. loops has, for each name that closes a circle, the one that it uses.
func (p part[S, B]) order(declared map[string]B, stored map[string]S) (order []string, loops map[string]string) {
	loops = map[string]string{}
	done := map[string]bool{} // false while what it uses is being visited
	var visit func(name string)
	visit = func(name string) {
		if _, seen := done[name]; seen {
			return
		}
		done[name] = false
		body, isDeclared := declared[name]
		if old, isStored := stored[name]; isStored && !isDeclared {
			body = p.show(old)
		}
		if p.uses != nil {
			for _, used := range p.uses(body) {
				if used.kind != p.name {
					continue
				}
				if visit(used.name); !done[used.name] {
					loops[name] = used.name
				}
			}
		}
		if done[name] = true; isDeclared {
			order = append(order, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		visit(name)
	}
	return order, loops
}

func (p part[S, B]) putOne(ctx context.Context, r *run, name string, body B, old S, exists bool) (Step, error) {
	step := Step{Kind: p.name, Name: name, Action: Unchanged}
	if exists && p.settle != nil {
		step.Note = p.settle(&body, old)
	}
	if exists && p.caveat != nil {
		step.Note = p.caveat(old)
	}
	// What is exactly as a dump has it is not put. So it needs no right to change it, and
	// passes even if it could not be declared today, as a calendar whose dates are past could not.
	if exists && !p.isSealed(old) && len(differences(p.show(old), body)) == 0 {
		return step, nil
	}
	if err := r.Allow(p.putRoute()); err != nil {
		return step, err
	}
	err := r.attempt(ctx, func() error {
		now, secrets, err := p.put(ctx, r.tx, name, body, old)
		if err != nil {
			return err
		}
		if p.caveat != nil {
			step.Note = p.caveat(now)
		}
		if !exists {
			step.Action = Create
			return nil
		}
		// Both sides are read from the store, so neither has a secret of the request's.
		step.Differences = differences(p.show(old), p.show(now))
		for _, field := range secrets {
			step.Differences = append(step.Differences, Difference{Field: field, Secret: true})
		}
		if len(step.Differences) == 0 {
			return errUndo
		}
		step.Action = Change
		return nil
	})
	if errors.Is(err, errUndo) {
		err = nil
	}
	return step, err
}
