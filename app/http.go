package app

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/duetime/duetime/handlers"
)

// requestGrace is how long requests in flight get to finish, once the tasks have.
const requestGrace = 5 * time.Second

// maxConnections bounds the server's goroutines and buffers. Further clients wait to be accepted.
const maxConnections = 4096

// front is the HTTP server. It listens from the very start, so that a node that
// waits for its database is seen to be alive and not ready.
type front struct {
	server *http.Server
	url    string
	prefix string
	routes atomic.Pointer[http.Handler] // nil while starting
	ended  chan struct{}
	err    error // why it ended
}

func listen(ctx context.Context, config settings) (*front, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", config.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w: set DUETIME_LISTEN to a free address, such as 127.0.0.1:8081", err)
	}
	listener = netutil.LimitListener(listener, maxConnections)
	f := &front{url: LocalURL(listener.Addr().String(), config.serverTLS != nil), prefix: config.prefix, ended: make(chan struct{})}
	f.server = &http.Server{
		Handler: f, TLSConfig: config.serverTLS, ErrorLog: slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		WriteTimeout: 90 * time.Second, // A route that streams sets its own.
	}
	go func() {
		defer close(f.ended)
		if config.serverTLS != nil {
			f.err = f.server.ServeTLS(listener, "", "")
		} else {
			f.err = f.server.Serve(listener)
		}
	}()
	return f, nil
}

// LocalURL returns the URL at which this machine reaches a server that listens at address.
func LocalURL(address string, tls bool) string {
	if host, port, err := net.SplitHostPort(address); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		address = "127.0.0.1:" + port
	}
	if tls {
		return "https://" + address
	}
	return "http://" + address
}

// startingPage stands in for the console, which needs the database to start. It loads itself again.
const startingPage = `<!doctype html>
<meta name="viewport" content="width=device-width, initial-scale=1"><meta name="color-scheme" content="light dark">
<meta http-equiv="refresh" content="2"><link rel="icon" href="data:,"><title>duetime</title>
<h1>duetime</h1>
<p lang="en">The server is waiting for its database. This page will open as soon as that answers.
<p lang="zh-Hans">服务器正在等待数据库。数据库恢复后，本页会自动打开。
`

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch routes := f.routes.Load(); {
	case routes == nil && r.URL.Path == "/healthz":
		healthy(w, r)
	case routes == nil && strings.Contains(r.Header.Get("Accept"), "text/html"):
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = io.WriteString(w, startingPage)
	case routes == nil:
		handlers.Unavailable(w, "the server is starting, or waiting for its database")
	case f.prefix != "" && strings.HasPrefix(r.URL.Path, f.prefix+"/"): // The proxy has left it on.
		http.StripPrefix(f.prefix, *routes).ServeHTTP(w, r)
	default:
		(*routes).ServeHTTP(w, r)
	}
}

func (f *front) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), requestGrace)
	defer cancel()
	_ = f.server.Shutdown(ctx) // Close ends whatever outlasts it.
	_ = f.server.Close()
	<-f.ended
}
