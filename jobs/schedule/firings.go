package schedule

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/when"
)

// An Origin is what brought a firing about.
type Origin string

// The origins. All but the first are part of the firing's keys.
const (
	OnTime   Origin = ""
	ByHand   Origin = "manual"
	ByParent Origin = "child"
)

// Skipped is the state of a [Firing] that was not made. No task has it.
const Skipped jobs.State = "skipped"

// A Firing is one that a schedule has made, or some in a row that it has skipped for one reason.
type Firing struct {
	At time.Time
	// State is Skipped, or else the first of running, pending, failed, cancelled and succeeded that one of its tasks has.
	State jobs.State
	// Cause is why it was skipped or cancelled, has failed or is retrying.
	Cause string

	// Key and ID are those of the task whose state it has.
	Key    string
	ID     int64
	Origin Origin

	// Count is how many were skipped, and LastAt the instant of the last.
	Reason Reason
	Count  int64
	LastAt time.Time
}

// Firings returns a page of a schedule's firings, newest first, and the next page's cursor, which is
// empty at the end. Those that were made are kept as their tasks are; of the others, the newest 500 rows.
func Firings(ctx context.Context, db jobs.DB, name string, page jobs.Page) (firings []Firing, next string, err error) {
	limit := cmp.Or(page.Limit, 100)
	if limit < 0 || limit > jobs.MaxPage {
		return nil, "", jobs.Invalid("limit", "must be 1 to %d, and is %d", jobs.MaxPage, limit)
	}
	var before time.Time
	if page.Cursor != "" {
		if before, err = time.Parse(time.RFC3339, page.Cursor); err != nil {
			return nil, "", jobs.Invalid("cursor", "%.80q is not one that a list has returned", page.Cursor)
		}
	}
	if _, err := get(ctx, db, name); err != nil {
		return nil, "", err
	}
	firings, err = postgres.All(ctx, db, scanFiring, `
		SELECT at, state, coalesce(cause, ''), task_key, task_id, origin, '', 0, NULL::timestamptz FROM duetime.made_firings($1, $2, $3)
		UNION ALL
		SELECT first_at, 'skipped', '', '', 0, '', reason, count, last_at FROM duetime.skip
		WHERE schedule = $1 COLLATE "C" AND first_at < coalesce($2, 'infinity')
		ORDER BY 1 DESC, 6 DESC, 7`, name, orNull(before), limit+1)
	if err != nil {
		return nil, "", fmt.Errorf("list the firings of schedule %q: %w", name, err)
	}
	// The cursor is an instant, so a page does not end between two firings that share one.
	for limit < len(firings) && firings[limit].At.Equal(firings[limit-1].At) {
		limit++
	}
	if limit < len(firings) {
		firings, next = firings[:limit], when.FormatInstant(firings[limit-1].At)
	}
	return firings, next, nil
}

func scanFiring(from pgx.CollectableRow) (f Firing, err error) {
	var last *time.Time
	err = from.Scan(&f.At, &f.State, &f.Cause, &f.Key, &f.ID, &f.Origin, &f.Reason, &f.Count, &last)
	if f.At = f.At.UTC(); last != nil {
		f.LastAt, f.Cause = last.UTC(), f.Reason.Cause()
	}
	return f, err
}
