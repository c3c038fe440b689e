package web_test

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/gin-gonic/gin"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
	"github.com/duetime/duetime/jobs/webhook"
	"github.com/duetime/duetime/web"
)

func TestBehindAProxyThatEndsTLSAReceiversFailuresAreMendedInOneStep(t *testing.T) {
	proxy := httptest.NewUnstartedServer(nil)
	c := start(t, func(config *web.Config) { config.PublicURL = "https://" + proxy.Listener.Addr().String() + prefix })
	behind := check.Must(url.Parse(c.origin))
	proxy.Config.Handler = &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(behind); r.SetXForwarded() }}
	proxy.EnableHTTP2 = true
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	c.origin, c.transport = proxy.URL, proxy.Client().Transport

	receiver := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Key") != "sesame" {
			w.WriteHeader(http.StatusGone)
		}
	}))
	t.Cleanup(receiver.Close)
	trusted := x509.NewCertPool()
	trusted.AddCert(receiver.Certificate())
	c.workWith(webhook.Config{RootCAs: trusted})
	c.fail("another", "no stock")
	for i := range 3 {
		c.api("POST /v1/tasks", fmt.Sprintf(`{"key": "k%d", "url": %q}`, i, receiver.URL))
	}

	b := c.browse()
	b.open("/failures")
	b.sees("#receivers tbody tr .count", "3")
	b.sees("#receivers tbody tr", receiver.Listener.Addr().String())
	b.sees("#causes tbody tr", "410 Gone")
	b.click("#receivers button")
	b.sees("#count", "3")
	b.press("[name=headers]", "X-Key: sesame")
	b.click("[name=confirmed]")
	b.sees("#changed", "3")
	check.Eventually(c.t, "they succeed", func() bool { return c.count("duetime.river_job WHERE state = 'completed'") == 3 })
	jobstest.RequireState(t, c.Pool, "another", jobs.Failed)

	b.do(chromedp.Navigate(b.origin + prefix)) // with no last slash, and still signed in
	b.sees("h1", "Overview")
	check.Contains(t, "the cookie", c.post("/sign-in", "token", adminToken).header.Get("Set-Cookie"), "; Secure")
}

func TestTheConsoleCanBeMountedUnderTheNameOfOneOfItsPages(t *testing.T) {
	c := start(t, func(config *web.Config) { config.ReferenceURL = "/api/docs" })
	engine := gin.New()
	check.OK(t, web.Mount(engine.Group("/tasks"), c.Config))
	server := httptest.NewServer(engine)
	defer server.Close()
	c.origin = server.URL
	c.send(http.MethodGet, "/tasks", "").follow().says("<h1>Overview", `href="/tasks/tasks"`, `href="/api/docs"`)
	c.send(http.MethodGet, "/tasks/tasks", "").is(200).says("<h1>Tasks")
	c.send(http.MethodGet, "/tasks/tasks/new", "").is(200).says("<h1>New task")
}
