package releases

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/jobs/jobstest"
)

var record = flag.Bool("record", false, "record what this build adds, for a release")

const (
	root      = "../../.."
	namesFile = "testdata/names.txt"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Each promise is one line, so a break is a recorded line that this build no longer yields.
func TestNothingThatWasReleasedHasChangedOrGone(t *testing.T) {
	present := slices.Concat(goNames(t), openAPINames(t), sqlNames(t), migrationDigests(t))
	text, err := os.ReadFile(namesFile)
	ok(t, err)
	promised := strings.Split(strings.TrimSpace(string(text)), "\n")
	if *record {
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, present))))
		ok(t, os.WriteFile(namesFile, []byte(strings.TrimSpace(strings.Join(all, "\n"))+"\n"), 0o644))
		return
	}
	for _, name := range promised {
		if !slices.Contains(present, name) && !slices.Contains(present, widened(name)) {
			t.Errorf("changed or gone: %s", name)
		}
	}
}

// widened turns an SQL function's integer argument into a bigint, which takes every call that the integer took.
func widened(name string) string {
	if start, found := strings.CutSuffix(name, " integer"); found && strings.HasPrefix(name, "sql ") && strings.Contains(name, ": i ") {
		return start + " bigint"
	}
	return name
}

func sqlNames(t *testing.T) []string {
	rows, _ := jobstest.Database(t).Query(t.Context(), `
		SELECT format('sql duetime.%s returns %s', proname, pg_get_function_result(p.oid)) || coalesce(
			format(': %s %s %s %s', proargmodes[i], CASE WHEN proargmodes[i] IS DISTINCT FROM 'o' THEN i END, proargnames[i],
			       coalesce(proallargtypes[i], proargtypes[i - 1])::regtype), '')
		FROM pg_proc p, generate_subscripts(proargnames, 1) AS i
		WHERE pronamespace = 'duetime'::regnamespace AND prosecdef`)
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	ok(t, err)
	return names
}

func migrationDigests(t *testing.T) (digests []string) {
	files, err := filepath.Glob(root + "/db/migrations/*.sql")
	ok(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		ok(t, err)
		digests = append(digests, fmt.Sprintf("migration %s %x", filepath.Base(file), sha256.Sum256(text)))
	}
	return digests
}
