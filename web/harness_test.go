package web_test

import (
	"context"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/duetime/duetime/app/orders"
	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/handlers"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
	"github.com/duetime/duetime/jobs/webhook"
	"github.com/duetime/duetime/web"
)

const (
	adminToken = "the-admin-token"
	prefix     = "/ops/console"
	// laterURL is for callbacks that never fall due in a test.
	laterURL = "http://127.0.0.1/later"
)

// A console is mounted beside the API in an application's engine, and is visited as one caller.
type console struct {
	web.Config
	t      *testing.T
	origin string
	header http.Header
}

func start(t *testing.T, changes ...func(*web.Config)) console {
	t.Helper()
	pool := jobstest.Database(t)
	config := web.Config{
		Pool: pool, Tokens: tokens.NewStore(pool), Shop: &orders.Shop{Pool: pool}, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	for _, change := range changes {
		change(&config)
	}
	must(config.Tokens.UseAdmin(t.Context(), adminToken))
	gin.SetMode(gin.TestMode) // for the test's own engine
	engine := gin.New()
	handlers.Mount(engine.Group("/ops/api"), handlers.Config{Pool: pool, Tokens: config.Tokens, Keyring: config.Keyring})
	if err := web.Mount(engine.Group(prefix), config); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(engine)
	t.Cleanup(server.Close)
	return console{config, t, server.URL, http.Header{"Authorization": {"Bearer " + adminToken}}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (c console) context() context.Context { return jobs.WithKeyring(c.t.Context(), c.Keyring) }

// with returns a caller who sends one header differently.
func (c console) with(name, value string) console {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

func (c console) as(scope tokens.Scope, keyPrefix string) console {
	return c.with("Authorization", "Bearer "+must(c.Tokens.Create(c.context(), string(scope)+keyPrefix, scope, keyPrefix)).Text)
}

func (c console) add(key string) jobs.Info {
	return must(webhook.Schedule(c.context(), c.Pool, webhook.Request{URL: laterURL}, jobs.Key(key), jobs.After(time.Hour))).Info
}

func (c console) get(path string) reply { return c.send(http.MethodGet, prefix+path, "") }

// post submits a form of names and values.
func (c console) post(path string, fields ...string) reply {
	form := url.Values{}
	for i := 0; i < len(fields); i += 2 {
		form.Set(fields[i], fields[i+1])
	}
	return c.with("Content-Type", "application/x-www-form-urlencoded").send(http.MethodPost, prefix+path, form.Encode())
}

func (c console) send(method, path, body string) reply {
	r := must(http.NewRequestWithContext(c.t.Context(), method, c.origin+path, strings.NewReader(body)))
	r.Header = c.header
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	return reply{c.t, method + " " + path, response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

type reply struct {
	t      *testing.T
	to     string
	status int
	header http.Header
	body   string
}

func (r reply) is(status int) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%s answered %d, want %d:\n%s", r.to, r.status, status, r.body)
	}
	return r
}

func (r reply) leadsTo(path string) reply {
	r.t.Helper()
	if got := r.is(http.StatusSeeOther).header.Get("Location"); got != prefix+path {
		r.t.Errorf("%s leads to %s, want %s", r.to, got, prefix+path)
	}
	return r
}

func (r reply) says(texts ...string) reply {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(html.UnescapeString(r.body), text) {
			r.t.Errorf("%s lacks %q:\n%s", r.to, text, r.body)
		}
	}
	return r
}

// omits looks at the page's source, so markup that was escaped does not count.
func (r reply) omits(texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.body, text) {
			r.t.Errorf("%s has %q", r.to, text)
		}
	}
}
