package app_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync"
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
	check.RunParallel(m, 8)
}

// A server is the real app on a free port, and a client of it that holds the admin token.
type server struct {
	*app.Server
	client
	config app.Config // to start another on the same database
	log    *logBuffer
}

// start runs a server until the test ends, on a new database unless config names one.
func start(t *testing.T, config app.Config) *server {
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
	running, err := app.Start(t.Context(), config)
	check.OK(t, err)
	// A connection to each request: one that was opened ahead and never used would hold up the stop.
	web := &http.Client{Timeout: check.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	web.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	t.Cleanup(func() {
		if err := running.Stop(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Logf("the server's log:\n%.4000s", log)
		}
	})
	return &server{running, client{t, web, running.URL(), running.Token()}, config, log}
}

// restart stops the server, and starts one with the given settings.
func (s *server) restart(config app.Config) *server {
	s.t.Helper()
	check.OK(s.t, s.Stop())
	return start(s.t, config)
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

// A client calls the API with one token.
type client struct {
	t     *testing.T
	http  *http.Client
	base  string
	token string
}

func (c client) as(token string) client {
	c.token = token
	return c
}

// call sends a request such as "POST /v1/tasks". With args, body is a format.
func (c client) call(route, body string, args ...any) answer {
	c.t.Helper()
	if len(args) > 0 {
		body = fmt.Sprintf(body, args...)
	}
	return c.send(c.request(route, strings.NewReader(body)))
}

func (c client) get(path string) answer {
	c.t.Helper()
	return c.call("GET "+path, "")
}

func (c client) request(route string, body io.Reader) *http.Request {
	c.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequest(method, c.base+path, body)
	check.OK(c.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded") // as curl -d does
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	return request
}

func (c client) send(request *http.Request) answer {
	c.t.Helper()
	reply, err := c.http.Do(request)
	check.OK(c.t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	check.OK(c.t, err)
	return answer{c.t, request.Method + " " + request.URL.RequestURI(), reply.StatusCode, reply.Header, string(body)}
}

// await returns the task with a key once a field of it has a value.
func (c client) await(key, field, value string) (task answer) {
	c.t.Helper()
	check.Eventually(c.t, fmt.Sprintf("task %s to have %s %s", key, field, value), func() bool {
		task = c.get("/v1/tasks/" + url.PathEscape(key))
		return task.at(field) == value
	})
	return task
}

// An answer is the server's reply to a request.
type answer struct {
	t      *testing.T
	to     string
	status int
	header http.Header
	body   string
}

// at returns the value at a path such as "items.0.key": a string's text, any
// other value's JSON, and "" for none. "items.#" is the length of a list.
func (a answer) at(path string) string {
	value := json.RawMessage(a.body)
	for step := range strings.SplitSeq(path, ".") {
		var (
			object map[string]json.RawMessage
			list   []json.RawMessage
		)
		if json.Unmarshal(value, &list) != nil {
			_ = json.Unmarshal(value, &object)
		} else if step == "#" {
			return strconv.Itoa(len(list))
		}
		value = object[step]
		if i, err := strconv.Atoi(step); err == nil && i < len(list) {
			value = list[i]
		}
	}
	text := string(value)
	_ = json.Unmarshal(value, &text)
	return text
}

// is requires a status, and then pairs of a path and its value.
func (a answer) is(status int, pairs ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("%s: got %d, want %d: %.600s", a.to, a.status, status, a.body)
	}
	for i := 0; i < len(pairs); i += 2 {
		if got := a.at(pairs[i]); got != pairs[i+1] {
			a.t.Errorf("%s: %s is %q, want %q: %.600s", a.to, pairs[i], got, pairs[i+1], a.body)
		}
	}
	return a
}

// says requires each text somewhere in the body.
func (a answer) says(texts ...string) answer {
	a.t.Helper()
	for _, text := range texts {
		if !strings.Contains(a.body, text) {
			a.t.Errorf("%s: no %q in %.600s", a.to, text, a.body)
		}
	}
	return a
}

func (a answer) time(path string) time.Time {
	a.t.Helper()
	at, err := time.Parse(time.RFC3339, a.at(path))
	if err != nil {
		a.t.Fatalf("%s: %s: %v", a.to, path, err)
	}
	return at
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
	select {
	case call := <-r.calls:
		return call
	case <-time.After(check.Timeout):
		r.t.Fatal("no callback came")
		return callback{}
	}
}
