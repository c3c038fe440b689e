package node

import (
	"context"
	"sync"

	"github.com/duetime/duetime/internal/wait"
	"github.com/duetime/duetime/jobs/internal/store"
)

// orphanCloser ends the sessions of transactions whose connections broke. The
// server may not have noticed, and would then keep their locks for as long as this node lives.
type orphanCloser struct {
	db   store.DB
	wake chan struct{}

	mu   sync.Mutex
	tags []string
}

func newOrphanCloser(db store.DB) *orphanCloser {
	return &orphanCloser{db: db, wake: make(chan struct{}, 1)}
}

// add queues sessions, by the application names that their transactions gave them.
func (c *orphanCloser) add(tags ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tags = append(c.tags, tags...)
	wait.Signal(c.wake)
}

func (c *orphanCloser) run(ctx context.Context) {
	for wait.ForSignal(ctx, c.wake) {
		if c.runOnce(ctx) != nil { // The heartbeat reports outages.
			wait.Sleep(ctx, retryPause, nil)
		}
	}
}

// runOnce ends the sessions that are queued, and queues again those that it does not get to.
func (c *orphanCloser) runOnce(ctx context.Context) error {
	c.mu.Lock()
	tags := c.tags
	c.tags = nil
	c.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	for i, tag := range tags {
		if err := store.EndSessions(ctx, c.db, tag); err != nil {
			c.add(tags[i:]...)
			return err
		}
	}
	return nil
}
