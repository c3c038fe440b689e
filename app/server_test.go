package app_test

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/handlers"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
)

func TestRolesShareTheWork(t *testing.T) {
	greeted := make(chan string, 1)
	api := start(t, app.Config{Role: app.RoleAPI, Setup: func(runner *jobs.Runner) {
		jobs.Define[string]("greet").Handle(runner, func(_ context.Context, task jobs.Task[string]) error {
			greeted <- task.Payload
			return nil
		})
	}})
	api.get("/v1/nodes").is(200, "items.0.queues", "[]")
	api.call("POST /v1/tasks", `{"key": "k", "executor": "greet", "payload": "once"}`).is(201)
	config := api.config
	config.Role, config.Once = app.RoleWorker, true
	check.OK(t, app.Run(t.Context(), config))
	api.get("/v1/tasks/k").is(200, "state", "succeeded")
	check.Equal(t, "the payload", <-greeted, "once")

	config.Once = false
	worker := launch(t, config)
	worker.get("/healthz").is(200)
	worker.get("/readyz").is(200)
	worker.get("/v1/tasks").is(404)
	api.call("POST /v1/tasks", `{"key": "j", "executor": "greet", "payload": "again"}`).is(201)
	api.await("j", "state", "succeeded")
}

func TestAStoppingServerIsNotReadyAndFinishesItsTasks(t *testing.T) {
	release := make(chan struct{})
	s, r := start(t, app.Config{Grace: check.Timeout}), receive(t, func(http.ResponseWriter, *http.Request) { <-release })
	s.call("POST /v1/tasks", `{"key": "k", "url": %q, "timeout": "1h"}`, r.URL).is(201)
	r.next()
	go s.Stop() //nolint:errcheck // restart waits for it, and checks.
	check.Eventually(t, "/readyz to fail", func() bool { return s.get("/readyz").status == 503 })
	close(release)
	s.restart(s.config).get("/v1/tasks/k").is(200, "state", "succeeded", "attempts", "1")
}

// A gate relays connections to a database, and passes nothing while it is shut.
type gate struct{ shut atomic.Bool }

func (g *gate) before(t *testing.T, databaseURL string) string {
	u, _ := url.Parse(databaseURL)
	listener := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func(target string) {
		for from, err := listener.Accept(); err == nil; from, err = listener.Accept() {
			if to, err := net.Dial("tcp", target); err == nil {
				go g.relay(to, from)
				go g.relay(from, to)
			}
		}
	}(u.Host)
	u.Host = listener.Addr().String()
	return u.String()
}

func (g *gate) relay(to, from net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		if !g.shut.Load() {
			_, _ = to.Write(buffer[:n])
		}
	}
}

func TestASilentDatabaseIsWaitedForAndAnswered503(t *testing.T) {
	t.Parallel()
	var g gate
	g.shut.Store(true)
	log := new(logBuffer)
	go func() {
		if check.Poll(check.Timeout, func() bool { return strings.Contains(log.String(), "waiting for the database") }) {
			g.shut.Store(false)
		}
	}()
	running, err := app.Start(t.Context(), app.Config{
		Database: app.Database{DatabaseURL: g.before(t, jobstest.Database(t).Config().ConnString())},
		Listen:   "127.0.0.1:0", Token: "t", Logger: slog.New(slog.NewTextHandler(log, nil)),
	})
	check.OK(t, err)
	defer func() { check.OK(t, running.Stop()) }()
	c := client{t, http.DefaultTransport, running.URL(), "t"}
	c.get("/readyz").is(200)

	g.shut.Store(true)
	c.get("/healthz").is(200)
	c.get("/readyz").is(503).says("database")
	check.Equal(t, "Retry-After", c.get("/v1/tasks").is(503, "code", "unavailable").header.Get("Retry-After"), "1")
	g.shut.Store(false)
	check.Eventually(t, "the API's return", func() bool { return c.get("/v1/tasks").status == 200 })
}

func TestAReadOnlyDatabaseIsNotReady(t *testing.T) {
	s := start(t, app.Config{})
	s.value(`ALTER DATABASE ` + s.owner().Config().Database + ` SET default_transaction_read_only = on`)
	// The default holds for new sessions.
	s.value(`SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()`)
	check.Eventually(t, "a new session", func() bool { return strings.Contains(s.get("/readyz").is(503).body, "read-only") })
	s.call("POST /v1/tasks", later(receive(t, nil), "k")).is(503)
}

