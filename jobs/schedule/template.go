package schedule

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/duetime/duetime/internal/attempt"
	"github.com/duetime/duetime/jobs"
)

// template is the stored format of the tasks that a firing makes.
type template struct {
	Task task `json:"task"`
	Then task `json:"then,omitzero"`
}

// task is the stored format of a [jobs.Spec]. It holds its JSON in strings, so that the bytes survive.
type task struct {
	Executor string       `json:"executor"`
	Queue    string       `json:"queue,omitempty"`
	Priority int          `json:"priority,omitempty"`
	Payload  string       `json:"payload,omitempty"`
	Envelope string       `json:"envelope,omitempty"`
	Lane     string       `json:"lane,omitempty"`
	Share    string       `json:"share,omitempty"`
	Endpoint string       `json:"endpoint,omitempty"`
	Options  jobs.Options `json:"options,omitzero"`
	When     jobs.When    `json:"when,omitempty"`
	flatOptions
}

// flatOptions are some options as formats 015 and 027 stored them. A template may be
// encrypted, so no migration could rewrite it. They are read, and never written.
type flatOptions struct {
	MaxAttempts  int           `json:"max_attempts,omitempty"`
	Backoff      jobs.Backoff  `json:"backoff,omitempty"`
	Delay        time.Duration `json:"delay_ns,omitempty"`
	MaxDelay     time.Duration `json:"max_delay_ns,omitempty"`
	Timeout      time.Duration `json:"timeout_ns,omitempty"`
	ExpiresAfter time.Duration `json:"expires_after_ns,omitempty"`
}

// upgraded returns the task with its flat options among the others.
func (t task) upgraded() task {
	if o := t.flatOptions; o != (flatOptions{}) {
		s := jobs.Spec{}.With(t.Options, jobs.Timeout(o.Timeout), jobs.ExpiresAfter(o.ExpiresAfter))
		s.Retry = jobs.Retry{MaxAttempts: o.MaxAttempts, Backoff: o.Backoff, Delay: o.Delay, MaxDelay: o.MaxDelay, Delays: s.Retry.Delays}
		t.Options, t.flatOptions = s.Options(), flatOptions{}
	}
	return t
}

// template stores a confined caller's share, since the firings are not made on its behalf.
func (s Spec) template(caller jobs.Caller) template {
	t := template{Task: taskOf(s.Task, caller)}
	if s.Then != nil {
		t.Then = taskOf(*s.Then, caller)
	}
	return t
}

func taskOf(s jobs.Spec, caller jobs.Caller) task {
	return task{
		Executor: s.Executor, Queue: s.Queue, Priority: s.Priority, When: s.When,
		Payload: string(s.RawPayload), Envelope: string(s.Envelope), Lane: s.Lane, Share: cmp.Or(caller.KeyPrefix, s.Share),
		Endpoint: s.Endpoint, Options: s.Options(),
	}
}

// spec is the inverse of taskOf. It skips the check of the executor's name, which Put has made.
func (t task) spec() jobs.Spec {
	s := jobs.Spec{
		Executor: t.Executor, Queue: t.Queue, Priority: t.Priority, When: t.When,
		Content: jobs.Content{Lane: t.Lane, Endpoint: t.Endpoint}, Share: t.Share, Unregistered: true,
	}.With(t.Options)
	if t.Payload != "" {
		s.RawPayload = json.RawMessage(t.Payload)
	}
	if t.Envelope != "" {
		s.Envelope = json.RawMessage(t.Envelope)
	}
	return s
}

// endpoints returns those that the tasks use, as a JSON list.
func (t template) endpoints() string { return listOfNames(t.Task.Endpoint, t.Then.Endpoint) }

// calendars returns those that the schedule and its tasks use, as a JSON list.
func (s Spec) calendars() string {
	return listOfNames(s.Calendar, s.Task.Calendar, cmp.Or(s.Then, new(jobs.Spec)).Calendar)
}

func listOfNames(names ...string) string {
	return encode(slices.DeleteFunc(names, func(name string) bool { return name == "" }))
}

func (t template) seal(ctx context.Context, name string) string {
	return jobs.KeyringFrom(ctx).Seal([]byte(encode(t)), attempt.ScheduleAAD(name))
}

func (r row) open(ctx context.Context) (t template, err error) {
	text, err := jobs.KeyringFrom(ctx).Open(r.template, attempt.ScheduleAAD(r.name))
	if err != nil {
		return t, fmt.Errorf("its task is %w", err)
	}
	err = json.Unmarshal(bytes.Trim(text, "[]"), &t) // Format 027 stored some templates inside a list.
	return template{t.Task.upgraded(), t.Then.upgraded()}, err
}
