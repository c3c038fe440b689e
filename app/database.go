package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/db/local"
	"github.com/duetime/duetime/internal/postgres"
)

// Migrate is `duetime migrate`: see [db.Migrate].
func Migrate(ctx context.Context, config Database) error { return config.migrate(ctx, db.Migrate) }

// MigrateNow is `duetime migrate --now`: see [db.MigrateNow].
func MigrateNow(ctx context.Context, config Database) error {
	return config.migrate(ctx, db.MigrateNow)
}

func (c Database) migrate(ctx context.Context, migrate func(context.Context, *pgxpool.Pool) error) error {
	d, err := c.open(ctx, slog.Default())
	if err != nil {
		return err
	}
	return errors.Join(migrate(ctx, d.pool), d.close())
}

// A database is the pools, and the private PostgreSQL behind them if there is one.
type database struct {
	// pool has duetime's own session settings, and serves the API and the console.
	pool *pgxpool.Pool
	// plain has the database's defaults. It is for the application's code, and the model of the runner's pools.
	plain   *pgxpool.Pool
	private *local.Server
}

func (c Database) open(ctx context.Context, logger *slog.Logger) (d database, err error) {
	url := strings.TrimSpace(c.DatabaseURL)
	if url == "" {
		if c.NoLocalDatabase {
			return d, errors.New("set DATABASE_URL: DUETIME_NO_LOCAL_DATABASE rules out a private database")
		}
		if d.private, err = local.Start(ctx, local.Config{Dir: c.DataDir, Logger: logger}); err != nil {
			return d, err
		}
		url = d.private.URL()
	}
	if d.plain, err = db.Open(ctx, url); err == nil {
		d.pool, err = postgres.Open(ctx, postgres.Own(d.plain.Config()))
	}
	if err != nil {
		return d, errors.Join(err, d.close())
	}
	return d, nil
}

// Dir returns the data folder: DataDir, or else the user's.
func (c Database) Dir() (string, error) {
	if c.DataDir != "" {
		return c.DataDir, nil
	}
	return local.DefaultDir()
}

func (d database) close() error {
	for _, pool := range []*pgxpool.Pool{d.pool, d.plain} {
		if pool != nil {
			pool.Close()
		}
	}
	if d.private == nil {
		return nil
	}
	return d.private.Stop()
}

// died is closed if the private PostgreSQL exits. An outside one is waited for instead.
func (d database) died() <-chan struct{} {
	if d.private == nil {
		return nil
	}
	return d.private.Done()
}

var errReadOnly = errors.New("the database is read-only, as a standby is")

// check returns nil if the database takes writes.
func (d database) check(ctx context.Context) error {
	var readOnly bool
	if err := d.pool.QueryRow(ctx, `SELECT current_setting('transaction_read_only')::boolean`).Scan(&readOnly); err != nil {
		return fmt.Errorf("reach the database: %w", err)
	}
	if readOnly {
		return errReadOnly
	}
	return nil
}

// await returns once the database takes writes, or has given an answer that waiting will not change.
func (d database) await(ctx context.Context, logger *slog.Logger) error {
	for tries := 0; ; tries++ {
		try, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := d.check(try)
		cancel()
		if err == nil || postgres.Refused(err) {
			return err
		}
		if tries%20 == 0 {
			logger.Warn("waiting for the database", "error", err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w while waiting: %w", ctx.Err(), err)
		case <-d.died():
			return err
		case <-time.After(500 * time.Millisecond):
		}
	}
}
