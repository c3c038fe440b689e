package handlers

import (
	"context"
	"fmt"
	"net/http"
	"sync"
)

const (
	// maxStreams leaves some of the server's 4,096 connections for other requests.
	maxStreams = 3500
	// openingAtOnce is how many streams may be checking their token and finding their task.
	openingAtOnce = 2

	codeTooManyStreams = "too_many_streams"
)

// streamLimiter bounds the open streams, and gives those that are opening a limiter of
// their own. Thousands reconnect together after a restart, and in the common one
// every other request would wait behind them all.
type streamLimiter struct {
	open    chan struct{}
	opening *admissionLimiter
}

func newStreamLimiter(limit int) *streamLimiter {
	return &streamLimiter{open: make(chan struct{}, limit), opening: newAdmissionLimiter(openingAtOnce, func() {})}
}

// enter refuses at once if the limit is reached, and otherwise waits for a turn to open.
// The caller calls opened once the stream needs no more statements of its own, and closed at its end.
func (l *streamLimiter) enter(ctx context.Context) (opened, closed func(), err error) {
	select {
	case l.open <- struct{}{}:
	default:
		detail := fmt.Sprintf("this node has %d streams and long polls open, which is its limit: ask again later, or ask another node", cap(l.open))
		return nil, nil, newProblem(http.StatusServiceUnavailable, codeTooManyStreams, detail)
	}
	leave, err := l.opening.enter(ctx)
	if err != nil {
		<-l.open
		return nil, nil, err
	}
	opened = sync.OnceFunc(func() { leave(true) })
	return opened, func() {
		opened()
		<-l.open
	}, nil
}
