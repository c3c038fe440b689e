package migrate_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/duetime/duetime/db/internal/migrate"
	"github.com/duetime/duetime/internal/testing/check"
)

const schedule = `SELECT created FROM duetime.schedule($1, now(), url => 'https://shop.example/', group_name => 'g')`

// breaking is a migration after which no old body of duetime.schedule could finish.
const breaking = `
	DROP FUNCTION duetime.library_add, duetime.spec_of;
	CREATE OR REPLACE FUNCTION duetime.cancel(key text) RETURNS boolean LANGUAGE sql SECURITY DEFINER RETURN key = 'new';
	DROP FUNCTION duetime.cancel_task`

// begin opens a transaction on a connection of its own, which the test's end rolls back.
func (d database) begin(statements ...string) pgx.Tx {
	conn := check.Must(pgx.Connect(d.Context(), d.pool.Config().ConnString()))
	d.Cleanup(func() { _ = conn.Close(context.Background()) })
	tx := check.Must(conn.Begin(d.Context()))
	for _, statement := range statements {
		check.Must(tx.Exec(d.Context(), statement))
	}
	return tx
}

// start migrates in the background, and returns a function that waits for the result.
func (d database) start(migrations []migrate.Migration) (result func() error) {
	var running errgroup.Group
	running.Go(func() error { return migrate.Apply(d.Context(), d.pool, migrations) })
	return running.Wait
}

// awaitStatement waits until some other session is making a statement that has the text, or has just made it.
func (d database) awaitStatement(text string) {
	d.Helper()
	check.Eventually(d, "a statement with "+text, func() bool {
		return d.ask(`EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND strpos(query, $1) > 0)`, text) == "true"
	})
}

