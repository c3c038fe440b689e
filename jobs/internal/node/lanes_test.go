package node

import (
	"slices"
	"testing"
	"time"

	"github.com/duetime/duetime/jobs/internal/store"
)

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

// claimOf plays one claim, which finds tasks of these lanes with more behind them, and hears of some meanwhile.
func claimOf(l *lanes, found []string, heard ...time.Time) (c store.Claim, room bool) {
	c.Most = 100
	l.shape(&c)
	for _, due := range heard {
		l.hear(due)
	}
	claimed := store.Claimed{Since: noon, More: len(found) > 0}
	for _, lane := range found {
		claimed.Tasks = append(claimed.Tasks, &store.Task{Args: store.Args{Lane: lane}})
	}
	return c, l.enter(c, claimed)
}

func TestClaimLooksPastALaneThatKeepsMovingAtItsLimit(t *testing.T) {
	l := &lanes{limit: 2, running: map[string]int{}}
	claimOf(l, []string{"a", "a"})
	l.leave("a")

	if c, room := claimOf(l, nil); !slices.Equal(c.FullLanes, []string{"a"}) || !room {
		t.Errorf("stepped over %q, with room left %t; want a, and true", c.FullLanes, room)
	}
	if c, _ := claimOf(l, nil); len(c.FullLanes) > 0 || c.Most != 1 {
		t.Errorf("then stepped over %q and asked for %d; want none, and 1", c.FullLanes, c.Most)
	}
}

func TestClaimSkipsOnlyTheBacklogThatIsKnownToBeOfFullLanes(t *testing.T) {
	l := &lanes{limit: 1, running: map[string]int{"a": 1}}
	startsAt := func(when string, want time.Time, heard ...time.Time) {
		t.Helper()
		if c, _ := claimOf(l, nil, heard...); !c.Since.Equal(want) {
			t.Errorf("%s: starts at %s, want %s", when, c.Since, want)
		}
	}
	earlier := noon.Add(-time.Hour)

	startsAt("at first", time.Time{})
	startsAt("next", noon, earlier)
	startsAt("after word of an earlier task during a claim", earlier)
	l.hear(earlier)
	startsAt("after such word between claims", earlier)
	l.running["b"] = 1
	startsAt("with one more lane full", noon)
	l.leave("a")
	startsAt("once a lane has room", time.Time{})
}
