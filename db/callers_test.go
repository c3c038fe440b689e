package db_test

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/db/local"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
	"github.com/duetime/duetime/jobs/schedule"
	"github.com/duetime/duetime/jobs/tasklog"
	"github.com/duetime/duetime/jobs/webhook"
)

// unusual is what a caller may have set in its own session. The zone's offset has seconds, which
// RFC 3339 cannot write, and is too large for PostgreSQL to read back.
const unusual = `
	SET default_transaction_isolation = serializable; SET TIME ZONE 20.7585; SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard;
	SET standard_conforming_strings = off; SET backslash_quote = off; SET escape_string_warning = off; SET array_nulls = off;
	SET transform_null_equals = on; SET search_path = ''; SET extra_float_digits = -15; SET bytea_output = escape;
	SET quote_all_identifiers = on; SET row_security = off; SET enable_indexscan = off; SET enable_nestloop = off;
	SET plpgsql.extra_errors = 'all'; SET plpgsql.variable_conflict = use_column; SET client_encoding = 'GBK'`

// callersPool is a pool that duetime has not opened, whose one session has run setUp.
func callersPool(t *testing.T, model *pgxpool.Pool, mode pgx.QueryExecMode, setUp string) *pgxpool.Pool {
	config := check.Must(pgxpool.ParseConfig(model.Config().ConnString()))
	config.MaxConns, config.ConnConfig.DefaultQueryExecMode = 1, mode
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error { return conn.PgConn().Exec(ctx, setUp).Close() }
	pool := check.Must(pgxpool.NewWithConfig(t.Context(), config))
	t.Cleanup(pool.Close)
	return pool
}

func TestSQLFunctionsAreRightInASessionWithUnusualSettings(t *testing.T) {
	t.Parallel()
	plain := jobstest.Database(t)
	pool := callersPool(t, plain, pgx.QueryExecModeExec, unusual)
	const at, gbkKey = `'2030-02-01T03:04:05.678901Z'`, "'\xba\xc3'" // 好
	for _, step := range [][2]string{
		{`SELECT created FROM duetime.schedule(` + gbkKey + `, now(), url => 'https://[::1]:81/x', payload => 0.1234567::float8)`, "true"},
		{`duetime.reschedule(` + gbkKey + `, ` + at + `)`, "true"},
		{`SELECT created FROM duetime.schedule('a', now(), url => 'https://shop.example:8443', group_name => 'g', payload => true)`, "true"},
		{`SELECT created FROM duetime.schedule('a', now(), url => 'https://shop.example:8443', group_name => 'g', on_conflict => 'replace')`, "true"},
		{`duetime.cancel_group('g')`, "(1,0)"},
		{`duetime.cancel('a')`, "true"},
		{`duetime.schedule('c', now(), url => 'https://shop example/')`, "url: must be"},
		{`duetime.schedule('c', '2100-02-01Z', url => 'https://shop.example/')`, "2100-02-01T00:00:00.000000Z is more than ten years ahead"},
		{`duetime.schedule('c', now(), url => 'https://shop.example/', payload => repeat('[', 65) || repeat(']', 65))`, "nested more than 64"},
		{`SELECT created FROM duetime.schedule('c', now(), url => 'https://shop.example/', payload => repeat('[', 64) || $$"\"[["$$ || repeat(']', 64))`, "true"},
	} {
		check.Contains(t, step[0], ask(t, pool, step[0]), step[1])
	}
	task, err := jobs.Get(t.Context(), plain, "好")
	if want := time.Date(2030, 2, 1, 3, 4, 5, 678901000, time.UTC); err != nil || task.RunAt != want || task.Lane != "[::1]:81" || string(task.RawPayload) != "0.1234567" {
		t.Errorf("got %+v, %v", task, err)
	}
	if tasks, _, err := jobs.List(t.Context(), plain, jobs.Filter{}, jobs.Page{}); err != nil || len(tasks) != 4 {
		t.Errorf("listed %d tasks: %v", len(tasks), err)
	}
}

