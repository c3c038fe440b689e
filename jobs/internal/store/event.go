package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
)

// NextEvent returns the first instant later than after at which a task falls
// due, a report is overdue, a rate has room or a schedule needs its planner; or nil. It is for
// tests' databases, and may read every task.
func NextEvent(ctx context.Context, db DB, after time.Time) (*time.Time, error) {
	return postgres.One(ctx, db, pgx.RowTo[*time.Time], `
		SELECT min(at) FROM (
			SELECT scheduled_at FROM duetime.river_job WHERE state IN ('available', 'scheduled', 'retryable')
			UNION ALL SELECT report_by FROM duetime.river_job WHERE state = 'running'
			UNION ALL SELECT report_by FROM duetime.renewal
			UNION ALL SELECT at FROM duetime.gate_wakeup
			-- A firing can be made at its very instant, which saves a step.
			UNION ALL SELECT greatest(look_at, next_at) FROM duetime.schedule WHERE NOT paused AND look_at IS NOT NULL
		) AS events (at) WHERE at > $1`, after)
}
