package db_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
)

// ask returns the one value of a query as text, or its error's.
func ask(t *testing.T, pool *pgxpool.Pool, sql string, args ...any) string {
	t.Helper()
	var value *string
	if err := pool.QueryRow(t.Context(), `SELECT (`+sql+`)::text`, args...).Scan(&value); err != nil {
		return err.Error()
	} else if value == nil {
		return "null"
	}
	return *value
}

func unmigrated(t *testing.T) *pgxpool.Pool {
	t.Helper()
	t.Parallel()
	pool := jobstest.Database(t)
	check.Must(pool.Exec(t.Context(), `DROP SCHEMA duetime CASCADE`))
	return pool
}

func TestNodesThatStartTogetherMigrateOnce(t *testing.T) {
	pool := unmigrated(t)
	check.ErrorIs(t, db.CheckMigrated(t.Context(), pool), db.ErrNotMigrated)
	check.AtOnce(t, 5, func() error { return db.Migrate(t.Context(), pool) })
	check.OK(t, db.CheckMigrated(t.Context(), pool))
	check.Equal(t, "migrations applied twice", ask(t, pool, `SELECT count(*) - count(DISTINCT version_id) FROM duetime.migration`), "0")
}

func TestOnANewerSchemaAProgramSchedulesTasksAndRunsNone(t *testing.T) {
	t.Parallel()
	pool := jobstest.Database(t)
	runner, hang := jobs.NewRunner(pool, jobs.Config{Logger: slog.New(slog.DiscardHandler)}), jobs.Define[int]("hang")
	hang.Handle(runner, func(ctx context.Context, _ jobs.Task[int]) error {
		<-ctx.Done()
		return ctx.Err()
	})
	defer check.Must(runner.Start(t.Context()))()
	check.Must(hang.Schedule(t.Context(), pool, 1))
	const outcomes = `SELECT string_agg(state || ' ' || attempt, ', ' ORDER BY id) FROM duetime.river_job`
	check.Eventually(t, "the task to start", func() bool { return ask(t, pool, outcomes) == "running 1" })

	check.Must(pool.Exec(t.Context(), `INSERT INTO duetime.migration (version_id, is_applied) VALUES (9999, true)`))
	<-runner.Refused()
	check.ErrorContains(t, runner.Err(), "the database has format 9999")
	check.Eventually(t, "the task to be handed back", func() bool { return ask(t, pool, outcomes) == "retryable 1" })

	check.OK(t, db.Migrate(t.Context(), pool))
	check.Must(hang.Schedule(t.Context(), pool, 2))
	check.ErrorContains(t, jobs.NewRunner(pool, jobs.Config{}).RunDue(t.Context()), "the database has format 9999")
	check.Equal(t, "the tasks", ask(t, pool, outcomes), "retryable 1, scheduled 0")
}

type theirJob struct{}

func (theirJob) Kind() string { return "webhook" }

func TestApplicationsOwnTablesMigrationsAndRiverJobsAreUntouched(t *testing.T) {
	pool := unmigrated(t)
	ctx, driver := t.Context(), riverpgxv5.New(pool)
	migrator := check.Must(rivermigrate.New(driver, &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)}))
	check.Must(migrator.Migrate(ctx, rivermigrate.DirectionUp, nil))
	check.Must(pool.Exec(ctx, `CREATE TABLE orders (id int); CREATE TABLE goose_db_version (version_id int)`))
	theirs := check.Must(river.NewClient(driver, &river.Config{}))
	check.Must(theirs.Insert(ctx, theirJob{}, &river.InsertOpts{Queue: "webhook"}))

	const everything = `SELECT (SELECT array_agg(attrelid::regclass || '.' || attname ORDER BY attrelid, attnum)
		FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE relnamespace = 'public'::regnamespace)::text
		|| (SELECT array_agg(j)::text FROM public.river_job j) || (SELECT count(*) FROM goose_db_version)`
	before := ask(t, pool, everything)
	check.OK(t, db.Migrate(ctx, pool))
	runner := jobs.NewRunner(pool, jobs.Config{})
	jobs.Define[int]("webhook").Handle(runner, func(context.Context, jobs.Task[int]) error { return nil })
	check.OK(t, runner.RunDue(ctx))

	if after := ask(t, pool, everything); after != before || !strings.Contains(before, "river_job_args_index") {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}
