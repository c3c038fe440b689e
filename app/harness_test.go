package app_test

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

// shortLease is for a test that waits for the rescuer, which starts work after half a lease.
const shortLease = 3 * time.Second

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode)
	debug.SetGCPercent(300) // Each server leaves much garbage as it starts.
	check.RunParallel(m, 8)
}

// A server is the real app on a free port, and a client of it that holds the admin token.
type server struct {
	*app.Server
	client
	config app.Config // to start another on the same database
	log    *logBuffer
	owner  func() sqlSession
}

// start makes the test parallel, and launches its first server.
func start(t *testing.T, config app.Config) *server {
	t.Helper()
	t.Parallel()
	return launch(t, config)
}

// launch runs a server until the test ends, on a new database unless config names one.
func launch(t *testing.T, config app.Config) *server {
	t.Helper()
	return boot(t, config).usedBy(t)
}

func boot(t testing.TB, config app.Config) server {
	t.Helper()
	if config.DatabaseURL == "" {
		config.DatabaseURL = jobstest.Database(t).Config().ConnString()
	}
	if config.DataDir == "" {
		config.DataDir = t.TempDir()
	}
	log := new(logBuffer)
	config.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	config.Listen, config.Grace = cmp.Or(config.Listen, "127.0.0.1:0"), cmp.Or(config.Grace, 200*time.Millisecond)
	config.Lease = cmp.Or(config.Lease, check.Timeout) // A loaded machine must not pass for a dead node.
	running := check.Must(app.Start(t.Context(), config))
	t.Cleanup(func() {
		if err := running.Stop(); err != nil {
			t.Error(err)
		}
		running = nil // Package testing keeps each cleanup until all tests have ended, and a server holds megabytes.
	})
	return server{Server: running, config: config, log: log}
}

// usedBy gives the server a client and a session whose failures are this test's.
func (s server) usedBy(t *testing.T) *server {
	// A connection to each request: one that was opened ahead and never used would hold up the stop.
	s.client = client{t, &http.Transport{DisableKeepAlives: true}, s.URL(), s.Token()}
	s.owner = sync.OnceValue(func() sqlSession { return connect(t, s.config.DatabaseURL) })
	log := s.log
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the server's log:\n%.4000s", log)
		}
	})
	return &s
}

// A sharedServer stands in for the test that starts it, so that it lasts until the last of its users has ended.
type sharedServer struct {
	testing.TB
	running  server
	users    atomic.Int32
	cleanups []func()
}

var shared sharedServer

func (s *sharedServer) Context() context.Context { return context.Background() }
func (s *sharedServer) Cleanup(cleanup func())   { s.cleanups = append(s.cleanups, cleanup) }

// startShared is start with the default settings, for a top-level test that can share its server with others.
// Its keys and names must be its own, and it must not list, pause or stop anything, nor move the clock.
func startShared(t *testing.T) *server {
	t.Helper()
	t.Cleanup(func() {
		if shared.users.Add(-1) == 0 {
			shared.TB = t
			for _, cleanup := range slices.Backward(shared.cleanups) {
				cleanup()
			}
		}
	})
	if shared.users.Add(1) == 1 { // Until they call Parallel, tests run one at a time.
		shared.TB, shared.cleanups = t, nil
		shared.running = boot(&shared, app.Config{Token: "the-shared-servers-token"})
	}
	t.Parallel()
	return shared.running.usedBy(t)
}

func newDatabase(t *testing.T) app.Database {
	return app.Database{DatabaseURL: jobstest.Database(t).Config().ConnString()}
}

// restart stops the server, and starts one with the given settings.
func (s *server) restart(config app.Config) *server {
	s.t.Helper()
	check.OK(s.t, s.Stop())
	return launch(s.t, config)
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// A receiver is a loopback server that records the callbacks that it gets.
type receiver struct {
	*httptest.Server
	t     *testing.T
	calls chan callback
}

type callback struct {
	*http.Request
	body string
}

// receive starts a receiver, which answers with handle, or with 200 if that is nil.
func receive(t *testing.T, handle http.HandlerFunc) *receiver {
	r := unstartedReceiver(t, handle)
	r.Start()
	return r
}

func unstartedReceiver(t *testing.T, handle http.HandlerFunc) *receiver {
	r := &receiver{t: t, calls: make(chan callback, 10_000)}
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.calls <- callback{request, string(body)}
		if handle != nil {
			handle(w, request)
		}
	}))
	t.Cleanup(func() {
		r.CloseClientConnections()
		r.Close()
	})
	return r
}

func (r *receiver) next() callback {
	r.t.Helper()
	return check.Receive(r.t, "a callback", r.calls)
}
