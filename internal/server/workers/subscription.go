package workers

import (
	"context"
	"sync"
	"time"

	"github.com/duetime/duetime/internal/postgres"
)

// linger is how long the subscription outlasts the last request that waited. A worker's next is never far off.
const linger = 30 * time.Second

// A subscription listens for notifications while requests wait, so a server with no workers spends no connection on them.
type subscription struct {
	listener *postgres.Listener // nil if the server does not listen
	stopping <-chan struct{}

	mu       sync.Mutex
	holders  int
	lastHeld time.Time
	running  bool
}

func newSubscription(config Config, onDue func(executor string, due time.Time)) *subscription {
	s := &subscription{stopping: config.Stopping}
	if config.Listen != nil {
		s.listener = &postgres.Listener{Model: config.Listen, Tag: "duetime long polls", Logger: config.Logger,
			Notices: postgres.Notices{Due: onDue, Resumed: func() { onDue("", time.Time{}) }}}
	}
	return s
}

// hold keeps the subscription open until release is called.
func (s *subscription) hold() (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holders++
	if s.listener != nil && !s.running {
		s.running = true
		go s.run() // An http.Handler is never closed, so this ends by itself.
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.holders--
		s.lastHeld = time.Now()
	}
}

// run listens until the server stops, or nothing has held the subscription for a while.
func (s *subscription) run() {
	ctx, cancel := context.WithCancel(context.Background())
	var listening sync.WaitGroup
	defer listening.Wait()
	defer cancel()
	listening.Go(func() { s.listener.Run(ctx) })
	for {
		select {
		case <-s.stopping:
			return
		case <-time.After(linger):
			if s.lapse() {
				return
			}
		}
	}
}

func (s *subscription) lapse() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = s.holders > 0 || time.Since(s.lastHeld) < linger
	return !s.running
}
