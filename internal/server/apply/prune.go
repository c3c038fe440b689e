package apply

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/duetime/duetime/jobs"
)

// prune deletes what the document does not name, if it lists the kind. What is in use is kept, and is no error.
func (p part[S, B]) prune(ctx context.Context, r *run) error {
	if p.bodies == nil {
		return nil
	} else if err := r.Allow(p.listRoute()); err != nil {
		if r.refused[reference{kind: p.name}] {
			return nil
		}
		return r.refuse(reference{kind: p.name}, err)
	}
	stored, err := p.list(ctx, r.tx)
	if err != nil {
		return err
	}
	unwanted := maps.Clone(stored)
	maps.DeleteFunc(unwanted, func(name string, thing S) bool {
		_, named := p.bodies[name]
		return named || p.isBuiltIn(thing)
	})
	shown := make(map[string]B, len(unwanted))
	for name, thing := range unwanted {
		shown[name] = p.show(thing)
	}
	order, _ := p.order(shown, stored)
	for _, name := range slices.Backward(order) { // A schedule goes before its children.
		step := Step{Kind: p.name, Name: name, Action: Delete}
		err := r.Allow(p.deleteRoute())
		if err == nil {
			err = r.attempt(ctx, func() error { return p.remove(ctx, r.tx, stored[name]) })
		}
		switch {
		case errors.Is(err, jobs.ErrConflict):
			step.Action, step.Note = Keep, err.Error()
		case errors.Is(err, jobs.ErrNotFound): // Another caller has just deleted it.
		case err != nil:
			if err := r.refuse(reference{p.name, name}, err); err != nil {
				return err
			}
		}
		r.steps = append(r.steps, step)
	}
	return nil
}

// keep is why a thing is not pruned, though its route would delete it.
func keep(why string) error { return &jobs.Error{Kind: jobs.ErrConflict, Code: "in_use", Detail: why} }
