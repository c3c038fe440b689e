package workers

import (
	"sync"
	"time"

	"github.com/duetime/duetime/internal/wait"
)

// A line holds the requests that wait for the same tasks. Only its head uses the
// database, so a thousand idle workers cost what one does.
//
// The head takes, and if it gets nothing it sleeps until the next task is due, or a
// notification names an earlier time. When it leaves, with tasks or at the end of
// its wait, the request that has waited longest becomes the head.
type line struct {
	head    chan struct{} // holds a value while the line has a head
	wake    chan struct{} // tells the head that takeAt has changed
	members int           // guarded by the Poller's mutex

	mu sync.Mutex
	// takeAt is when to take next, by the database's clock.
	takeAt time.Time
	// The database's clock read databaseTime no later than this node's read localTime, so a take is never early.
	// It is zero during a take, and after one that gave tasks, as there may be more.
	databaseTime, localTime time.Time
	// unrecorded has the workers that the database has yet to be told of, and how long each will wait.
	unrecorded map[string]time.Duration
}

func newLine() *line {
	return &line{head: make(chan struct{}, 1), wake: make(chan struct{}, 1), unrecorded: map[string]time.Duration{}}
}

// never is later than any take.
var never = time.Unix(1<<40, 0)

// beginTake forgets the time of the next take. What is heard from now on may have been missed by this one.
func (l *line) beginTake() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.takeAt, l.databaseTime = never, time.Time{}
}

// sleepUntil ends a take that gave nothing. now is the database's time.
func (l *line) sleepUntil(takeAt, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.databaseTime, l.localTime = now, time.Now()
	if takeAt.Before(l.takeAt) {
		l.takeAt = takeAt
	}
}

// hear brings the next take forward to when a task is due.
func (l *line) hear(due time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if due.Before(l.takeAt) {
		l.takeAt = due
		wait.Signal(l.wake)
	}
}

// quietFor returns for how long a take would find nothing, as far as is known.
func (l *line) quietFor() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.databaseTime.IsZero() || !l.takeAt.After(l.databaseTime) {
		return 0
	}
	return l.takeAt.Sub(l.databaseTime) - time.Since(l.localTime)
}

func (l *line) noteWorker(name string, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unrecorded[name] = max(l.unrecorded[name], wait)
}

// workersToRecord returns the unrecorded workers, with their waits in seconds, and forgets them.
func (l *line) workersToRecord() (names []string, waits []float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, wait := range l.unrecorded {
		names, waits = append(names, name), append(waits, wait.Seconds())
	}
	clear(l.unrecorded)
	return names, waits
}
