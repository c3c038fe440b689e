package node

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/wait"
	"github.com/duetime/duetime/jobs/internal/store"
)

// alarm holds a timer for each queue's next due instant. Claims, notifications
// and a slow poll set it. It only says when to ask: the database's clock
// decides what is due, so a wrong guess is never an early task.
//
// The poll reports each task once, so no wake may be lost. A queue's claim is
// pending from when it is woken, and each poll wakes it again until it makes one.
type alarm struct {
	pool  *pgxpool.Pool
	poll  time.Duration
	onDue func(queue string, due time.Time) // is told of every instant that is set
	wake  func(queue string)
	look  chan struct{}
	last  store.Look

	mu     sync.Mutex
	timers map[string]*timer
	// A statement sent at local, by the monotonic clock, ran at database. One
	// sent at the matching moment therefore arrives just as its task falls due.
	local, database time.Time
}

type timer struct {
	*time.Timer
	at           time.Time // zero when it is not set
	claimPending bool
}

// newAlarm returns an alarm that calls wake, on a goroutine of its own, when it is time to claim from a queue.
func newAlarm(pool *pgxpool.Pool, queues []string, poll time.Duration, onDue func(string, time.Time), wake func(string)) *alarm {
	a := &alarm{pool: pool, poll: poll, onDue: onDue, wake: wake, look: make(chan struct{}, 1), timers: make(map[string]*timer)}
	for _, queue := range queues {
		a.add(queue)
	}
	return a
}

// add gives a queue a timer, which is not set.
func (a *alarm) add(queue string) {
	t := &timer{}
	t.Timer = time.AfterFunc(time.Hour, func() {
		a.mu.Lock()
		t.at, t.claimPending = time.Time{}, true
		a.mu.Unlock()
		a.wake(queue)
	})
	t.Stop()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.timers[queue] = t
}

func (a *alarm) remove(queue string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if t, worked := a.timers[queue]; worked {
		t.Stop()
		delete(a.timers, queue)
	}
}

func (a *alarm) queues() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Sorted(maps.Keys(a.timers))
}

func (a *alarm) run(ctx context.Context) {
	for {
		a.runOnce(ctx)
		if !wait.Sleep(ctx, a.poll, a.look) {
			break
		}
	}
	for _, queue := range a.queues() {
		a.remove(queue)
	}
}

// runOnce looks ahead.
func (a *alarm) runOnce(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	sent, queues := time.Now(), a.queues()
	look, err := store.LookAhead(ctx, a.pool, queues, a.last)
	if a.last = look; err != nil { // The next look is then a first, which wakes every queue.
		a.pool.Reset() // Its other connections have most likely failed too. The heartbeat reports outages.
		return
	}
	a.synchronize(sent, look.At)
	for i, queue := range queues {
		if a.isClaimPending(queue) {
			a.set(queue, look.At)
		} else if look.ClaimAt[i] != nil {
			a.set(queue, *look.ClaimAt[i])
		}
	}
}

func (a *alarm) isClaimPending(queue string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	t, worked := a.timers[queue]
	return worked && t.claimPending
}

// setClaimPending is called with false before a claim is sent, and with true if that then looked at no task.
func (a *alarm) setClaimPending(queue string, claimPending bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if t, worked := a.timers[queue]; worked {
		t.claimPending = claimPending
	}
}

// lookSoon has the alarm look ahead without waiting for its poll.
func (a *alarm) lookSoon() { wait.Signal(a.look) }

// synchronize records that a statement sent at local found the database's clock at database.
func (a *alarm) synchronize(local, database time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.local, a.database = local, database
}

// now is what the database's clock would read for a statement sent at once.
func (a *alarm) now() time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.database.Add(time.Since(a.local))
}

// set wakes a queue at an instant of the database's clock, unless it is to be woken sooner.
func (a *alarm) set(queue string, due time.Time) {
	a.onDue(queue, due)
	a.mu.Lock()
	wait := time.Duration(0)
	if !a.local.IsZero() && due.After(a.database) {
		wait = due.Sub(a.database) - time.Since(a.local)
	}
	a.mu.Unlock()
	a.setIn(queue, wait)
}

// setIn wakes a queue after a wait, unless it is to be woken sooner. Whatever it
// was set for is found again by the claim that follows.
func (a *alarm) setIn(queue string, wait time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t, worked := a.timers[queue]
	if at := time.Now().Add(wait); worked && (t.at.IsZero() || at.Before(t.at)) {
		t.at = at
		t.Reset(wait)
	}
}
