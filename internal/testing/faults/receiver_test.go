package faults

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// failureReply is not valid GBK, so it shows whether a session takes text for that.
const failureReply = "好"

// receiver records callbacks.
type receiver struct {
	*httptest.Server
	mu    sync.Mutex
	calls map[string][]call
	// release lets go the callbacks whose payload is "hold".
	release chan struct{}
	// hungUp is set when a node gives up on a callback whose payload is "hang".
	hungUp atomic.Bool
}

type call struct {
	id string
	at time.Time
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{calls: make(map[string][]call), release: make(chan struct{})}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		arrived := call{request.Header.Get("webhook-id"), time.Now()}
		key, _ := url.PathUnescape(request.Header.Get("Duetime-Key"))
		var payload string
		_ = json.NewDecoder(request.Body).Decode(&payload) // Most have none.
		_, _ = io.Copy(io.Discard, request.Body)
		r.mu.Lock()
		r.calls[key] = append(r.calls[key], arrived)
		first := len(r.calls[key]) == 1
		r.mu.Unlock()

		switch {
		case payload == "fail" && first:
			w.WriteHeader(http.StatusInternalServerError)
			_, _ = io.WriteString(w, failureReply)
		case payload == "hang" && first:
			<-request.Context().Done()
			r.hungUp.Store(true)
		case payload == "hold" && first:
			select {
			case <-r.release:
			case <-request.Context().Done():
			}
		}
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *receiver) callsOf(key string) []call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls[key]
}
