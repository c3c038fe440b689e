package db

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

//go:embed migrations/*.sql
var migrations embed.FS

const versionTable = Schema + ".migration"

// ErrNotMigrated says that the database lacks migrations that this build needs.
var ErrNotMigrated = errors.New("the database is not migrated: run `duetime migrate`, or call db.Migrate")

// Migrate brings the schema up to date. Any number of processes may call it
// at once. A schema that is newer than this build is left as it is: migrations
// only add, so the build still works on it.
func Migrate(ctx context.Context, pool *pgxpool.Pool) error {
	if err := CheckMigrated(ctx, pool); !errors.Is(err, ErrNotMigrated) {
		return err
	}
	pool, err := Fork(ctx, pool, "duetime migrate", 3)
	if err != nil {
		return err
	}
	defer pool.Close()

	// The lock belongs to a transaction, not a session, so it holds through a transaction pooler.
	err = pgx.BeginFunc(ctx, pool, func(lock pgx.Tx) error {
		if _, err := lock.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('duetime migrate'))`); err != nil {
			return err
		}
		return apply(ctx, pool)
	})
	if err != nil {
		return fmt.Errorf("migrate the database: %w", err)
	}
	return nil
}

func apply(ctx context.Context, pool *pgxpool.Pool) error {
	// IF NOT EXISTS would demand the right to create schemas of a role that was given this one.
	_, err := pool.Exec(ctx, `DO $$ BEGIN IF to_regnamespace('duetime') IS NULL THEN CREATE SCHEMA duetime; END IF; END $$`)
	if err != nil {
		return err
	}

	river, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Schema: Schema, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if _, err := river.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}

	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	conn := stdlib.OpenDBFromPool(pool)
	defer conn.Close()
	ours, err := goose.NewProvider(goose.DialectPostgres, conn, files,
		goose.WithTableName(versionTable), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = ours.Up(ctx)
	return err
}

// CheckMigrated returns [ErrNotMigrated] if the schema is older than this build.
func CheckMigrated(ctx context.Context, pool *pgxpool.Pool) error {
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return err
	}
	want, err := goose.NumericComponent(files[len(files)-1].Name())
	if err != nil {
		return err
	}

	var have int64
	err = pool.QueryRow(ctx, `SELECT coalesce(max(version_id), 0) FROM `+versionTable).Scan(&have)
	const undefinedTable = "42P01"
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == undefinedTable {
		return ErrNotMigrated
	}
	if err != nil {
		return fmt.Errorf("read the schema's version: %w", err)
	}
	if have < want {
		return ErrNotMigrated
	}
	return nil
}
