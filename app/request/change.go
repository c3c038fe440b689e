package request

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

// Change is a change to a pending task. What is absent or null stays as it is.
type Change struct {
	Timing
	Shift   Duration          `json:"shift,omitempty" doc:"Signed, from the present run_at."`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty" doc:"Replaces all of the headers."`
	Payload json.RawMessage   `json:"payload,omitempty"`
	Body    *string           `json:"body,omitempty"`
}

// Parse returns the change as the context's token may make it.
func (c Change) Parse(ctx context.Context, rules Rules) (jobs.Change, error) {
	due, dueErr := c.due(rules)
	shift, shiftErr := c.Shift.Signed("shift")
	change := jobs.Change{Shift: shift}
	if c.RunAt != "" || c.Delay != "" {
		change.Due = &due
	}
	if isNull(c.Payload) {
		c.Payload = nil
	}
	switch {
	case c.Payload != nil || c.forCallback():
		change.Edit = func(task jobs.Info) (jobs.Content, error) { return c.edit(ctx, rules, task) }
	case change.Due == nil && c.Shift == "":
		return change, jobs.Invalid("", "nothing to change: give run_at, delay, shift, payload, body, url or headers")
	}
	return change, cmp.Or(dueErr, shiftErr)
}

func (c Change) forCallback() bool { return c.URL != "" || c.Headers != nil || c.Body != nil }

func (c Change) edit(ctx context.Context, rules Rules, task jobs.Info) (jobs.Content, error) {
	if task.Executor != webhook.Name {
		if c.forCallback() {
			return jobs.Content{}, jobs.Invalid("", "url, headers and body are for a callback, and this task is for the executor %s", task.Executor)
		}
		task.RawPayload = c.Payload
		return task.Content, rules.Allow(ctx, "executor", task.Executor)
	}
	callback, err := webhook.Read(task.Content)
	if err != nil {
		return jobs.Content{}, invalid("url", err)
	}
	callback.URL = cmp.Or(c.URL, callback.URL)
	if c.Headers != nil {
		callback.Headers = c.Headers
	}
	if c.Payload != nil || c.Body != nil {
		callback.Payload, callback.Body = c.Payload, c.Body
	}
	return signedBy(ctx, callback)
}
