package request

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

// Task is a task to be scheduled.
type Task struct {
	Key *string `json:"key,omitempty" doc:"Your name for the task: 1 to 255 bytes. Generated when absent."`
	Timing
	Template
	OnConflict jobs.Conflict `json:"on_conflict,omitempty" enum:"keep,error,replace,once" doc:"What to do if another task holds the key."`
	After      []string      `json:"after,omitempty" doc:"The keys of tasks to wait for."`
	When       jobs.When     `json:"when,omitempty" enum:"succeeded,failed,finished" doc:"How those tasks must end."`
}

// Timing is when a task is due. With neither RunAt nor Delay, that is now.
type Timing struct {
	RunAt    Instant  `json:"run_at,omitempty"`
	Delay    Duration `json:"delay,omitempty"`
	Timezone string   `json:"timezone,omitempty" doc:"The IANA zone of a run_at that names none."`
}

// Template is what a task does, and how: all that a schedule gives to each of its firings.
type Template struct {
	Executor string            `json:"executor,omitempty" doc:"A registered executor, in place of url."`
	URL      string            `json:"url,omitempty" doc:"The http or https URL to call."`
	Method   string            `json:"method,omitempty" doc:"POST (the default), PUT, PATCH, DELETE or GET."`
	Headers  map[string]string `json:"headers,omitempty" doc:"Their values are never shown back."`
	Payload  json.RawMessage   `json:"payload,omitempty" doc:"Any JSON, up to 256 KiB, delivered byte for byte."`
	Body     *string           `json:"body,omitempty" doc:"Text to send in place of payload."`
	Async    bool              `json:"async,omitempty" doc:"A 202 keeps the task running until the receiver reports to Duetime-Report."`

	Group        string   `json:"group,omitempty" doc:"Names tasks that are cancelled together."`
	Queue        string   `json:"queue,omitempty" doc:"By default, the executor's own."`
	Priority     *int     `json:"priority,omitempty" minimum:"1" maximum:"4" doc:"1 (first, and the default) to 4."`
	Retry        Retry    `json:"retry,omitzero"`
	Timeout      Duration `json:"timeout,omitempty" doc:"One attempt's limit."`
	ExpiresAfter Duration `json:"expires_after,omitempty" doc:"How late is too late to start."`
}

// Retry is how a failed attempt is tried again.
type Retry struct {
	MaxAttempts *int         `json:"max_attempts,omitempty" minimum:"1" doc:"15 by default."`
	Backoff     jobs.Backoff `json:"backoff,omitempty" enum:"exponential,fixed"`
	Delay       Duration     `json:"delay,omitempty" doc:"The first wait; 5s by default."`
	MaxDelay    Duration     `json:"max_delay,omitempty" doc:"The longest wait; 6h by default."`
}

// Spec returns the task as the context's token may schedule it.
func (t Task) Spec(ctx context.Context, rules Rules) (jobs.Spec, error) {
	spec, err := t.Template.Spec(ctx, rules)
	due, dueErr := t.due(rules)
	if err = cmp.Or(err, dueErr); err != nil {
		return jobs.Spec{}, err
	}
	spec.Due, spec.OnConflict, spec.After, spec.When = due, t.OnConflict, t.After, t.When
	if t.Key != nil {
		spec.Key, err = *t.Key, jobs.CheckKey("key", *t.Key)
	}
	return spec, err
}

func (t Timing) due(rules Rules) (jobs.Due, error) {
	zone, err := rules.ZoneOf(t.Timezone)
	switch {
	case err != nil:
		return jobs.Due{}, err
	case t.RunAt != "" && t.Delay != "":
		return jobs.Due{}, jobs.Invalid("run_at", "cannot be given together with delay")
	case t.RunAt != "":
		at, err := t.RunAt.Parse("run_at", zone)
		return jobs.At(at), err
	}
	delay, err := t.Delay.Parse("delay")
	return jobs.After(delay), err
}

// Spec returns a task with no key and no time, as the context's token may schedule it.
func (t Template) Spec(ctx context.Context, rules Rules) (jobs.Spec, error) {
	content, contentErr := t.content(ctx)
	priority, priorityErr := count("priority", t.Priority)
	retry, retryErr := t.Retry.parse()
	timeout, timeoutErr := t.Timeout.Positive("timeout")
	expiresAfter, expiryErr := t.ExpiresAfter.Positive("expires_after")
	spec := jobs.Spec{
		Executor: cmp.Or(t.Executor, webhook.Name), Content: content, Group: t.Group, Queue: t.Queue,
		Priority: priority, Retry: retry, Timeout: timeout, ExpiresAfter: expiresAfter,
	}
	return spec, cmp.Or(rules.Allow(ctx, "executor", t.Executor), rules.Allow(ctx, "queue", t.Queue),
		contentErr, priorityErr, retryErr, timeoutErr, expiryErr)
}

func (t Template) content(ctx context.Context) (jobs.Content, error) {
	forCallback := t.Method != "" || len(t.Headers) > 0 || t.Body != nil || t.Async
	switch callback := t.Executor == "" || t.Executor == webhook.Name; {
	case callback && t.URL == "":
		return jobs.Content{}, jobs.Invalid("url", "is missing: give url, for a callback, or executor")
	case !callback && t.URL != "":
		return jobs.Content{}, jobs.Invalid("url", "cannot be given together with executor")
	case !callback && forCallback:
		return jobs.Content{}, jobs.Invalid("executor", "takes no method, headers, body or async: those are for a url")
	case !callback:
		return jobs.Content{RawPayload: t.Payload}, nil
	}
	if t.Body != nil && isNull(t.Payload) {
		t.Payload = nil
	}
	return signedBy(ctx, webhook.Request{URL: t.URL, Method: t.Method, Headers: t.Headers, Payload: t.Payload, Body: t.Body, Async: t.Async})
}

// signedBy returns a callback's content. What a confined token wrote is never signed with the cluster's secret.
func signedBy(ctx context.Context, callback webhook.Request) (jobs.Content, error) {
	callback.Signer = cmp.Or(tokens.From(ctx).Signer(), callback.Signer)
	spec, err := callback.Spec()
	return spec.Content, err
}

func (r Retry) parse() (jobs.Retry, error) {
	attempts, attemptsErr := count("retry.max_attempts", r.MaxAttempts)
	delay, delayErr := r.Delay.Parse("retry.delay")
	maxDelay, maxErr := r.MaxDelay.Positive("retry.max_delay")
	if r.Delay != "" {
		delay = max(delay, time.Millisecond) // To package jobs, zero is the default.
	}
	return jobs.Retry{MaxAttempts: attempts, Backoff: r.Backoff, Delay: delay, MaxDelay: maxDelay}, cmp.Or(attemptsErr, delayErr, maxErr)
}

// count refuses a given zero, which package jobs would take for the default.
func count(field string, n *int) (int, error) {
	switch {
	case n == nil:
		return 0, nil
	case *n < 1:
		return 0, jobs.Invalid(field, "must be 1 or more, and is %d", *n)
	}
	return *n, nil
}

func isNull(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }
