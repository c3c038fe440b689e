package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/attempt"
	"github.com/duetime/duetime/jobs/internal/store"
)

// Get returns the newest task with a key.
func Get(ctx context.Context, db DB, key string) (Info, error) { return Ref{Key: key}.Get(ctx, db) }

// A Ref names one task of a key that may have been used again. Its methods read that
// task, though a newer one has the key. They change it only if the key still addresses
// it, and otherwise give [ErrConflict]. With an ID of 0 it is the key's newest task.
type Ref struct {
	Key string
	ID  int64
}

// Get returns the task.
func (r Ref) Get(ctx context.Context, db DB) (Info, error) {
	if err := CallerFrom(ctx).Allow("key", r.Key); err != nil {
		return Info{}, err
	}
	task, err := store.Get(ctx, db, store.Ref(r))
	if r.ID != 0 && errors.Is(err, pgx.ErrNoRows) {
		return Info{}, Refusal(ErrNotFound, "task_not_found", "", "no task has the key %q and the id %d", r.Key, r.ID)
	} else if err != nil {
		return Info{}, explainKey(err, "get", r.Key)
	}
	return view(ctx, task), nil
}

// Now reads the clock by which tasks fall due.
func Now(ctx context.Context, db DB) (time.Time, error) {
	now, err := store.Now(ctx, db)
	return now.UTC(), explain(err, "read the database's clock")
}

// Outcome is how an attempt ended.
type Outcome string

// The outcomes. Only OutcomeFailed uses up one of the task's retries.
const (
	OutcomeRunning     Outcome = "running" // it has not ended
	OutcomeSucceeded   Outcome = "succeeded"
	OutcomeFailed      Outcome = "failed"
	OutcomeExpired     Outcome = "expired"     // it was too late to start
	OutcomePostponed   Outcome = "postponed"   // the executor asked to run later
	OutcomeInterrupted Outcome = "interrupted" // its node or worker handed it back
	OutcomeLost        Outcome = "lost"        // its node, its worker or its connection died
)

// Attempt is one run of a task.
type Attempt struct {
	Number     int
	Node       string
	DueAt      time.Time
	StartedAt  time.Time
	FinishedAt time.Time // zero while it runs
	Outcome    Outcome
	Error      string
	// Status and Reply are what the executor gave to [RecordReply].
	Status int
	Reply  string
	// Version is that of the function which it ran, and 0 for any other executor.
	Version int
}

// Lateness is how long after its due time the attempt started.
func (a Attempt) Lateness() time.Duration { return a.StartedAt.Sub(a.DueAt) }

// Attempts returns the history of the newest task with a key: its last [MaxPage] attempts, oldest first.
func Attempts(ctx context.Context, db DB, key string) ([]Attempt, error) {
	return Ref{Key: key}.Attempts(ctx, db)
}

// Attempts returns the task's last [MaxPage] attempts, oldest first.
func (r Ref) Attempts(ctx context.Context, db DB) ([]Attempt, error) {
	task, err := r.Get(ctx, db)
	if err != nil {
		return nil, err
	}
	rows, err := store.Attempts(ctx, db, task.ID, MaxPage)
	if err != nil {
		return nil, explainKey(err, "read the attempts of", r.Key)
	}
	attempts := make([]Attempt, len(rows))
	for i, row := range rows {
		attempts[i] = Attempt{
			Number: row.Number, Node: row.Node, Outcome: Outcome(row.Outcome), Error: row.Error, Status: row.Status,
			DueAt: row.DueAt.UTC(), StartedAt: row.StartedAt.UTC(), FinishedAt: orZero(row.FinishedAt),
			Reply: openReply(ctx, r.Key, row.Reply), Version: row.Version,
		}
	}
	return attempts, nil
}

// sealReply stores a reply as a JSON string, which can hold any text.
func sealReply(ctx context.Context, key, reply string) string {
	if reply == "" {
		return ""
	}
	text, _ := json.Marshal(reply[:min(len(reply), maxReply)])
	return KeyringFrom(ctx).Seal(text, attempt.ReplyAAD(key))
}

func openReply(ctx context.Context, key, stored string) (reply string) {
	text, err := KeyringFrom(ctx).Open(stored, attempt.ReplyAAD(key))
	if err == nil && len(text) > 0 {
		err = json.Unmarshal(text, &reply)
	}
	if err != nil {
		return "(" + err.Error() + ")"
	}
	return reply
}
