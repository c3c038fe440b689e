package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
)

// Look is the result of looking ahead. The zero value stands for a node that has not looked yet.
type Look struct {
	SnapshotToken string
	At            time.Time    // by the database's clock
	ClaimAt       []*time.Time // for each queue; nil if there is no need to claim in the next 3 s
}

// LookAhead returns when to claim from each queue, for what has changed or will fall due since the last look.
func LookAhead(ctx context.Context, db DB, queues []string, last Look) (Look, error) {
	return postgres.One(ctx, db, pgx.RowToStructByPos[Look], `
		SELECT snapshot_token, at, claim_at FROM duetime.look_ahead($1, $2, $3)`, queues, last.SnapshotToken, last.At)
}

// FirstDue returns when the first task falls due that a node with these queues
// and executors would claim, or nil if there is none.
func FirstDue(ctx context.Context, db DB, queues, executors []string) (*time.Time, error) {
	return postgres.One(ctx, db, pgx.RowTo[*time.Time], `
		SELECT min(first.scheduled_at) FROM duetime.river_queue q, generate_series(1, 4) AS p, LATERAL (
			SELECT scheduled_at FROM duetime.river_job
			WHERE state IN ('available', 'scheduled', 'retryable') AND queue = q.name AND priority = p AND (kind = ANY ($2)) IS TRUE
			ORDER BY scheduled_at LIMIT 1) AS first
		WHERE q.name = ANY ($1) AND q.paused_at IS NULL`, queues, executors)
}
