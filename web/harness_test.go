package web_test

import (
	"context"
	"errors"
	"html"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/app/orders"
	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/handlers"
	"github.com/duetime/duetime/internal/testing/check"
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
	t         *testing.T
	transport http.RoundTripper
	origin    string
	header    http.Header
}

func start(t *testing.T, changes ...func(*web.Config)) console {
	t.Helper()
	t.Parallel()
	pool := jobstest.Database(t)
	config := web.Config{
		Pool: pool, Tokens: tokens.NewStore(pool), Shop: &orders.Shop{Pool: pool}, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	for _, change := range changes {
		change(&config)
	}
	check.Must(config.Tokens.UseAdmin(t.Context(), adminToken))
	engine := gin.New()
	handlers.Mount(engine.Group("/ops/api"), handlers.Config{Pool: pool, Shop: config.Shop, Tokens: config.Tokens, Keyring: config.Keyring})
	check.OK(t, web.Mount(engine.Group(prefix), config))
	server := httptest.NewServer(engine)
	t.Cleanup(server.Close)
	return console{config, t, server.Client().Transport, server.URL, http.Header{"Authorization": {"Bearer " + adminToken}}}
}

// cutOffWhile gives the console a pool that can open no connection while away holds.
func cutOffWhile(t *testing.T, away func() bool) func(*web.Config) {
	return func(config *web.Config) {
		cuttable := config.Pool.Config()
		dial := cuttable.ConnConfig.DialFunc
		cuttable.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			if away() {
				return nil, errors.New("no route")
			}
			return dial(ctx, network, address)
		}
		config.Pool = check.Must(pgxpool.NewWithConfig(t.Context(), cuttable))
		t.Cleanup(config.Pool.Close)
	}
}

func (c console) context() context.Context { return jobs.WithKeyring(c.t.Context(), c.Keyring) }

// with returns a caller who sends one header differently.
func (c console) with(name, value string) console {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

func (c console) as(scope tokens.Scope, keyPrefix string) console {
	return c.with("Authorization", "Bearer "+check.Must(c.Tokens.Create(c.context(), string(scope)+keyPrefix, scope, keyPrefix)).Text)
}

func (c console) add(key string) jobs.Info {
	return check.Must(webhook.Schedule(c.context(), c.Pool, webhook.Request{URL: laterURL}, jobs.Key(key), jobs.After(time.Hour))).Info
}

// fail adds a task that has failed for good, as a worker's does.
func (c console) fail(key, cause string) {
	check.Must(c.Pool.Exec(c.context(), `SELECT FROM duetime.take('export', worker => 'packer')`))
	check.Must(jobs.Add(c.context(), c.Pool, jobs.Spec{Executor: "export", Key: key}))
	check.Must(c.Pool.Exec(c.context(), `SELECT duetime.fail(ticket, $1, fatal => true) FROM duetime.take('export', worker => 'packer')`,
		cause))
}

// api calls a route, such as "POST /v1/tasks", which must succeed.
func (c console) api(route, body string) {
	c.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	r := c.with("Content-Type", "application/json").send(method, "/ops/api"+path, body)
	check.True(c.t, r.status < 300, "%s answered %d: %s", route, r.status, r.body)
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
	r := check.Must(http.NewRequestWithContext(c.t.Context(), method, c.origin+path, strings.NewReader(body)))
	r.Header = c.header
	response := check.Send(c.t, c.transport, r)
	return reply{c, method + " " + path, response.Status, response.Header, response.Body}
}

type reply struct {
	by     console
	to     string
	status int
	header http.Header
	body   string
}

func (r reply) is(status int) reply {
	r.by.t.Helper()
	check.True(r.by.t, r.status == status, "%s answered %d, want %d:\n%s", r.to, r.status, status, r.body)
	return r
}

func (r reply) leadsTo(path string) reply {
	r.by.t.Helper()
	check.Equal(r.by.t, "where "+r.to+" leads", r.is(http.StatusSeeOther).header.Get("Location"), prefix+path)
	return r
}

func (r reply) says(texts ...string) reply {
	r.by.t.Helper()
	check.Contains(r.by.t, r.to, html.UnescapeString(r.body), texts...)
	return r
}

// omits looks at the page's source, so markup that was escaped does not count.
func (r reply) omits(texts ...string) {
	r.by.t.Helper()
	check.Omits(r.by.t, r.to, r.body, texts...)
}
