package functions

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/duetime/duetime/internal/auth"
	"github.com/duetime/duetime/internal/server/worktype"
	"github.com/duetime/duetime/jobs"
)

// WorkType is the type of a function's tasks, as a token with a prefix or with queues finds them.
// Such a task carries the token, so that what the function schedules and cancels is held to its limits.
type WorkType struct {
	worktype.Plain
	Caller auth.Principal
}

// envelope is the stored format of the envelope of a function's task.
type envelope struct {
	Token int64 `json:"token"`
}

// Covers covers the stored functions.
func (w WorkType) Covers(name, _ string) bool { return slices.Contains(w.Caller.Functions, name) }

// Allow refuses a function whose name is outside the caller's prefix.
func (w WorkType) Allow(ctx context.Context, field, name string) error {
	if strings.HasPrefix(name, w.Caller.NamePrefix()) {
		return nil
	}
	return worktype.Reserved{}.Allow(ctx, field, name)
}

// Read adds the caller's token.
func (w WorkType) Read(work worktype.Work) (jobs.Content, error) {
	return w.withToken(w.Plain.Read(work))
}

// Edit puts the caller's token in place of any other.
func (w WorkType) Edit(task jobs.Info, change worktype.Work) (jobs.Content, error) {
	return w.withToken(w.Plain.Edit(task, change))
}

func (w WorkType) withToken(content jobs.Content, err error) (jobs.Content, error) {
	content.Envelope, _ = json.Marshal(envelope{w.Caller.TokenID}) // A number cannot fail.
	return content, err
}

// TokenOf returns the id of the token that a function's task carries, or 0 if it has none.
func TokenOf(task jobs.Info) (int64, error) {
	var e envelope
	if len(task.Envelope) == 0 {
		return 0, nil
	}
	err := json.Unmarshal(task.Envelope, &e)
	return e.Token, err
}
