// Package ending is how duetime's own executors tell the node that an attempt has ended. Others use [jobs.Fatal] and its kin.
package ending

import (
	"context"
	"time"
)

// A Kind is how an attempt ended. duetime.finish says what each one does to the task.
type Kind string

// The kinds.
const (
	Succeeded   Kind = "succeeded"
	Failed      Kind = "failed"
	Fatal       Kind = "fatal"
	Expired     Kind = "expired"
	Postponed   Kind = "postponed"
	Unready     Kind = "unready"
	Interrupted Kind = "interrupted"
	Lost        Kind = "lost"
	Detached    Kind = "detached"
)

// Error is an error by which an executor chooses its attempt's ending.
type Error struct {
	Kind  Kind
	Wait  time.Duration
	Until time.Time
	Cause error
}

func (e *Error) Error() string {
	if e.Cause == nil {
		return string(e.Kind)
	}
	return e.Cause.Error()
}

func (e *Error) Unwrap() error { return e.Cause }

// Failed is false for an ending that only puts the task off, or hands it over. Tracing asks it.
func (e *Error) Failed() bool { return e.Kind != Postponed && e.Kind != Detached }

// Note is what an executor leaves beside its error.
type Note struct {
	// The node sets these: the task's key, whether it is suspected of being a poison task, and the node's own record of outages.
	Key     string
	Suspect bool
	Outages Outages
	// Retime, which the node sets too, is for an executor that knows its own timeout better than the node does.
	// It returns ctx with that timeout in place of the node's, unless the task sets one. It is called once, before the work.
	Retime func(ctx context.Context, timeout time.Duration) context.Context

	// Status and Reply are what the attempt heard from outside, and Version is that of the function which it ran.
	Status  int
	Reply   string
	Version int

	// Committed means that the executor has written its success itself, behind the fence. NextDue is what duetime.finish then said.
	Committed bool
	NextDue   *time.Time
}

// Outages is what a node knows of its way to the database.
type Outages interface {
	// UntilRecovery returns a context that ends when the database next returns from an outage.
	UntilRecovery() context.Context
}

type noteKey struct{}

// WithNote returns an attempt's context.
func WithNote(ctx context.Context, note *Note) context.Context {
	return context.WithValue(ctx, noteKey{}, note)
}

// NoteOf returns the note of the attempt that ctx belongs to, if it has one. A transactional executor's has none.
func NoteOf(ctx context.Context) (*Note, bool) {
	note, ok := ctx.Value(noteKey{}).(*Note)
	return note, ok
}
