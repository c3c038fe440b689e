package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
)

// Span is the time from From up to, and not including, To.
type Span struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// CountDue counts the pending tasks that fall due in each span, no further than limit.
func CountDue(ctx context.Context, db DB, spans []Span, limit int) ([]int, error) {
	return postgres.All(ctx, db, pgx.RowTo[int], `
		SELECT duetime.count_due(since, until, $2::integer)
		FROM ROWS FROM (json_to_recordset($1::json) AS ("from" timestamptz, "to" timestamptz)) WITH ORDINALITY AS span (since, until, n)
		ORDER BY n`, pgx.QueryExecModeExec, encode(spans), limit)
}

// SampleDue returns when the pending tasks on about so many of the table's pages
// fall due, and the share of the table that those are. It picks the same pages each time.
func SampleDue(ctx context.Context, db DB, pages int) (due []time.Time, share float64, err error) {
	share, err = postgres.One(ctx, db, pgx.RowTo[float64], `
		SELECT least(1, $1::float8 * current_setting('block_size')::integer / greatest(pg_relation_size('duetime.river_job'), 1))`, pages)
	if err != nil {
		return nil, 0, err
	}
	due, err = postgres.All(ctx, db, pgx.RowTo[time.Time], `
		SELECT scheduled_at FROM duetime.river_job TABLESAMPLE SYSTEM (100 * $1::float8) REPEATABLE (0)
		WHERE state IN ('scheduled', 'retryable', 'available', 'pending')`, share)
	return due, share, err
}