func TestThePrivateDatabasesDeathEndsTheServerWithTheCause(t *testing.T) {
	t.Parallel()
	dir := check.Must(os.MkdirTemp("", "duetime")) // PostgreSQL's own user could not enter t.TempDir's parent.
	defer os.RemoveAll(dir)
	running := check.Must(app.Start(t.Context(), app.Config{Database: app.Database{DataDir: dir}, Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}))
	var pid int
	check.Must(fmt.Sscan(check.ReadFile(t, dir, "postgres", "postmaster.pid"), &pid))
	check.True(t, pid > 1, "the process id of this test's PostgreSQL is %d", pid)
	check.OK(t, syscall.Kill(pid, syscall.SIGQUIT))
	check.ErrorContains(t, running.Wait(), "private PostgreSQL")
}

func TestTLSIsServedDirectly(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1, and a client that trusts it
	defer lender.Close()
	key := check.Must(x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey))
	s := start(t, app.Config{TLSCert: writePEM(t, "CERTIFICATE", lender.Certificate().Raw), TLSKey: writePEM(t, "PRIVATE KEY", key)})
	s.transport = lender.Client().Transport
	check.Equal(t, "the scheme", s.URL()[:6], "https:")
	s.get("/v1/tasks").is(200)
}

func TestContentIsSealedAndWaitsForItsKey(t *testing.T) {
	old, current := strings.Repeat("1", 64), strings.Repeat("2", 64)
	s := start(t, app.Config{EncryptionKey: []string{old}})
	r := receive(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "classified reply") })
	s.call("POST /v1/tasks", `{"key": "k", "url": "%s/classified", "payload": "classified", "headers": {"X-A": "classified"}, "delay": "1h"}`, r.URL).is(201)

	s.config.EncryptionKey = []string{current}
	s = s.restart(s.config)
	s.call("POST /v1/tasks/k/run", "").is(200, "sealed", "true", "payload", "")
	s.awaitError("k", "DUETIME_ENCRYPTION_KEY")

	s.config.EncryptionKey = []string{current, old}
	s = s.restart(s.config)
	s.call("POST /v1/tasks/k/run", "")
	s.await("k", "state", "succeeded").is(200, "payload", "classified", "attempts", "1")
	check.Equal(t, "the header", r.next().Header.Get("X-A"), "classified")
	s.get("/v1/tasks/k/attempts").says("classified reply")
	check.Omits(t, "the database", s.everything(), "classified")
	check.Contains(t, "the database", s.everything(), "sealed:")
}

func TestTheAPIMountsInAnApplicationsOwnEngine(t *testing.T) {
	s, r := start(t, app.Config{}), receive(t, nil)
	engine := gin.New()
	handlers.Mount(engine.Group("/ops/duetime"), handlers.Config{Pool: s.Pool(), Tokens: tokens.NewStore(s.Pool())})
	own := httptest.NewServer(engine)
	defer own.Close()
	c := client{t, own.Client().Transport, own.URL + "/ops/duetime", s.issue("w", "write", "").at("token")}
	for key, escaped := range map[string]string{"a/b+c": "a%2Fb+c", "50%": "50%25", "..": "%2E%2E"} {
		c.call("POST /v1/tasks", later(r, key)).is(201)
		c.get("/v1/tasks/"+escaped).is(200, "key", key)
	}
	confined := c.as(s.issue("c", "write", "a:").at("token"))
	for _, executor := range []string{"email", "cancel-unpaid-order", "auto-confirm-receipt"} {
		confined.call("POST /v1/tasks", `{"key": "a:1", "executor": %q}`, executor).is(403, "field", "executor")
	}
}

func TestAServerEndsWhenANewerVersionMigratesItsDatabase(t *testing.T) {
	t.Parallel()
	pool := jobstest.Database(t)
	config := app.Config{
		Database: app.Database{DatabaseURL: pool.Config().ConnString(), DataDir: t.TempDir()},
		Listen:   "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
	}
	server := check.Must(app.Start(t.Context(), config))
	check.Must(pool.Exec(t.Context(), `INSERT INTO duetime.migration (version_id, is_applied) VALUES (9999, true)`))
	check.ErrorContains(t, server.Wait(), "replace it with the newer version")
	_, err := app.Start(t.Context(), config)
	check.ErrorContains(t, err, "replace it with the newer version")
}
