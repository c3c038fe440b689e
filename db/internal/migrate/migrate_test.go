package migrate_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/duetime/duetime/db/internal/migrate"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

// database has no schema of duetime's until a test applies some of the migrations.
type database struct {
	*testing.T
	pool       *pgxpool.Pool
	migrations []migrate.Migration
}

func newDatabase(t *testing.T) database {
	t.Parallel()
	migrations, err := migrate.Read(os.DirFS("../../migrations"))
	d := database{t, jobstest.Database(t), migrations}
	check.OK(d, err)
	d.exec(`DROP SCHEMA duetime CASCADE`)
	return d
}

func (d database) exec(format string, args ...any) {
	check.Must(d.pool.Exec(context.Background(), fmt.Sprintf(format, args...)))
}

func (d database) ask(sql string, args ...any) (value string) {
	d.Helper()
	check.OK(d, d.pool.QueryRow(d.Context(), `SELECT (`+sql+`)::text`, args...).Scan(&value))
	return value
}

func (d database) want(value, sql string, args ...any) {
	d.Helper()
	check.Equal(d, fmt.Sprint(sql, args), d.ask(sql, args...), value)
}

// plus returns the migrations and one more.
func (d database) plus(sql string) []migrate.Migration {
	last := d.migrations[len(d.migrations)-1]
	return append(d.migrations, migrate.Migration{Version: last.Version + 1, Name: "next.sql", SQL: sql, River: last.River})
}

func (d database) role() string {
	name := "role_" + strings.ToLower(rand.Text())
	d.exec(`CREATE ROLE %s`, name)
	d.Cleanup(func() { d.exec(`DROP OWNED BY %[1]s CASCADE; DROP ROLE %[1]s`, name) })
	return name
}

func TestRiversPinnedVersionIsItsLatest(t *testing.T) {
	d := newDatabase(t)
	river := check.Must(rivermigrate.New(riverpgxv5.New(d.pool), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)}))
	if latest, pinned := len(river.AllVersions()), d.migrations[len(d.migrations)-1].River; latest != pinned {
		t.Errorf("River has migration %d, and duetime applies up to %d: add a migration that pins the new one", latest, pinned)
	}
}

func TestRiversMigrationsAreAppliedOnlyAsFarAsTheyArePinned(t *testing.T) {
	d := newDatabase(t)
	migrations := []migrate.Migration{
		{Version: 1, River: 6, SQL: `CREATE TABLE duetime.seen AS SELECT max(version) FROM duetime.river_migration`},
		{Version: 2, River: 8, SQL: `INSERT INTO duetime.seen SELECT max(version) FROM duetime.river_migration`},
	}
	check.OK(d, migrate.Apply(t.Context(), d.pool, migrations[:1]))
	d.want("6", `SELECT max(version) FROM duetime.river_migration`)
	check.OK(d, migrate.Apply(t.Context(), d.pool, migrations))
	d.want("{6,8}", `SELECT array_agg(max ORDER BY max) FROM duetime.seen`)
}

func TestMigrationOutlastsTheSessionsTimeouts(t *testing.T) {
	d := newDatabase(t)
	config := d.pool.Config()
	config.ConnConfig.RuntimeParams["options"] = "-c idle_in_transaction_session_timeout=250 -c statement_timeout=250 -c lock_timeout=1" +
		" -c default_transaction_isolation=serializable -c standard_conforming_strings=off"
	impatient := check.Must(pgxpool.NewWithConfig(t.Context(), config))
	defer impatient.Close()

	check.AtOnce(d, 2, func() error { return migrate.Apply(t.Context(), impatient, d.plus(`SELECT pg_sleep(0.6)`)) })
	d.want("1", `SELECT count(*) FROM duetime.migration WHERE version_id > $1`, len(d.migrations))
}

func TestGrantsOnEverythingReachWhatAMigrationAdds(t *testing.T) {
	d := newDatabase(t)
	check.OK(d, migrate.Apply(t.Context(), d.pool, d.migrations[:15]))
	owner, node, hardened, analyst, checkout := d.role(), d.role(), d.role(), d.role(), d.role()
	d.exec(`
		ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
		ALTER TABLE duetime.river_job OWNER TO %[1]s;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA duetime TO %[2]s, %[3]s;
		GRANT USAGE ON ALL SEQUENCES IN SCHEMA duetime TO %[2]s;
		REVOKE ALL ON duetime.secret FROM %[3]s;
		GRANT SELECT ON duetime.river_job TO %[4]s;
		GRANT EXECUTE ON FUNCTION duetime.schedule TO %[5]s WITH GRANT OPTION`, owner, node, hardened, analyst, checkout)
	check.OK(d, migrate.Apply(t.Context(), d.pool, d.plus(`CREATE TABLE duetime.added (id serial)`)))

	d.want(owner, `SELECT relowner::regrole FROM pg_class WHERE oid = 'duetime.added'::regclass`)
	d.want("true", `has_table_privilege($1, 'duetime.added', 'DELETE') AND has_sequence_privilege($1, 'duetime.added_id_seq', 'USAGE')`, node)
	d.want("false", `has_table_privilege($1, 'duetime.added', 'TRUNCATE')`, node)
	d.want("true", `has_function_privilege($1, 'duetime.notify'::regproc, 'EXECUTE')`, node)
	d.want("true", `has_table_privilege($1, 'duetime.parent_end', 'INSERT')`, hardened)
	for _, role := range []string{hardened, analyst, checkout} {
		d.want("false", `has_table_privilege($1, 'duetime.added', 'SELECT')`, role)
	}
	d.want("true", `has_function_privilege($1, 'duetime.schedule'::regproc, 'EXECUTE WITH GRANT OPTION')`, checkout)
	d.want("false", `has_function_privilege($1, 'duetime.schedule'::regproc, 'EXECUTE')`, node)
	d.want("1", `SELECT count(DISTINCT proowner) FROM pg_proc WHERE pronamespace = 'duetime'::regnamespace AND prosecdef`)
}

func TestJobsThatRiversClientStoredEarlierBecomeTasks(t *testing.T) {
	d := newDatabase(t)
	check.OK(d, migrate.Apply(t.Context(), d.pool, d.migrations[:15]))
	d.exec(`INSERT INTO duetime.river_job (kind, args, max_attempts, unique_key, unique_states) VALUES ('expire', '{"order_id": "A1"}', 25, '\x01', B'11110101')`)
	check.OK(d, migrate.Apply(t.Context(), d.pool, d.migrations))
	d.want(`expire {"order_id": "A1"}`, `SELECT queue || ' ' || (args ->> 'payload') FROM duetime.task('river:01')`)
}
