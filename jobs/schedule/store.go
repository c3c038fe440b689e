package schedule

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/calendar"
)

// row is a schedule as it is stored. The migration explains the columns.
type row struct {
	name                           string
	rule                           rule
	template                       string
	anchor                         time.Time
	paused                         bool
	revision                       int64
	nextAt, lookAt, lastAt, madeAt time.Time
	runs                           []run
	failure                        string
	record                         record
	calendar                       *calendar.Calendar // the rule's, if it has one and that exists
	createdAt, modifiedAt          time.Time
	createdBy, modifiedBy          string
}

func (r row) series() (series, error) { return r.rule.series(r.anchor, r.calendar) }

// run is a task that a schedule has made.
type run struct {
	ID         int64     `json:"id"`
	Key        string    `json:"key"`
	FinishedAt time.Time `json:"finished_at"`

	// These are set only for a run that may be given up: see lockFailing.
	firstFailure time.Time
	waiting      bool // for its retry
}

// record is how a schedule's firings have gone. duetime.schedule_record explains it.
type record struct {
	Failure  string   `json:"failure"`
	Skipped  int64    `json:"skipped"`
	Skipping []Reason `json:"skipping"`
}

// columns selects a row, in types that database/sql can scan too. plannersColumns leaves its record empty.
const (
	columns         = storedColumns + `, duetime.schedule_record(name, coalesce(made_at, created_at))::text`
	plannersColumns = storedColumns + `, '{}'`
	storedColumns   = `
		name, rule::text, template, anchor, paused, revision, next_at, look_at, last_at, made_at,
		duetime.schedule_runs(runs)::text, coalesce(error, ''), created_at, modified_at, created_by, modified_by`
)

func scanRow(from pgx.CollectableRow) (r row, err error) {
	var (
		rule, runs, record               string
		next, look, last, made, modified sql.NullTime
	)
	err = from.Scan(&r.name, &rule, &r.template, &r.anchor, &r.paused, &r.revision, &next, &look, &last, &made,
		&runs, &r.failure, &r.createdAt, &modified, &r.createdBy, &r.modifiedBy, &record)
	if err != nil {
		return r, err
	}
	r.anchor, r.createdAt, r.modifiedAt = r.anchor.UTC(), r.createdAt.UTC(), modified.Time.UTC()
	r.nextAt, r.lookAt, r.lastAt, r.madeAt = next.Time.UTC(), look.Time.UTC(), last.Time.UTC(), made.Time.UTC()
	if err := json.Unmarshal([]byte(rule), &r.rule); err != nil {
		r.rule.cadence = cadence{} // It then waits with an error, and stops no other.
	}
	return r, errors.Join(json.Unmarshal([]byte(runs), &r.runs), json.Unmarshal([]byte(record), &r.record))
}

// one runs a statement that returns the columns of the schedule named $1, if there is one.
func one(ctx context.Context, db jobs.DB, do, sql, name string, args ...any) (row, error) {
	if err := jobs.CallerFrom(ctx).Allow("name", name); err != nil {
		return row{}, err
	}
	rows, err := postgres.All(ctx, db, scanRow, sql, append([]any{name}, args...)...)
	if err != nil {
		return row{}, fmt.Errorf("%s schedule %q: %w", do, name, err)
	}
	if len(rows) == 0 {
		return row{}, jobs.Refusal(jobs.ErrNotFound, "schedule_not_found", "", "no schedule has the name %q", name)
	}
	err = addCalendars(ctx, db, rows)
	return rows[0], err
}

func get(ctx context.Context, db jobs.DB, name string) (row, error) {
	return one(ctx, db, "get", `SELECT `+columns+` FROM duetime.schedule WHERE name = $1`, name)
}

// lock returns a schedule that no planner can change until tx ends.
func lock(ctx context.Context, tx pgx.Tx, name string) (row, error) {
	const query = `SELECT ` + plannersColumns + ` FROM duetime.schedule WHERE name = $1`
	if _, err := one(ctx, tx, "run", query+` FOR NO KEY UPDATE`, name); err != nil {
		return row{}, err
	}
	// Read after the lock is held, or the runs of a firing that it waited for would be invisible.
	r, err := one(ctx, tx, "run", query, name)
	if err != nil {
		return row{}, err
	}
	return r, lockFailing(ctx, tx, []row{r})
}

// notFound reports whether a statement found no row, as one does that has lost a race.
func notFound(err error) bool { return errors.Is(err, jobs.ErrNotFound) }

// orNull passes the zero time as null.
func orNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

// encode returns JSON in a string, which every driver and query mode passes unchanged.
func encode[T any](v T) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // Only a time outside years 0 to 9999 can fail, and validate refuses those.
	}
	return string(text)
}