func (d database) awaitBlocked(sessions string) {
	d.Helper()
	check.Eventually(d, sessions+" to wait for a lock", func() bool {
		return d.ask(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`) == sessions
	})
}

func TestApplicationsGetNoErrorFromAnUpgrade(t *testing.T) {
	sqlCalls := []string{schedule, `SELECT duetime.reschedule($1, now())`, `SELECT duetime.cancel($1)`, `SELECT duetime.cancel_group($1)`}
	workerCalls := []string{
		`SELECT duetime.schedule($1, executor => 'mail', register => true, serial => $1)`, `SELECT state FROM duetime.get($1)`,
		`SELECT duetime.begin_work(ticket), duetime.extend(ticket), duetime.complete(ticket, to_json($1::text)) FROM duetime.take('mail')`,
	}
	// As the Go library of format 027 adds a task, and reads it back.
	goCalls := []string{`
		SELECT r.verdict, duetime.task_state(j.state), duetime.poison(j.lost), duetime.large_size(j.size, j.args),
		       CASE WHEN j.format IS NULL THEN j.metadata ELSE duetime.annotated(j.metadata, j.state, j.gate, j.scheduled_at, j.inherited) END
		FROM duetime.add_task(jsonb_build_object('executor', 'mail', 'queue', 'mail', 'unregistered', true, 'functions', true,
		    'args', jsonb_build_object('key', $1::text), 'metadata', '{"format": 22, "serial": "s"}'::jsonb)) r, LATERAL (SELECT (r.job).*) j`}

	for format, callers := range map[int][][]string{15: {sqlCalls}, 27: {sqlCalls, workerCalls, goCalls}} {
		t.Run(fmt.Sprint("from format ", format), func(t *testing.T) {
			d := newDatabase(t)
			check.OK(d, migrate.Apply(t.Context(), d.pool, d.migrations[:format]))
			var migrated atomic.Bool
			var load errgroup.Group
			var rounds atomic.Int64
			for _, calls := range callers {
				for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeSimpleProtocol} {
					conn := check.Must(pgx.Connect(t.Context(), d.pool.Config().ConnString()))
					defer conn.Close(t.Context())
					load.Go(func() error {
						for after := 0; after < 3; {
							if migrated.Load() {
								after++
							}
							key := fmt.Sprint("task ", rounds.Add(1))
							for _, call := range calls {
								if _, err := conn.Exec(t.Context(), call, mode, key); err != nil {
									return fmt.Errorf("%s: %w", call, err)
								}
							}
						}
						return nil
					})
				}
			}
			check.Eventually(d, "the load to begin", func() bool { return rounds.Load() > 20 })
			err := migrate.Apply(t.Context(), d.pool, d.migrations)
			migrated.Store(true)
			check.OK(d, load.Wait())
			check.OK(d, err)
		})
	}
}

func TestACallThatWaitsForAMigrationRunsTheNewVersion(t *testing.T) {
	d := newDatabase(t)
	check.OK(d, migrate.Apply(t.Context(), d.pool, d.migrations))
	brake := check.Must(d.pool.Acquire(t.Context()))
	defer brake.Release()
	check.Must(brake.Exec(t.Context(), `SELECT pg_advisory_lock(1)`))
	migrated := d.start(d.plus(`SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(1);` + breaking))
	d.awaitBlocked("1")

	var call errgroup.Group
	var isNew bool
	impatient := d.begin(`SET LOCAL lock_timeout = '1ms'`)
	call.Go(func() error { return impatient.QueryRow(t.Context(), `SELECT duetime.cancel('new')`).Scan(&isNew) })
	d.awaitBlocked("2")
	check.Must(brake.Exec(t.Context(), `SELECT pg_advisory_unlock(1)`))
	check.OK(d, call.Wait())
	check.OK(d, migrated())
	check.Equal(d, "the answer of the new version", isNew, true)
}

func TestMigrationWaitsForATransactionThatMayNotKnowOfIt(t *testing.T) {
	d := newDatabase(t)
	check.OK(d, migrate.Apply(t.Context(), d.pool, d.migrations))
	// The session has the old functions in its caches, and its transaction has no lock by which it would learn of new ones.
	checkout := d.begin(`SELECT duetime.schedule(url => 'https://shop.example/')`, `COMMIT AND CHAIN`)
	migrated := d.start(d.plus(breaking))
	d.awaitStatement("virtualxid = ANY")
	check.Must(checkout.Exec(t.Context(), schedule, "k"))
	check.OK(d, checkout.Commit(t.Context()))
	check.OK(d, migrated())
}

func TestMigrationThatWaitsForATableLetsOthersUseIt(t *testing.T) {
	d := newDatabase(t)
	check.OK(d, migrate.Apply(t.Context(), d.pool, d.migrations))
	earlier := d.begin()
	migrated := d.start(d.plus(``))
	d.awaitStatement("virtualxid = ANY")
	reader := d.begin(`SELECT FROM duetime.river_job`)
	check.OK(d, earlier.Rollback(t.Context()))

	d.awaitBlocked("1")
	d.want("true", schedule, "k")
	check.OK(d, reader.Rollback(t.Context()))
	check.OK(d, migrated())
}

func TestAFailedUpgradeChangesNothingForApplicationsAndCanBeRepeated(t *testing.T) {
	const functions = `SELECT md5(string_agg(pg_get_functiondef(oid), '' ORDER BY proname)) FROM pg_proc WHERE pronamespace = 'duetime'::regnamespace`
	d := newDatabase(t)
	check.OK(d, migrate.Apply(t.Context(), d.pool, d.migrations))
	fresh := d.ask(functions)
	d.exec(`DROP SCHEMA duetime CASCADE`)
	check.OK(d, migrate.Apply(t.Context(), d.pool, d.migrations[:15]))

	check.ErrorContains(d, migrate.Apply(t.Context(), d.pool, d.plus(`SELECT 1 / 0`)), "next.sql", "division by zero")
	d.want("15", `SELECT max(version_id) FROM duetime.migration`)
	d.want("true", schedule, "k")
	d.want("0", `SELECT count(*) FROM pg_proc WHERE prosecdef AND has_function_privilege('public', oid, 'EXECUTE')`)
	check.OK(d, migrate.Apply(t.Context(), d.pool, d.migrations))
	d.want(fresh, functions)
}

func TestOlderNodesHoldAMigrationUpUnlessItIsToldNotToWait(t *testing.T) {
	const heartbeat = `SELECT alive FROM duetime.heartbeat('{"id": "%s", "format": 27, "version": "", "executors": [], "queues": [], "lease_us": 3e9}')`
	d := newDatabase(t)
	check.OK(d, migrate.Apply(t.Context(), d.pool, d.migrations[:27]))
	d.exec(heartbeat+";"+heartbeat, "first", "second")

	ctx, giveUp := context.WithCancel(t.Context())
	var waiting errgroup.Group
	waiting.Go(func() error { return migrate.Apply(ctx, d.pool, d.migrations) })
	d.awaitStatement("FROM duetime.node WHERE died_at IS NULL")
	giveUp()
	check.ErrorContains(d, waiting.Wait(), "canceled")
	d.want("27 0", `SELECT max(version_id) || ' ' || (SELECT count(*) FROM pg_proc WHERE proname ~ 'unguarded') FROM duetime.migration`)

	check.OK(d, migrate.ApplyNow(t.Context(), d.pool, d.migrations))
	d.want("0", `SELECT tasks FROM duetime.allowance('first', 'webhook', now(), 5)`)
	for _, lease := range []string{fmt.Sprintf(heartbeat, "first"), fmt.Sprintf(heartbeat, "third"), `SELECT alive FROM duetime.renew_lease('{}')`} {
		_, err := d.pool.Exec(t.Context(), lease)
		check.ErrorContains(d, err, "the database has format", "replace it with the newer version")
	}

	d.exec(strings.Replace(heartbeat, "27", fmt.Sprint(len(d.migrations)), 1), "last")
	migrated := d.start(d.plus(``))
	d.awaitStatement("FROM duetime.node WHERE died_at IS NULL")
	d.exec(`DELETE FROM duetime.node WHERE id = 'last'`)
	check.OK(d, migrated())
}
