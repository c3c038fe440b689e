// Package worktype says what the API and the console need to know of a type of
// work, such as callbacks or mail. Each implements [Type],
// and is listed in package request, so that nothing else asks for an
// executor's name.
package worktype

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

// A Type reads, checks, shows and authorises the tasks of some executors. A
// type embeds [Plain] or [Reserved], and overrides what differs. Its errors are
// [*jobs.Error] values that name the request's field.
type Type interface {
	// Covers reports whether a task is of this type. name is the task's executor
	// or its queue, and key is empty unless the task is a stored one.
	Covers(name, key string) bool
	// Allow refuses a caller who may not use the executor or queue that a request gives in field.
	Allow(ctx context.Context, field, name string) error
	// Read checks a request's work, and returns the content to store.
	Read(work Work) (jobs.Content, error)
	// Edit returns a stored task's content with a change applied. A zero field of change leaves that part alone.
	Edit(task jobs.Info, change Work) (jobs.Content, error)
	// Redirect returns the envelope and the lane of a task in a bulk update, which has
	// no payload. It returns them as they are if the change is not for such a task.
	Redirect(task jobs.Info, change webhook.Redirection) (jobs.Content, error)
	// Show is the inverse of Read, with every secret hidden.
	Show(content jobs.Content) Work
	// ShowReply returns the reply to an attempt as it may be shown.
	ShowReply(reply string) string
}

// Work is the part of a request that says what a task does.
type Work struct {
	Payload json.RawMessage

	// These fields are for a callback.
	URL      string
	Endpoint string
	Path     *string
	Success  *webhook.Success
	Method   string
	Headers  map[string]string
	Body     *string
	Async    bool
	// Signer names the secret of the caller's token. It is empty for the cluster's own.
	Signer string
}

// Plain is the type of any executor that no other type covers. Its tasks carry
// only a payload, and every caller may schedule them.
type Plain struct{}

// Covers covers every task.
func (Plain) Covers(_, _ string) bool { return true }

// Allow refuses nobody.
func (Plain) Allow(_ context.Context, _, _ string) error { return nil }

// Read refuses the fields of a callback.
func (Plain) Read(work Work) (jobs.Content, error) {
	switch {
	case work.URL != "":
		return jobs.Content{}, jobs.Invalid("url", "cannot be given together with executor")
	case work.Endpoint != "":
		return jobs.Content{}, jobs.Invalid("endpoint", "cannot be given together with executor")
	case work.Path != nil:
		return jobs.Content{}, jobs.Invalid("path", "needs endpoint, whose URL it follows")
	case work.Method != "" || len(work.Headers) > 0 || work.Body != nil || work.Async || work.Success != nil:
		return jobs.Content{}, jobs.Invalid("executor", "takes no method, headers, body, async or success: those are for a callback")
	}
	return jobs.Content{RawPayload: work.Payload}, nil
}

// Edit replaces the payload.
func (Plain) Edit(task jobs.Info, change Work) (jobs.Content, error) {
	if change.URL != "" || change.Headers != nil || change.Body != nil || change.Endpoint != "" || change.Path != nil || change.Success != nil {
		return jobs.Content{}, jobs.Invalid("", "all but payload are for a callback, and this task is for the executor %s", task.Executor)
	}
	task.RawPayload = change.Payload
	return task.Content, nil
}

// Redirect passes over every task.
func (Plain) Redirect(task jobs.Info, _ webhook.Redirection) (jobs.Content, error) {
	return task.Content, nil
}

// Show leaves out the envelope, which may hold secrets.
func (Plain) Show(content jobs.Content) Work { return Work{Payload: content.RawPayload} }

// ShowReply hides nothing.
func (Plain) ShowReply(reply string) string { return reply }

// Reserved is [Plain] for executors whose effects reach beyond a key prefix.
type Reserved struct {
	Plain
	Executors []string
}

// Covers covers the executors.
func (r Reserved) Covers(name, _ string) bool { return slices.Contains(r.Executors, name) }

// Allow refuses a caller who is confined to a key prefix.
func (Reserved) Allow(ctx context.Context, field, name string) error {
	prefix := jobs.CallerFrom(ctx).KeyPrefix
	if prefix == "" {
		return nil
	}
	return jobs.Refusal(jobs.ErrForbidden, "outside_prefix", field, "%s is not open to a token that is confined to %q", name, prefix)
}
