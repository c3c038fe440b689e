package handlers

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// longestWait is how long a request waits in a line that is moving.
	longestWait = 15 * time.Second
	// stillFor is how long a line may stand still before its requests are refused.
	stillFor = 2 * time.Second
)

// gate lets as many requests at the database as there are connections, and
// keeps the rest in line. A request's deadline starts only once it is through:
// one that ran out in mid-statement would cost its connection, and under
// overload the server would do little but reconnect.
type gate struct {
	places chan struct{}
	served atomic.Int64 // requests that the database has answered
	// reconnect is called when a request got no answer, and no other did meanwhile.
	// The idle connections are then most likely dead too, and each would cost a request to find out.
	reconnect func()
}

func newGate(places int32, reconnect func()) *gate {
	return &gate{places: make(chan struct{}, places), reconnect: reconnect}
}

func (g *gate) enter(ctx context.Context) (leave func(answered bool), err error) {
	for waited := time.Duration(0); waited < longestWait && ctx.Err() == nil; waited += stillFor {
		served := g.served.Load()
		select {
		case g.places <- struct{}{}:
			return g.leaveAfter(g.served.Load()), nil
		case <-ctx.Done():
		case <-time.After(stillFor):
		}
		if g.served.Load() == served {
			break
		}
	}
	return nil, unavailable("the database is away or overloaded, and the request was not taken: send it again")
}

func (g *gate) leaveAfter(served int64) func(answered bool) {
	return func(answered bool) {
		if answered {
			g.served.Add(1)
		} else if g.served.Load() == served {
			g.reconnect()
		}
		<-g.places
	}
}
