package tasklog

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/jobs"
)

// followEvery is how often a followed log is read.
const followEvery = 250 * time.Millisecond

const (
	// A poll serves up to pollSize followers, and polls are at least shortestPause
	// apart. That bounds the database's work, and how many followers wake at once.
	pollSize      = 250
	shortestPause = 50 * time.Millisecond
	pollTimeout   = 3 * time.Second
	// failedPolls in a row are reported to the followers. One lost connection must not end them all.
	failedPolls = 3
	// keepaliveEvery is how long a follower goes without an update before it is given an empty log.
	keepaliveEvery = 15 * time.Second
)

var errStopped = errors.New("the poller has stopped")

// A Poller follows any number of logs on one connection at a time.
//
// It has no goroutine. Followers that wait for an update form a queue, and any one
// of them takes the turn to poll for those at its head. One that gets an update leaves
// the queue until it has dealt with that, so a slow follower delays nobody else.
type Poller struct {
	pool *pgxpool.Pool
	stop <-chan struct{}
	turn chan pace // holds one value, except while a follower has the turn

	mu    sync.Mutex
	queue list.List // of *waiter
}

// pace is what passes from each turn to the next.
type pace struct {
	next     time.Time // of the next poll
	failures int       // of polls, in a row
}

// A waiter is one follower's wait for what comes after a position.
type waiter struct {
	position
	answer chan answer // has room for one
}

type answer struct {
	update
	err error
}

// NewPoller returns a poller of pool's database. Closing stop, which may be nil, ends all of its followers.
func NewPoller(pool *pgxpool.Pool, stop <-chan struct{}) *Poller {
	p := &Poller{pool: pool, stop: stop, turn: make(chan pace, 1)}
	p.turn <- pace{}
	return p
}

// Follow yields what is new in a log, and an empty log after 15 s of quiet; Progress is nil unless it
// has changed. It stops after the task's end or an error, which the end of ctx is too. Each log is
// read four times a second; past 1,250 followers, they share 5,000 readings a second.
func (p *Poller) Follow(ctx context.Context, task jobs.Info, after int64) iter.Seq2[Log, error] {
	return func(yield func(Log, error) bool) {
		if err := jobs.CallerFrom(ctx).Allow("key", task.Key); err != nil {
			yield(Log{}, err)
			return
		}
		seen, version := cursor{line: after}, ""
		for {
			found, err := p.await(ctx, position{task: task.ID, line: seen.line, version: version})
			if err != nil {
				yield(Log{}, fmt.Errorf("follow the log of task %q: %w", task.Key, err))
				return
			}
			version = found.version
			if !yield(seen.advance(found.open(ctx, task, seen.line)), nil) || found.ended {
				return
			}
		}
	}
}

// await returns what follows a position, which is nothing if the log stays quiet.
func (p *Poller) await(ctx context.Context, from position) (update, error) {
	w := &waiter{from, make(chan answer, 1)}
	leave := p.join(w)
	defer leave()
	quiet := time.NewTimer(keepaliveEvery)
	defer quiet.Stop()
	for len(w.answer) == 0 {
		select {
		case a := <-w.answer:
			return a.update, a.err
		case last := <-p.turn:
			p.turn <- p.takeTurn(ctx, w, last)
		case <-quiet.C:
			return update{version: from.version}, nil
		case <-ctx.Done():
			return update{}, ctx.Err()
		case <-p.stop:
			return update{}, errStopped
		}
	}
	a := <-w.answer
	return a.update, a.err
}

func (p *Poller) join(w *waiter) (leave func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	element := p.queue.PushBack(w)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.queue.Remove(element)
	}
}

// takeTurn waits until a poll is due, and makes it, unless the follower has no more reason to wait.
func (p *Poller) takeTurn(ctx context.Context, own *waiter, last pace) pace {
	if len(own.answer) > 0 {
		return last
	}
	select {
	case <-time.After(time.Until(last.next)):
	case <-ctx.Done():
		return last
	case <-p.stop:
		return last
	}

	// The poll is for the others too, so it outlasts this follower.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pollTimeout)
	defer cancel()
	served, waiting := p.rotate()
	var next pace
	if err := p.poll(ctx, served); err != nil {
		if next.failures = last.failures + 1; next.failures >= failedPolls {
			for _, w := range served {
				w.deliver(answer{err: err})
			}
		}
	}
	next.next = time.Now().Add(max(followEvery*pollSize/time.Duration(max(waiting, pollSize)), shortestPause))
	return next
}

// rotate moves the waiters at the head of the queue to its end, and returns them and the queue's length.
func (p *Poller) rotate() (served []*waiter, waiting int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for range min(p.queue.Len(), pollSize) {
		head := p.queue.Front()
		served = append(served, head.Value.(*waiter))
		p.queue.MoveToBack(head)
	}
	return served, p.queue.Len()
}

func (p *Poller) poll(ctx context.Context, served []*waiter) error {
	positions := make([]position, len(served))
	for i, w := range served {
		positions[i] = w.position
	}
	found, err := readUpdates(ctx, p.pool, positions)
	for i, n := range found {
		served[i].deliver(answer{update: *n})
	}
	return err
}

// deliver never blocks. A waiter that has an answer already will ask again from a later position.
func (w *waiter) deliver(a answer) {
	select {
	case w.answer <- a:
	default:
	}
}

// A cursor is what a follower has been given.
type cursor struct {
	line     int64
	progress *Progress
}

// advance moves past a log, and returns it without a progress that has been given already.
func (c *cursor) advance(log Log) Log {
	if n := len(log.Lines); n > 0 {
		c.line = log.Lines[n-1].Number
	}
	if log.Progress == nil || c.progress != nil && *c.progress == *log.Progress {
		log.Progress = nil
	} else {
		c.progress = new(*log.Progress)
	}
	return log
}
