// Package store holds all SQL on River's job table, and the wrapper of
// River's driver. The statements that change a task are functions in
// db/sql, where SQL callers reach them too.
package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
)

// DB is a pool, a connection or a transaction.
type DB = postgres.DB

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
	return postgres.One(ctx, db, pgx.RowTo[time.Time], `SELECT duetime.clock()`)
}
