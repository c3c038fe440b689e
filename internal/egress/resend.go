package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

// When a reused HTTP/1 connection closes without a reply, net/http sends a GET
// that has no body again, though the receiver may have acted on it. It has no
// setting against that, but it asks Transport.Proxy before each try, and gives
// up if that returns an error. HTTP/2 does not resend on a closed connection
// unless the server has said that it did not process the request.

var errNoReply = errors.New("the connection was closed with no reply")

// triedKey is the context key of a flag that is set once the request has been given an HTTP/1 connection.
type triedKey struct{}

// watchTries returns a request whose second try over HTTP/1 fails [refuseResend].
func watchTries(req *http.Request) *http.Request {
	tried := new(atomic.Bool)
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		if conn, ok := got.Conn.(*tls.Conn); !ok || conn.ConnectionState().NegotiatedProtocol != "h2" {
			tried.Store(true)
		}
	}}
	return req.WithContext(httptrace.WithClientTrace(context.WithValue(req.Context(), triedKey{}, tried), trace))
}

func refuseResend(req *http.Request) error {
	if tried, watched := req.Context().Value(triedKey{}).(*atomic.Bool); watched && tried.Load() {
		return errNoReply
	}
	return nil
}
