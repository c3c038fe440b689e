package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs/internal/sweep"
)

// Retention is how long finished and failed tasks are kept. A period of zero is one that is not set.
type Retention struct{ Finished, Failed Micros }

// periods is a [Retention], given as $1 and $2, as the SQL functions take it.
const periods = `duetime.microseconds(nullif($1::float8, 0)), duetime.microseconds(nullif($2::float8, 0))`

// FirstExpired finds when the first task expired that did so at since or later.
func (r Retention) FirstExpired(ctx context.Context, db DB, since time.Time) (sweep.Finding, error) {
	return postgres.One(ctx, db, pgx.RowToStructByPos[sweep.Finding],
		`SELECT at, first FROM duetime.first_expired(`+periods+`, $3)`, int64(r.Finished), int64(r.Failed), since)
}

// Prune deletes up to limit tasks of each final state that expired at since or later, and counts them.
func (r Retention) Prune(ctx context.Context, db DB, since time.Time, limit int) (int, error) {
	return postgres.One(ctx, db, pgx.RowTo[int], `SELECT duetime.prune_expired(`+periods+`, $3, $4)`, int64(r.Finished), int64(r.Failed), limit, since)
}

// DependantsDuty is the duty that the database nudges when an awaited task ends.
const DependantsDuty = "dependants"

// FirstSettled finds the first work for [ReleaseDependants] from since on.
func FirstSettled(ctx context.Context, db DB, since time.Time) (sweep.Finding, error) {
	return postgres.One(ctx, db, pgx.RowToStructByPos[sweep.Finding], `SELECT clock_timestamp(), duetime.first_settled($1)`, since)
}

// ReleaseDependants acts on up to limit tasks whose parents' ends were noted at since or
// later, and reports whether it found anything to do. db must be at read committed.
func ReleaseDependants(ctx context.Context, db DB, since time.Time, limit int) (bool, error) {
	return postgres.One(ctx, db, pgx.RowTo[bool], `SELECT duetime.release_settled($1, $2) > 0`, limit, since)
}

// ChildrenDuty is package schedule's duty of firing child schedules. duetime.settle_parent nudges it.
const ChildrenDuty = "child schedules"

// GatesDuty is the duty of processing the wakeups of gates that no claim has.
const GatesDuty = "gates"

// FirstWakeup finds the first wakeup from since on that is due.
func FirstWakeup(ctx context.Context, db DB, since time.Time) (sweep.Finding, error) {
	return postgres.One(ctx, db, pgx.RowToStructByPos[sweep.Finding], `
		SELECT now, (SELECT min(at) FROM duetime.gate_wakeup WHERE at BETWEEN $1 AND now) FROM (SELECT duetime.clock() AS now) AS clock`, since)
}

// ProcessWakeups processes some wakeups from since on, and reports whether it did any. db must be at read committed.
func ProcessWakeups(ctx context.Context, db DB, since time.Time) (bool, error) {
	return postgres.One(ctx, db, pgx.RowTo[bool], `SELECT duetime.process_left_wakeups($1) > 0`, since)
}

// CalendarsDuty is the duty of deferring the backlogs of closed calendars, which claims pass over.
const CalendarsDuty = "calendars"

// FirstBacklog finds the first backlog that was noted from since on.
func FirstBacklog(ctx context.Context, db DB, since time.Time) (sweep.Finding, error) {
	return postgres.One(ctx, db, pgx.RowToStructByPos[sweep.Finding],
		`SELECT duetime.clock(), min(due_by) FROM duetime.calendar_backlog WHERE due_by >= $1`, since)
}

// DeferBacklogs defers up to limit tasks of the backlogs noted from since on, and reports whether it did any. db must be at read committed.
func DeferBacklogs(ctx context.Context, db DB, since time.Time, limit int) (bool, error) {
	return postgres.One(ctx, db, pgx.RowTo[bool], `SELECT duetime.defer_backlogs($1, $2) > 0`, limit, since)
}

// Nudge has every node do a duty once the caller's transaction commits.
func Nudge(ctx context.Context, db DB, duty string) error {
	return postgres.Exec(ctx, db, `SELECT duetime.notify($1, $2)`, postgres.DutyChannel, duty)
}
