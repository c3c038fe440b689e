// Package store holds all SQL on River's job table, and the wrapper of
// River's driver. The statements that change a task are functions in the
// migrations, where SQL callers reach them too.
package store

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// DB is a pool, a connection or a transaction.
type DB interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// all runs one statement and collects its rows. On a pool the statement is a
// transaction of its own, so the loser of a deadlock is simply run again.
func all[T any](ctx context.Context, db DB, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	const deadlock, tries = "40P01", 3
	_, alone := db.(*pgxpool.Pool)
	for try := 1; ; try++ {
		rows, err := db.Query(ctx, sql, args...)
		if err != nil {
			return nil, err
		}
		items, err := pgx.CollectRows(rows, scan)
		if pgErr, ok := errors.AsType[*pgconn.PgError](err); !ok || pgErr.Code != deadlock || !alone || try == tries {
			return items, err
		}
	}
}

// one is all for a statement of one row. With none it returns [pgx.ErrNoRows].
func one[T any](ctx context.Context, db DB, scan pgx.RowToFunc[T], sql string, args ...any) (T, error) {
	items, err := all(ctx, db, scan, sql, args...)
	if err == nil && len(items) == 0 {
		err = pgx.ErrNoRows
	}
	if err != nil {
		var zero T
		return zero, err
	}
	return items[0], nil
}

func exec(ctx context.Context, db DB, sql string, args ...any) error {
	_, err := all(ctx, db, func(pgx.CollectableRow) (struct{}, error) { return struct{}{}, nil }, sql, args...)
	return err
}

// encode returns v as JSON in a string, the one form that every driver and
// every query mode passes to a jsonb parameter unchanged.
func encode[T any](v T) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // Only a time outside years 0 to 9999 can fail, and jobs refuses those.
	}
	return string(text)
}

// Micros is a duration in microseconds, PostgreSQL's resolution.
type Micros int64

// ToMicros rounds up, so that nothing is early.
func ToMicros(d time.Duration) Micros {
	n := d / time.Microsecond
	if d%time.Microsecond > 0 {
		n++
	}
	return Micros(n)
}

// Duration converts back.
func (m Micros) Duration() time.Duration { return time.Duration(m) * time.Microsecond }

// Now reads the clock by which tasks fall due.
func Now(ctx context.Context, db DB) (time.Time, error) {
	return one(ctx, db, pgx.RowTo[time.Time], `SELECT duetime.clock()`)
}
