package handlers

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// maxQueueWait is how long a request waits while others are being served.
	maxQueueWait = 15 * time.Second
	// maxStall is how long the database may answer nobody before waiting requests are refused.
	maxStall = 2 * time.Second
)

// admissionLimiter lets as many requests use the database as there are
// connections, and makes the rest wait. A request's deadline starts only once
// it is admitted. A deadline that ran out in mid-statement would cost the
// connection, and under overload the server would do little but reconnect.
type admissionLimiter struct {
	slots  chan struct{}
	served atomic.Int64 // requests that the database has answered
	// reconnect is called when a request got no answer, and no other did meanwhile.
	// The idle connections are then most likely dead too, and each would cost a request to find out.
	reconnect func()
}

func newAdmissionLimiter(slots int32, reconnect func()) *admissionLimiter {
	return &admissionLimiter{slots: make(chan struct{}, slots), reconnect: reconnect}
}

// enter waits for a free slot. The caller must then call leave, and say whether the database answered.
func (l *admissionLimiter) enter(ctx context.Context) (leave func(answered bool), err error) {
	for waited := time.Duration(0); waited < maxQueueWait && ctx.Err() == nil; waited += maxStall {
		served := l.served.Load()
		select {
		case l.slots <- struct{}{}:
			return l.leaveAfter(l.served.Load()), nil
		case <-ctx.Done():
		case <-time.After(maxStall):
		}
		if l.served.Load() == served {
			break
		}
	}
	return nil, unavailable("the database is away or overloaded, and the request was not taken: send it again")
}

func (l *admissionLimiter) leaveAfter(served int64) func(answered bool) {
	return func(answered bool) {
		if answered {
			l.served.Add(1)
		} else if l.served.Load() == served {
			l.reconnect()
		}
		<-l.slots
	}
}
