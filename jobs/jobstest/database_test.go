package jobstest_test

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/duetime/duetime/db/local"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

func TestParallelTestsGetMigratedDatabasesOfTheirOwn(t *testing.T) {
	for _, name := range []string{"a", "b", "c", "d"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// In a shared database, all but the first would find the table there.
			check.Must(jobstest.Database(t).Exec(t.Context(), "CREATE TABLE mine (LIKE duetime.river_job)"))
		})
	}
}

func TestConnStringReachesTheDatabaseUntilTheTestEnds(t *testing.T) {
	var url string
	t.Run("user", func(inner *testing.T) {
		pool := jobstest.Database(inner)
		url = pool.Config().ConnString()
		check.Must(pool.Exec(t.Context(), "CREATE TABLE mine ()"))
		conn := check.Must(pgx.Connect(t.Context(), url))
		t.Cleanup(func() { _ = conn.Close(t.Context()) }) // still open at the drop
		check.Must(conn.Exec(t.Context(), "TABLE mine"))
	})

	const noSuchDatabase = "3D000"
	_, err := pgx.Connect(t.Context(), url)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); !ok || pgErr.Code != noSuchDatabase {
		t.Fatalf("connecting after the test: %v, want no such database", err)
	}
}

func TestAGivenServerIsUsedAndLeftAsItWas(t *testing.T) {
	pg := check.Must(local.StartTemp(t.Context(), "cluster_name=given"))
	defer func() { _ = pg.Stop() }()
	t.Setenv("DUETIME_TEST_DATABASE_URL", pg.URL())

	t.Run("user", func(t *testing.T) {
		var name string
		err := jobstest.Database(t).QueryRow(t.Context(), "SELECT current_setting('cluster_name') WHERE NOT EXISTS (TABLE duetime.river_job)").Scan(&name)
		if err != nil || name != "given" {
			t.Fatalf("server is %q, %v; want the given one, migrated", name, err)
		}
	})

	conn := check.Must(pgx.Connect(t.Context(), pg.URL()))
	defer conn.Close(t.Context())
	var left int
	if err := conn.QueryRow(t.Context(), "SELECT count(*) FROM pg_database WHERE datname LIKE 'duetime%'").Scan(&left); err != nil || left != 0 {
		t.Fatalf("%d databases left, %v", left, err)
	}
}
