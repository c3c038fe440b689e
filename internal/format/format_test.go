package format_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/duetime/duetime/internal/format"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
)

func TestOnlyALivingNodeOfAnOlderFormatHoldsAFeatureBack(t *testing.T) {
	pool := jobstest.Database(t)
	_, err := pool.Exec(t.Context(), `
		INSERT INTO duetime.node (id, format, expires_at, died_at, version, executors, queues, running, heartbeat_at)
		SELECT *, '', '{}', '[]', 0, now() FROM (VALUES
			('living',  20, now() + interval '1 hour', NULL),
			('expired', 15, now() - interval '1 second', NULL),
			('dead',    15, now() - interval '1 hour', now())) AS given`)
	check.OK(t, err)
	if err := format.Format(20).Require(t.Context(), pool, "field"); err != nil {
		t.Errorf("the living node's own format is refused: %v", err)
	}
	if err := format.Format(21).Require(t.Context(), pool, "field"); !errors.Is(err, jobs.ErrConflict) || !strings.HasSuffix(err.Error(), " living") {
		t.Errorf("a newer format gives %v, want a conflict that names the node", err)
	}
}
