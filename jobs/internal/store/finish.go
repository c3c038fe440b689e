package store

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/attempt"
	"github.com/duetime/duetime/internal/postgres"
)

// Fence names one attempt for ever: a task, and the instant at which it was claimed.
type Fence struct {
	ID        int64     `json:"id"`
	StartedAt time.Time `json:"started_at"`
}

// NewFence returns a Fence that can be compared with ==.
func NewFence(id int64, startedAt time.Time) Fence { return Fence{id, startedAt.UTC()} }

// Outcome is the end of one attempt.
type Outcome struct {
	Fence
	Ending  attempt.Outcome `json:"outcome,omitempty"`
	Error   string          `json:"error,omitempty"`
	Wait    Micros          `json:"wait_us,omitempty"`
	Until   time.Time       `json:"until,omitzero"`
	Status  int             `json:"status,omitempty"`
	Reply   string          `json:"reply,omitempty"`
	Result  string          `json:"result,omitempty"`
	Version int             `json:"version,omitempty"` // of the function that ran
}

// ErrorText returns text in a form that PostgreSQL can store, cut to 8 KiB.
func ErrorText(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), 8<<10)], "\x00", "\uFFFD"), "\uFFFD")
}

// Finished is what became of the outcomes whose attempts still owned their tasks.
type Finished map[Fence]Receipt

// Receipt is the database's answer to one outcome.
type Receipt struct {
	Written bool       // false if a caller has the task locked
	NextDue *time.Time // when the task is to run again, if it is
}

// Finish writes outcomes, behind the fence.
func Finish(ctx context.Context, db DB, outcomes []Outcome) (Finished, error) {
	finished := make(Finished, len(outcomes))
	scan := func(row pgx.CollectableRow) (struct{}, error) {
		var (
			fence   Fence
			receipt Receipt
		)
		err := row.Scan(&fence.ID, &fence.StartedAt, &receipt.Written, &receipt.NextDue)
		if fence = NewFence(fence.ID, fence.StartedAt); !finished[fence].Written {
			finished[fence] = receipt
		}
		return struct{}{}, err
	}
	_, err := postgres.All(ctx, db, scan, `SELECT task_id, started_at, task_state IS NOT NULL, next_due FROM duetime.finish($1)`, encode(outcomes))
	return finished, err
}
