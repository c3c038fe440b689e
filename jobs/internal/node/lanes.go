package node

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/duetime/duetime/jobs/internal/store"
)

// lookPastEvery bounds how long a lane that is always at its limit, though it
// keeps moving, holds up the other lanes' tasks behind its own.
const lookPastEvery = 100 * time.Millisecond

// lanes keeps a queue's lanes to their limit, and out of each other's way.
type lanes struct {
	limit int

	mu      sync.Mutex
	running map[string]int
	last    string // of the last task claimed
	filled  bool   // the last claim filled that lane, and left more
	// lookedPast is when a claim last stepped over a full lane.
	lookedPast time.Time

	// Every task due before since is of a lane in passed, so a claim that steps
	// over the same lanes starts there, however long their backlog. The alarm's
	// poll takes since back to the oldest task, which mends a lost notification.
	passed []string
	since  time.Time
}

// shape fits a claim to the lanes. It must be followed by enter.
func (l *lanes) shape(c *store.Claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.LaneLimit, c.BusyLanes = l.limit, maps.Clone(l.running)
	if l.filled && time.Since(l.lookedPast) >= lookPastEvery {
		c.BusyLanes[l.last] = l.limit
	}
	// Rows beyond a lane's room would be locked only to be left. The next tasks
	// are most likely of the last one's lane, so ask for no more than it can take.
	if l.last != "" {
		c.Most = min(c.Most, cmp.Or(l.limit-c.BusyLanes[l.last], l.limit))
	}

	for lane, running := range c.BusyLanes {
		if running >= l.limit {
			c.FullLanes = append(c.FullLanes, lane)
		}
	}
	if len(c.FullLanes) == 0 {
		return
	}
	if !slices.ContainsFunc(l.passed, func(lane string) bool { return c.BusyLanes[lane] < l.limit }) {
		c.Since = l.since
	}
	// Until enter, since only gathers what is heard.
	l.passed, l.since, l.lookedPast = c.FullLanes, time.Now().Add(math.MaxInt64), time.Now()
}

// enter counts a claim's tasks, and reports whether it stepped over a lane that has room.
func (l *lanes) enter(c store.Claim, claimed store.Claimed) (room bool) {
	if len(c.FullLanes) > 0 {
		l.hear(claimed.Since)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range claimed.Tasks {
		if l.last = t.Lane; t.Lane != "" {
			l.running[t.Lane]++
			c.BusyLanes[t.Lane]++
		}
	}
	l.filled = claimed.More && c.BusyLanes[l.last] >= l.limit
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
	if due.Before(l.since) {
		l.since = due
	}
}
