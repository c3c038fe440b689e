package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Beginner is a pool, a connection or a transaction.
type Beginner interface {
	Begin(ctx context.Context) (pgx.Tx, error)
}

// starter is a [Beginner] that is not in a transaction already.
type starter interface {
	BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error)
}

var _ starter = (*pgx.Conn)(nil)

// Begin starts a transaction with duetime's settings, in one round trip. Each
// of overrides, such as "lock_timeout = '2s'", is set after those. Within a
// caller's transaction it only makes a savepoint, and sets nothing.
func Begin(ctx context.Context, db Beginner, overrides ...string) (pgx.Tx, error) {
	switch db := db.(type) {
	case *pgxpool.Pool:
		// What must be set depends on the connection, so the pool cannot begin the transaction itself.
		conn, err := db.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		tx, err := conn.BeginTx(ctx, beginning(hasSettings(conn.Conn().PgConn()), overrides))
		if err != nil {
			conn.Release()
			return nil, err
		}
		return pooledTx{tx, conn}, nil
	case starter:
		return db.BeginTx(ctx, beginning(false, overrides))
	}
	return db.Begin(ctx)
}

func hasSettings(conn *pgconn.PgConn) bool {
	return conn.CustomData()[settled] != nil && usesUTF8AndISODates(conn)
}

func beginning(hasSettings bool, overrides []string) pgx.TxOptions {
	sql := "BEGIN ISOLATION LEVEL READ COMMITTED"
	if !hasSettings {
		sql += "; " + setLocal(perStatement, lockTimeout, otherwise, forms)
	}
	for _, override := range overrides {
		sql += "; SET LOCAL " + override
	}
	return pgx.TxOptions{BeginQuery: sql}
}

// pooledTx gives its connection back to the pool when it ends, as the pool's own transactions do.
type pooledTx struct {
	pgx.Tx
	conn *pgxpool.Conn
}

func (tx pooledTx) Commit(ctx context.Context) error {
	defer tx.conn.Release()
	return tx.Tx.Commit(ctx)
}

func (tx pooledTx) Rollback(ctx context.Context) error {
	defer tx.conn.Release()
	return tx.Tx.Rollback(ctx)
}

// Transact runs f in a transaction from [Begin], and commits unless f fails.
func Transact(ctx context.Context, db Beginner, f func(pgx.Tx) error, overrides ...string) error {
	tx, err := Begin(ctx, db, overrides...)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(ctx) }() // A failure closes the connection, to the same effect.
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// Atomically runs f in db's transaction or, if db is in none, in one of its own, which it makes again if that loses a race.
func Atomically(ctx context.Context, db DB, f func(tx DB) error) error {
	var idle Beginner
	switch db := db.(type) {
	case interface { // database/sql
		Atomically(context.Context, func(DB) error) error
	}:
		return db.Atomically(ctx, f)
	case *pgxpool.Pool:
		idle = db
	case *pgxpool.Conn:
		return Atomically(ctx, db.Conn(), f)
	case *pgx.Conn:
		if db.PgConn().TxStatus() == 'I' {
			idle = db
		}
	}
	if idle == nil {
		return f(db)
	}
	transaction := func() error { return Transact(ctx, idle, func(tx pgx.Tx) error { return f(tx) }) }
	return repeatIfLost(transaction(), transaction)
}

// Adopt gives duetime's settings to a transaction that has been begun, but has
// not yet run a query. Its lock_timeout stays.
func Adopt(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; "+setLocal(perStatement, otherwise))
	return err
}
