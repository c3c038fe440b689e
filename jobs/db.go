package jobs

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
)

// DB is where a call runs: a pgx.Tx, *pgx.Conn or *pgxpool.Pool, or the result of [SQL].
type DB interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// SQLQuerier is a *sql.Tx, *sql.Conn or *sql.DB, or a GORM transaction's Statement.ConnPool.
type SQLQuerier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// SQL lets the functions of this package run on database/sql, with pgx's stdlib driver.
func SQL(q SQLQuerier) DB { return sqlDB{q} }

type sqlDB struct{ SQLQuerier }

func (db sqlDB) Query(ctx context.Context, query string, args ...any) (pgx.Rows, error) {
	if len(args) > 0 {
		if _, hint := args[0].(pgx.QueryExecMode); hint {
			args = args[1:]
		}
	}
	rows, err := db.QueryContext(ctx, query, args...) //nolint:rowserrcheck // The caller reads them.
	if err != nil {
		return nil, err
	}
	return sqlRows{rows: rows}, nil
}

// Atomically is for [postgres.Atomically].
func (db sqlDB) Atomically(ctx context.Context, f func(postgres.DB) error) error {
	pool, isPool := db.SQLQuerier.(*sql.DB)
	if !isPool {
		return f(db)
	}
	tx, err := pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // It does nothing after the commit.
	if err := f(sqlDB{tx}); err != nil {
		return err
	}
	return tx.Commit()
}

// sqlRows is as much of pgx.Rows as this package uses.
type sqlRows struct {
	pgx.Rows
	rows *sql.Rows
}

func (r sqlRows) Next() bool             { return r.rows.Next() }
func (r sqlRows) Scan(dest ...any) error { return r.rows.Scan(dest...) }
func (r sqlRows) Err() error             { return r.rows.Err() }
func (r sqlRows) Close()                 { _ = r.rows.Close() }
