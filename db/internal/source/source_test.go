package source_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/duetime/duetime/db/internal/source"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

const folder = "../../sql"

func TestMigratedDatabaseHasExactlyWhatTheFilesDefine(t *testing.T) {
	t.Parallel()
	changes := check.Must(source.Changes(t.Context(), jobstest.Database(t), os.DirFS(folder)))
	if len(changes) > 0 {
		t.Errorf("db/sql has changes that no migration has: run db/internal/nextmigration\n\n%s", strings.Join(changes, "\n\n"))
	}
}

func TestAnyDriftFromTheFilesIsFoundAndMended(t *testing.T) {
	for name, drift := range map[string]string{
		"a body":             `CREATE OR REPLACE FUNCTION duetime.clock() RETURNS timestamptz LANGUAGE sql RETURN now()`,
		"a planner setting":  `ALTER FUNCTION duetime.choose_tasks RESET enable_sort`,
		"a grant":            `GRANT EXECUTE ON FUNCTION duetime.cancel TO PUBLIC`,
		"a missing function": `DROP FUNCTION duetime.rescue`,
		"a stray function":   `CREATE FUNCTION duetime.stray() RETURNS integer RETURN 1`,
		"a signature":        `DROP FUNCTION duetime.rescue; CREATE FUNCTION duetime.rescue(n integer) RETURNS integer RETURN 1`,
		"a missing trigger":  `DROP TRIGGER forget ON duetime.river_job`,
		"a stray trigger":    `CREATE TRIGGER stray AFTER INSERT ON duetime.node EXECUTE FUNCTION duetime.announce_task()`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, pool := t.Context(), jobstest.Database(t)
			check.Must(pool.Exec(ctx, drift))
			changes := check.Must(source.Changes(ctx, pool, os.DirFS(folder)))
			if len(changes) == 0 {
				t.Fatal("it was not found")
			}
			check.Must(pool.Exec(ctx, strings.Join(changes, "\n")))
			if left, err := source.Changes(ctx, pool, os.DirFS(folder)); err != nil || len(left) > 0 {
				t.Errorf("after %q, this is left: %q, %v", changes, left, err)
			}
		})
	}
}

func TestEditsThatWouldBreakAPromiseAreRefused(t *testing.T) {
	t.Parallel()
	pool := jobstest.Database(t)
	for _, c := range []struct{ old, edited, refusal string }{
		{"duetime.cancel(key text)", "duetime.cancel(key text, why text DEFAULT NULL)", "its signature cannot change"},
		{"CREATE FUNCTION duetime.cancel_group(", "CREATE FUNCTION duetime.cancel(n integer,", "nothing may be overloaded"},
		{"CREATE FUNCTION duetime.cancel_group(", "CREATE TABLE duetime.more (", "is not part of a function or a trigger"},
	} {
		edited := t.TempDir()
		check.OK(t, os.CopyFS(edited, os.DirFS(folder)))
		file := filepath.Join(edited, "public.sql")
		text := check.Must(os.ReadFile(file))
		check.OK(t, os.WriteFile(file, []byte(strings.Replace(string(text), c.old, c.edited, 1)), 0o644))
		_, err := source.Changes(t.Context(), pool, os.DirFS(edited))
		check.ErrorContains(t, err, c.refusal)
	}
}
