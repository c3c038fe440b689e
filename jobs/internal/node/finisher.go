package node

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/jobs/internal/store"
)

const (
	mostPerFinish = 1000
	finishRetry   = 50 * time.Millisecond
)

// finisher writes outcomes in groups: whatever gathers while one statement
// commits goes into the next. It keeps each until the database has taken it or
// the fence has refused it, through any outage.
type finisher struct {
	pool   *pgxpool.Pool
	logger *slog.Logger
	wake   chan struct{}

	mu      sync.Mutex
	waiting map[store.Fence]*submission
}

type submission struct {
	outcome store.Outcome
	written bool // valid once done is closed; false if the fence refused it
	done    chan struct{}
}

func newFinisher(pool *pgxpool.Pool, logger *slog.Logger) *finisher {
	return &finisher{pool: pool, logger: logger, wake: make(chan struct{}, 1), waiting: make(map[store.Fence]*submission)}
}

// submit queues outcomes. Of two for one attempt, the first stands.
func (f *finisher) submit(outcomes ...store.Outcome) []*submission {
	f.mu.Lock()
	defer f.mu.Unlock()
	submissions := make([]*submission, len(outcomes))
	for i, outcome := range outcomes {
		if f.waiting[outcome.Fence] == nil {
			f.waiting[outcome.Fence] = &submission{outcome: outcome, done: make(chan struct{})}
		}
		submissions[i] = f.waiting[outcome.Fence]
	}
	signal(f.wake)
	return submissions
}

// wait reports whether the outcome was written before ctx ended.
func (s *submission) wait(ctx context.Context) bool {
	select {
	case <-s.done:
		return s.written
	case <-ctx.Done():
		return false
	}
}

// flush waits for all that has been submitted, until ctx ends.
func (f *finisher) flush(ctx context.Context) {
	for group := f.next(); len(group) > 0 && ctx.Err() == nil; group = f.next() {
		for _, s := range group {
			s.wait(ctx)
		}
	}
}

func (f *finisher) run(ctx context.Context) {
	for pause, wake := time.Hour, f.wake; sleep(ctx, pause, wake); {
		left, err := f.write(ctx)
		pause, wake = time.Hour, f.wake
		switch {
		case err != nil:
			if !db.Unavailable(err) && ctx.Err() == nil {
				f.logger.Error("outcomes could not be written; they are kept", "error", err)
			}
			f.pool.Reset()
			pause, wake = lastRecheck, nil
		case left:
			pause = finishRetry
		}
	}
}

// next returns a group to write. A map's order is random, so outcomes that
// keep being put off cannot crowd out the rest.
func (f *finisher) next() []*submission {
	f.mu.Lock()
	defer f.mu.Unlock()
	group := make([]*submission, 0, min(len(f.waiting), mostPerFinish))
	for _, s := range f.waiting {
		if group = append(group, s); len(group) == mostPerFinish {
			break
		}
	}
	return group
}

// write writes one group, and reports whether outcomes are left.
func (f *finisher) write(ctx context.Context) (left bool, err error) {
	group := f.next()
	if len(group) == 0 {
		return false, nil
	}
	outcomes := make([]store.Outcome, len(group))
	for i, s := range group {
		outcomes[i] = s.outcome
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	finished, err := store.Finish(ctx, f.pool, outcomes)
	if err != nil {
		return true, err
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range group {
		written, owned := finished[s.outcome.Fence]
		if written || !owned {
			s.written = written
			close(s.done)
			delete(f.waiting, s.outcome.Fence)
		}
	}
	return len(f.waiting) > 0, nil
}
