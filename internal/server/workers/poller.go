package workers

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/postgres"
)

// ErrStopping ends a wait when the server stops.
var ErrStopping = errors.New("the server is stopping")

// Config is what a [Poller] needs.
type Config struct {
	Pool *pgxpool.Pool
	// Listen is the model for the connection that listens for notifications. If it is nil, there is none.
	Listen *pgxpool.Pool
	// Admit runs statements in their turn among the server's requests, and sees them through though ctx ends.
	Admit func(ctx context.Context, statements func(context.Context) error) error
	// Stopping is closed when the server begins to stop.
	Stopping <-chan struct{}
	Logger   *slog.Logger
}

// A Poller gives tasks to workers as they fall due. A request that waits holds no connection.
type Poller struct {
	Config
	subscription *subscription

	mu      sync.Mutex
	waiting map[taker]*waitQueue
}

// NewPoller returns a poller, which does nothing until a request waits.
func NewPoller(config Config) *Poller {
	p := &Poller{Config: config, waiting: map[taker]*waitQueue{}}
	p.subscription = newSubscription(config, p.onDue)
	return p
}

// Take returns due tasks for the context's caller as soon as there are any, or none after r.Wait.
func (p *Poller) Take(ctx context.Context, r Request) ([]Task, error) {
	if err := r.validate(); err != nil {
		return nil, err
	}
	t := takerOf(ctx, r.Executor)
	if r.Wait == 0 {
		return p.take(ctx, t, r)
	}
	end := time.NewTimer(r.Wait)
	defer end.Stop()
	q, leave := p.join(t)
	defer leave()

	select {
	case q.head <- struct{}{}:
		q.addWorker(r.Worker, r.Wait)
		return p.lead(ctx, q, t, r, end.C, false)
	default:
	}
	// While there is a backlog, requests take side by side.
	if q.untilNextTake() <= 0 {
		if tasks, err := p.take(ctx, t, r); len(tasks) > 0 || err != nil {
			return tasks, err
		}
	}
	q.addWorker(r.Worker, r.Wait)
	select {
	case q.head <- struct{}{}:
		return p.lead(ctx, q, t, r, end.C, true)
	case <-end.C:
		return nil, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-p.Stopping:
		return nil, ErrStopping
	}
}

// lead is the rest of a request that has become its wait queue's head.
func (p *Poller) lead(ctx context.Context, q *waitQueue, t taker, r Request, end <-chan time.Time, waited bool) ([]Task, error) {
	defer func() { <-q.head }()
	for ; ; waited = true {
		if quiet := q.untilNextTake(); quiet > 0 {
			select {
			case <-time.After(quiet):
			case <-q.wake:
			case <-end:
				return nil, nil
			case <-ctx.Done():
				return nil, ctx.Err()
			case <-p.Stopping:
				return nil, ErrStopping
			}
			continue
		}
		if waited {
			if err := r.Reauthorize(); err != nil {
				return nil, err
			}
		}
		q.beginTake()
		if tasks, err := p.take(ctx, t, r); len(tasks) > 0 || err != nil {
			return tasks, err
		}
		if err := p.Admit(ctx, func(ctx context.Context) error { return p.lookAhead(ctx, q, t) }); err != nil {
			return nil, err
		}
		select {
		case <-end: // A wait queue that never runs out of due times must not keep its head for ever.
			return nil, nil
		default:
		}
	}
}

// take takes once. Tasks for a client that has gone are handed back.
func (p *Poller) take(request context.Context, t taker, r Request) (tasks []Task, err error) {
	select {
	case <-p.Stopping:
		return nil, ErrStopping
	default:
	}
	err = p.Admit(request, func(ctx context.Context) (err error) {
		if tasks, err = t.take(ctx, p.Pool, r); len(tasks) > 0 && request.Err() != nil {
			return errors.Join(request.Err(), handBack(ctx, p.Pool, tasks))
		}
		return err
	})
	return tasks, err
}

// lookAhead learns when the wait queue should take next, and records its waiting workers as alive.
func (p *Poller) lookAhead(ctx context.Context, q *waitQueue, t taker) error {
	type schedule struct{ Now, TakeAt time.Time }
	names, waits := q.workersToRecord()
	next, err := postgres.One(ctx, p.Pool, pgx.RowToStructByPos[schedule],
		`SELECT at, take_at FROM duetime.wait_over_http(`+takerSQL+`, $4::text[], $5::float8[])`, t.executor, t.keyPrefix, t.queues, names, waits)
	if err == nil {
		q.sleepUntil(next.TakeAt, next.Now)
	}
	return explain(err, "look ahead for tasks of "+t.executor)
}

// join returns the taker's wait queue, which lasts while it has members.
func (p *Poller) join(t taker) (q *waitQueue, leave func()) {
	release := p.subscription.hold()
	p.mu.Lock()
	defer p.mu.Unlock()
	if q = p.waiting[t]; q == nil {
		q = newWaitQueue()
		p.waiting[t] = q
	}
	q.members++
	return q, func() {
		release()
		p.mu.Lock()
		defer p.mu.Unlock()
		if q.members--; q.members == 0 {
			delete(p.waiting, t)
		}
	}
}

// onDue passes a task's due time to its executor's wait queues. An empty name stands for every executor.
func (p *Poller) onDue(executor string, due time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for t, q := range p.waiting {
		if executor == "" || t.executor == executor {
			q.onDue(due)
		}
	}
}
