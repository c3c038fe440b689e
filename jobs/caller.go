package jobs

import (
	"cmp"
	"context"
	"strings"

	"github.com/duetime/duetime/internal/auth"
)

// Caller is on whose behalf calls are made.
type Caller struct {
	// Name is recorded on the tasks that the caller creates or changes.
	Name string
	// KeyPrefix, if set, confines the caller to tasks whose keys start with it.
	// Lists, groups and filters leave out all others.
	KeyPrefix string
}

// WithCaller returns a context in which calls are made on behalf of c. Any token's other limits stay.
func WithCaller(ctx context.Context, c Caller) context.Context {
	p := auth.From(ctx)
	p.Name, p.KeyPrefix = c.Name, c.KeyPrefix
	return auth.With(ctx, p)
}

// CallerFrom returns the context's caller. The zero Caller is nameless and unconfined.
func CallerFrom(ctx context.Context) Caller {
	p := auth.From(ctx)
	return Caller{Name: p.Name, KeyPrefix: p.KeyPrefix}
}

// Allow refuses a key that is malformed or outside the caller's prefix. The
// answer does not depend on whether such a task exists.
func (c Caller) Allow(field, key string) error {
	if strings.HasPrefix(key, c.KeyPrefix) {
		return CheckKey(field, key)
	}
	return cmp.Or[error](CheckKey(field, key), Refusal(ErrForbidden, "outside_prefix", field,
		"%q does not start with %q, to which this caller is confined", key, c.KeyPrefix))
}

// AllowNames refuses a task whose serial, limit, endpoint or calendar is outside the caller's prefix.
// [Add] checks for itself; this is for work that becomes a task later.
func (c Caller) AllowNames(task Spec) error {
	return cmp.Or(ifSet(c.Allow, "serial", task.Serial), ifSet(c.Allow, "limit.key", task.Limit.Key), ifSet(c.Allow, "endpoint", task.Endpoint),
		ifSet(c.Allow, "calendar", task.Calendar))
}

// AllowAll refuses a confined caller something that affects everyone's tasks, such as to "change queues".
func (c Caller) AllowAll(do string) error {
	if c.KeyPrefix == "" {
		return nil
	}
	return Refusal(ErrForbidden, "outside_prefix", "", "a caller confined to %q cannot %s", c.KeyPrefix, do)
}