func TestLibraryIsRightInASessionWithUnusualSettingsAndLeavesThem(t *testing.T) {
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeExec} {
		t.Run(mode.String(), func(t *testing.T) {
			t.Parallel()
			ctx, plain := t.Context(), jobstest.Database(t)
			pool := callersPool(t, plain, mode, unusual)
			spec := check.Must(webhook.Request{URL: "https://shop.example/", Payload: []byte(`"订单"`)}.Spec())
			use := func(db jobs.DB, key string) {
				_, added := jobs.Add(ctx, db, spec.With(jobs.Key(key), jobs.After(time.Hour)))
				moved, shifted := jobs.Shift(ctx, db, key, time.Minute)
				both, batched := jobs.AddMany(ctx, db, []jobs.Spec{spec.With(jobs.Key(key)), spec.With(jobs.WaitFor(jobs.WhenFinished, key))})
				listed, _, list := jobs.List(ctx, db, jobs.Filter{KeyPrefix: key}, jobs.Page{})
				_, _, put := schedule.Put(ctx, db, schedule.Spec{Name: key, Every: time.Hour, Task: spec})
				_, logged := tasklog.Read(ctx, db, moved, 0)
				_, cancelled := jobs.Cancel(ctx, db, key)
				_, queues := jobs.Queues(ctx, db)
				check.OK(t, errors.Join(added, shifted, batched, list, put, logged, cancelled, queues))
				if len(listed) != 1 || listed[0].Key != key || listed[0].RunAt != moved.RunAt || both[0].RunAt != moved.RunAt {
					t.Errorf("moved %+v, then listed %+v and kept %+v", moved, listed, both[0])
				}
			}
			use(pool, "甲")
			check.OK(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
				use(tx, "乙")
				_, err := schedule.RunNow(ctx, tx, "乙")
				return err
			}))
			check.Must(schedule.RunNow(ctx, pool, "甲"))
			if info, err := schedule.Get(ctx, pool, "甲"); err != nil || !info.Running {
				t.Errorf("the schedule is %+v: %v", info, err)
			}

			if task, err := jobs.Get(ctx, plain, "乙"); err != nil || string(task.RawPayload) != `"订单"` {
				t.Errorf("stored %q: %v", task.RawPayload, err)
			}
			check.Equal(t, "the session's settings",
				ask(t, pool, `current_setting('client_encoding') || ' ' || current_setting('DateStyle')`), "GBK SQL, DMY")
		})
	}
}

func TestNumbersMayBeOfAnyIntegerType(t *testing.T) {
	t.Parallel()
	pool := jobstest.Database(t)
	for _, kind := range []string{"smallint", "integer", "bigint"} {
		created := ask(t, pool, `SELECT created FROM duetime.schedule($1::varchar, now(), url => 'https://shop.example/'::varchar,
			priority => 2::`+kind+`, max_attempts => 3::`+kind+`)`, kind)
		if task, err := jobs.Get(t.Context(), pool, kind); err != nil || task.Priority != 2 || task.MaxAttempts != 3 {
			t.Errorf("%s: %s; got %+v, %v", kind, created, task, err)
		}
	}
	check.Contains(t, "the refusal",
		ask(t, pool, `duetime.schedule('k', now(), url => 'https://shop.example/', max_attempts => 1e10::bigint)`), "must be 1 to 10000")
}

func TestTransactionThatTurnsNotifyOffCanBePrepared(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	postgres := check.Must(local.StartTemp(ctx, "max_prepared_transactions=1"))
	defer func() { check.OK(t, postgres.Stop()) }()
	pool := check.Must(db.Open(ctx, postgres.URL()))
	defer pool.Close()
	check.OK(t, db.Migrate(ctx, pool))
	runner, noop := jobs.NewRunner(pool, jobs.Config{}), jobs.Define[int]("noop")
	noop.Handle(runner, func(context.Context, jobs.Task[int]) error { return nil })
	check.OK(t, runner.RunDue(ctx))

	twoPhase := func(first string) error {
		conn := check.Must(pgx.Connect(ctx, postgres.URL()))
		defer conn.Close(ctx)
		check.Must(conn.Exec(ctx, `BEGIN; `+first+`;
			SELECT duetime.schedule('k', now() + interval '1 second', executor => 'noop'), duetime.reschedule('k', now()),
			       duetime.schedule('parent', now(), executor => 'noop')`))
		_, child := noop.Schedule(ctx, conn, 1, jobs.WaitFor(jobs.WhenFinished, "parent"))
		_, cancelled := jobs.Cancel(ctx, conn, "parent")
		_, resumed := jobs.ResumeQueue(ctx, conn, "noop")
		check.OK(t, errors.Join(child, cancelled, resumed, jobs.Nudge(ctx, conn, "retention")))
		_, err := conn.Exec(ctx, `PREPARE TRANSACTION 'checkout'`)
		return err
	}
	check.ErrorContains(t, twoPhase(`SELECT`), "NOTIFY")
	check.OK(t, twoPhase(`SET LOCAL duetime.notify = off`))
	_, err := pool.Exec(ctx, `COMMIT PREPARED 'checkout'`)
	check.OK(t, errors.Join(err, runner.RunDue(ctx)))
	check.Equal(t, "succeeded", ask(t, pool, `SELECT count(*) FROM duetime.river_job WHERE state = 'completed'`), "2")
}

func TestImportingThePackageRegistersPgxWithDatabaseSQL(t *testing.T) {
	if !slices.Contains(sql.Drivers(), "pgx") {
		t.Errorf("the drivers are %q", sql.Drivers())
	}
}
