package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/attempt"
	"github.com/duetime/duetime/internal/postgres"
)

// hold is how long a node has a run to itself. Its calls to the executor end well before that.
const hold = 12 * time.Second

// A run is an attempt that an executor has, as duetime.xxl_job_take returns it.
type run struct {
	LogID     int64
	JobID     int32
	App       string
	Address   string
	HeldUntil time.Time
	findings
	SuspectedFor time.Duration
	Message      string // of its callback, as it is stored

	TaskID    int64
	StartedAt time.Time
	Age       time.Duration
	Key       string // empty if the attempt no longer owns its task
	Attempt   int
	Timeout   time.Duration // 0 for none
	Unwanted  bool
}

// findings are what one poll hands on to the next.
type findings struct {
	Delivered bool      `json:"delivered"`
	NextLine  int       `json:"next_line"`
	Suspicion suspicion `json:"suspicion"`
	// Code is that of the run's callback, if one had come when the run was taken.
	Code *int `json:"code"`
}

// An outcome is how a run's attempt ends, as duetime.finish reads it.
type outcome struct {
	Outcome attempt.Outcome `json:"outcome"`
	Error   string          `json:"error,omitempty"`
	Result  string          `json:"result,omitempty"`
}

// ends returns an outcome other than success. Its error names the address, which the task's history has no field for.
func (r *run) ends(how attempt.Outcome, cause string) *outcome {
	return &outcome{Outcome: how, Error: strings.ReplaceAll(fmt.Sprintf("%s (on %s)", cause, r.Address), "\x00", "\uFFFD")}
}

// take holds up to limit runs that are to be polled.
func take(ctx context.Context, db postgres.DB, limit int) ([]*run, error) {
	return postgres.All(ctx, db, pgx.RowToAddrOfStructByName[run], `SELECT * FROM duetime.xxl_job_take($1, $2)`, limit, hold)
}

// putBack lets go of the run, and ends it unless end is nil. It reports whether this node still held it.
func (r *run) putBack(ctx context.Context, db postgres.DB, end *outcome) (bool, error) {
	// A poll has the executor read its whole log file, so an old run gets fewer.
	wait := min(max(r.Age/30, time.Second), 3*time.Second)
	found, _ := json.Marshal(r.findings) // Strings and numbers cannot fail.
	ends, _ := json.Marshal(end)
	return postgres.One(ctx, db, pgx.RowTo[bool], `SELECT duetime.xxl_job_put_back($1, $2, $3, $4, nullif($5::jsonb, 'null'))`,
		r.LogID, r.HeldUntil, string(found), wait, string(ends))
}

// withdraw deletes a run that its executor has not taken on, and leaves the attempt to its node.
func (r *run) withdraw(ctx context.Context, db postgres.DB) error {
	return postgres.Exec(ctx, db, `SELECT duetime.xxl_job_withdraw($1, $2)`, r.LogID, r.HeldUntil)
}
