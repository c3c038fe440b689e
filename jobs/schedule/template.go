package schedule

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/duetime/duetime/jobs"
)

// template is the stored format of the tasks that a firing makes.
type template struct {
	Task task `json:"task"`
	Then task `json:"then,omitzero"`
}

// task is the stored format of a [jobs.Spec]. It holds its JSON in strings, so that the bytes survive.
type task struct {
	Executor string `json:"executor"`
	Queue    string `json:"queue,omitempty"`
	Priority int    `json:"priority,omitempty"`
	Payload  string `json:"payload,omitempty"`
	Envelope string `json:"envelope,omitempty"`
	Lane     string `json:"lane,omitempty"`
	Share    string `json:"share,omitempty"`
	Endpoint string `json:"endpoint,omitempty"`
	Format   int    `json:"format,omitempty"`
	flatOptions
	// Options holds every option that flatOptions does not, so a new one needs no change here.
	Options jobs.Options `json:"options,omitzero"`
	When    jobs.When    `json:"when,omitempty"`
}

// flatOptions are the options that the first release reads and writes, under
// its names and in nanoseconds. Nothing is to be added to them.
type flatOptions struct {
	MaxAttempts  int           `json:"max_attempts,omitempty"`
	Backoff      jobs.Backoff  `json:"backoff,omitempty"`
	Delay        time.Duration `json:"delay_ns,omitempty"`
	MaxDelay     time.Duration `json:"max_delay_ns,omitempty"`
	Timeout      time.Duration `json:"timeout_ns,omitempty"`
	ExpiresAfter time.Duration `json:"expires_after_ns,omitempty"`
}

// swap exchanges the options with those of a spec. Since one side is always
// empty, it moves them out of a spec that is stored, and into one that is read.
func (o *flatOptions) swap(s *jobs.Spec) {
	o.MaxAttempts, s.Retry.MaxAttempts = s.Retry.MaxAttempts, o.MaxAttempts
	o.Backoff, s.Retry.Backoff = s.Retry.Backoff, o.Backoff
	o.Delay, s.Retry.Delay = s.Retry.Delay, o.Delay
	o.MaxDelay, s.Retry.MaxDelay = s.Retry.MaxDelay, o.MaxDelay
	o.Timeout, s.Timeout = s.Timeout, o.Timeout
	o.ExpiresAfter, s.ExpiresAfter = s.ExpiresAfter, o.ExpiresAfter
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
	t := task{
		Executor: s.Executor, Queue: s.Queue, Priority: s.Priority, When: s.When,
		Payload: string(s.RawPayload), Envelope: string(s.Envelope), Lane: s.Lane, Share: cmp.Or(caller.KeyPrefix, s.Share),
		Endpoint: s.Endpoint, Format: s.Format,
	}
	t.swap(&s)
	t.Options = s.Options()
	return t
}

// spec is the inverse of taskOf. It skips the check of the executor's name, which Put has made.
func (t task) spec() jobs.Spec {
	s := jobs.Spec{
		Executor: t.Executor, Queue: t.Queue, Priority: t.Priority, When: t.When,
		Content: jobs.Content{Lane: t.Lane, Endpoint: t.Endpoint, Format: t.Format}, Share: t.Share, Unregistered: true,
	}.With(t.Options)
	t.swap(&s)
	if t.Payload != "" {
		s.RawPayload = json.RawMessage(t.Payload)
	}
	if t.Envelope != "" {
		s.Envelope = json.RawMessage(t.Envelope)
	}
	return s
}

// newField names a field of the template that the first release would drop from its firings, or returns "".
func (t template) newField() string {
	isNew := func(t task) bool { return t.Endpoint != "" || t.Format != 0 || t.Options != jobs.Options{} }
	switch {
	case isNew(t.Task):
		return "task"
	case isNew(t.Then):
		return "then"
	}
	return ""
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

// seal puts the template of a schedule that has a new field inside a list. The first release cannot read that, and so does not fire it.
func (t template) seal(ctx context.Context, name string, r rule) string {
	text := encode(t)
	if t.newField() != "" || r.newField() != "" {
		text = "[" + text + "]"
	}
	return jobs.KeyringFrom(ctx).Seal([]byte(text), purpose(name))
}

func (r row) open(ctx context.Context) (t template, err error) {
	text, err := jobs.KeyringFrom(ctx).Open(r.template, purpose(r.name))
	if err != nil {
		return t, fmt.Errorf("its task is %w", err)
	}
	return t, json.Unmarshal(bytes.Trim(text, "[]"), &t)
}

func purpose(name string) string { return "schedule " + name }
