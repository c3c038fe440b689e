// Package auth carries the queues to which a caller is bound, from its token
// to the code that gives work to a queue. Package jobs reads it too, so it
// imports nothing of duetime's.
package auth

import (
	"context"
	"slices"
	"strings"
)

// Queues is a set of queues' names. It is text, not a slice, so that a token
// stays comparable. The zero value binds to nothing, and so allows every queue.
type Queues struct{ joined string }

// separator cannot be part of a queue's name.
const separator = ", "

// To returns the set of the names.
func To(names []string) Queues {
	return Queues{strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), separator)}
}

// Bound reports whether some queues are ruled out.
func (q Queues) Bound() bool { return q.joined != "" }

// Names returns the names in order, or nil if every queue is allowed.
func (q Queues) Names() []string {
	if !q.Bound() {
		return nil
	}
	return strings.Split(q.joined, separator)
}

// Allows reports whether the caller may give work to a queue.
func (q Queues) Allows(queue string) bool { return !q.Bound() || slices.Contains(q.Names(), queue) }

// String lists the names, for a message.
func (q Queues) String() string { return q.joined }

type queuesKey struct{}

// With returns a context whose caller is bound to q.
func With(ctx context.Context, q Queues) context.Context {
	return context.WithValue(ctx, queuesKey{}, q)
}

// From returns the queues to which the context's caller is bound.
func From(ctx context.Context) Queues {
	q, _ := ctx.Value(queuesKey{}).(Queues)
	return q
}
