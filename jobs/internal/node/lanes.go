package node

import (
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/duetime/duetime/jobs/internal/store"
)

// mostMarks is enough for a round over several lanes. Without its mark, a claim only has further to scan.
const mostMarks = 16

// lanes keeps a queue's lanes to their limit, and out of each other's way.
//
// A lane with a backlog has room again by the next claim, and would take every
// one. So claims go in rounds: each steps over the lanes that the round has
// filled, until nothing is due behind them.
type lanes struct {
	limit int

	mu      sync.Mutex
	running map[string]int
	filled  []string // by this round
	first   string   // the lane whose backlog began the last round
	marks   []mark   // the newest last
}

// A mark says that every task due before since is of these lanes, so a claim
// that steps over them starts there, however long their backlog. The alarm's
// poll takes every mark back to the oldest task, which mends a lost notification.
type mark struct {
	lanes []string
	since time.Time
}

// shape fits a claim, at the database's now, to the lanes. It must be followed by enter.
func (l *lanes) shape(c *store.Claim, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var full []string
	for lane, running := range l.running {
		if running >= l.limit {
			full = append(full, lane)
		}
	}
	if l.start(slices.Concat(full, l.filled)).After(now) {
		l.filled = nil
	}
	full = slices.Compact(slices.Sorted(slices.Values(append(full, l.filled...))))
	c.LaneLimit, c.BusyLanes, c.FullLanes, c.Since = l.limit, maps.Clone(l.running), full, l.start(full)

	// Rows beyond a lane's room would be locked only to be left, so ask for no
	// more than the lane that is most likely next can take.
	if slices.Contains(full, l.first) {
		c.Most = min(c.Most, l.limit)
	} else if l.first != "" {
		c.Most = min(c.Most, l.limit-l.running[l.first])
	}

	if len(full) > 0 {
		l.marks = slices.DeleteFunc(l.marks, func(m mark) bool { return slices.Equal(m.lanes, full) })
		// Until enter, the new mark only gathers what is heard.
		l.marks = append(l.marks[max(len(l.marks)+1-mostMarks, 0):], mark{full, now.Add(math.MaxInt64)})
	}
}

// start returns the instant before which every task is known to be of these lanes.
func (l *lanes) start(lanes []string) (since time.Time) {
	other := func(lane string) bool { return !slices.Contains(lanes, lane) }
	for _, m := range l.marks {
		if m.since.After(since) && !slices.ContainsFunc(m.lanes, other) {
			since = m.since
		}
	}
	return since
}

// enter counts a claim's tasks, and reports whether it stepped over a lane that has room.
func (l *lanes) enter(c store.Claim, claimed store.Claimed) (room bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(c.FullLanes) > 0 {
		l.marks[len(l.marks)-1].lower(claimed.Since)
	}
	before := len(l.filled)
	for _, t := range claimed.Tasks {
		if before == 0 && claimed.More {
			l.first = t.Lane
		}
		if t.Lane == "" {
			continue
		}
		l.running[t.Lane]++
		if c.BusyLanes[t.Lane]++; c.BusyLanes[t.Lane] == l.limit {
			l.filled = append(l.filled, t.Lane)
		}
	}
	if !claimed.More || len(l.filled) == before {
		l.filled = nil
	}
	return slices.ContainsFunc(c.FullLanes, func(lane string) bool { return l.running[lane] < l.limit })
}

// leave makes room in a lane, and reports whether it was full.
func (l *lanes) leave(lane string) (wasFull bool) {
	if lane == "" {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	wasFull = l.running[lane] >= l.limit
	if l.running[lane]--; l.running[lane] == 0 {
		delete(l.running, lane)
	}
	return wasFull
}

// hear takes word of a task, of any lane, that is due at an instant.
func (l *lanes) hear(due time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.marks {
		l.marks[i].lower(due)
	}
}

func (m *mark) lower(to time.Time) {
	if to.Before(m.since) {
		m.since = to
	}
}
