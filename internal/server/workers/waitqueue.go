package workers

import (
	"sync"
	"time"

	"github.com/duetime/duetime/internal/wait"
)

// A waitQueue holds the requests that wait for the same tasks. Only its head uses the
// database, so a thousand idle workers cost what one does.
//
// The head takes, and if it gets nothing it sleeps until the next task is due, or a
// notification names an earlier time. When it leaves, with tasks or at the end of
// its wait, the request that has waited longest becomes the head.
type waitQueue struct {
	head    chan struct{} // holds a value while the wait queue has a head
	wake    chan struct{} // tells the head that takeAt has changed
	members int           // guarded by the Poller's mutex

	mu sync.Mutex
	// takeAt is when to take next, by the database's clock.
	takeAt time.Time
	// The database's clock read databaseTime no later than this node's read localTime, so a take is never early.
	// It is zero during a take, and after one that gave tasks, as there may be more.
	databaseTime, localTime time.Time
	// unrecorded has the workers that are not yet recorded in the database, and how long each will wait.
	unrecorded map[string]time.Duration
}

func newWaitQueue() *waitQueue {
	return &waitQueue{head: make(chan struct{}, 1), wake: make(chan struct{}, 1), unrecorded: map[string]time.Duration{}}
}

// never is later than any take.
var never = time.Unix(1<<40, 0)

// beginTake forgets the time of the next take. What is notified from now on may have been missed by this one.
func (q *waitQueue) beginTake() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.takeAt, q.databaseTime = never, time.Time{}
}

// sleepUntil ends a take that gave nothing. now is the database's time.
func (q *waitQueue) sleepUntil(takeAt, now time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.databaseTime, q.localTime = now, time.Now()
	if takeAt.Before(q.takeAt) {
		q.takeAt = takeAt
	}
}

// onDue brings the next take forward to when a task is due.
func (q *waitQueue) onDue(due time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if due.Before(q.takeAt) {
		q.takeAt = due
		wait.Signal(q.wake)
	}
}

// untilNextTake returns for how long a take would find nothing, as far as is known.
func (q *waitQueue) untilNextTake() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.databaseTime.IsZero() || !q.takeAt.After(q.databaseTime) {
		return 0
	}
	return q.takeAt.Sub(q.databaseTime) - time.Since(q.localTime)
}

func (q *waitQueue) addWorker(name string, wait time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unrecorded[name] = max(q.unrecorded[name], wait)
}

// workersToRecord returns the unrecorded workers, with their waits in seconds, and forgets them.
func (q *waitQueue) workersToRecord() (names []string, waits []float64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for name, wait := range q.unrecorded {
		names, waits = append(names, name), append(waits, wait.Seconds())
	}
	clear(q.unrecorded)
	return names, waits
}
