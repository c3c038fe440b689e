package postgres

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// DB is where a statement runs: a pool, a connection or a transaction.
type DB interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// Run calls statement, which must make one query and read its rows, with the
// place to make it. On a pool the query is a transaction of its own, so if it
// loses a race it is simply made again.
func Run(ctx context.Context, db DB, statement func(DB) error) error {
	switch db := db.(type) {
	case *pgxpool.Pool:
		return db.AcquireFunc(ctx, func(pooled *pgxpool.Conn) error {
			return withUTF8AndISODates(ctx, pooled.Conn(), func() error { return runAlone(ctx, pooled.Conn(), statement) })
		})
	case *pgx.Conn:
		return withUTF8AndISODates(ctx, db, func() error { return statement(db) })
	case interface {
		DB
		Conn() *pgx.Conn
	}:
		return withUTF8AndISODates(ctx, db.Conn(), func() error { return statement(db) })
	}
	return statement(db)
}

func runAlone(ctx context.Context, conn *pgx.Conn, statement func(DB) error) (err error) {
	inTransaction := func() error { return Transact(ctx, conn, func(tx pgx.Tx) error { return statement(tx) }) }
	if conn.PgConn().CustomData()[needsTransaction] != nil {
		err = inTransaction()
	} else {
		err = statement(conn)
	}
	return repeatIfLost(err, inTransaction)
}

// repeatIfLost makes a transaction again if it has lost a race. The repeats are at read committed, where only a deadlock can lose them.
func repeatIfLost(err error, transaction func() error) error {
	for repeats := 2; repeats > 0 && LostRace(err); repeats-- {
		err = transaction()
	}
	return err
}

// withUTF8AndISODates calls f while a caller's session uses the forms that pgx reads, and then leaves it as it was.
func withUTF8AndISODates(ctx context.Context, conn *pgx.Conn, f func() error) error {
	undo, err := UseUTF8AndISODates(ctx, conn.PgConn())
	if err != nil {
		return err
	} else if undo == "" {
		return f()
	}
	err = f()
	// If f has aborted a transaction this fails too, and the rollback undoes the settings.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTimeout)
	defer cancel()
	return cmp.Or(err, conn.PgConn().Exec(ctx, undo).Close())
}

// All runs one statement and collects its rows.
func All[T any](ctx context.Context, db DB, scan pgx.RowToFunc[T], sql string, args ...any) (items []T, err error) {
	err = Run(ctx, db, func(db DB) error {
		rows, err := db.Query(ctx, sql, args...)
		if err == nil {
			items, err = pgx.CollectRows(rows, scan)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}

// One is [All] for a statement of one row. With none it returns [pgx.ErrNoRows].
func One[T any](ctx context.Context, db DB, scan pgx.RowToFunc[T], sql string, args ...any) (T, error) {
	items, err := All(ctx, db, scan, sql, args...)
	if err == nil && len(items) == 0 {
		err = pgx.ErrNoRows
	}
	if err != nil {
		var zero T
		return zero, err
	}
	return items[0], nil
}

// Exec is [All] for a statement whose rows do not matter.
func Exec(ctx context.Context, db DB, sql string, args ...any) error {
	_, err := All(ctx, db, func(pgx.CollectableRow) (struct{}, error) { return struct{}{}, nil }, sql, args...)
	return err
}
