package webhook

import (
	"bytes"
	"compress/gzip"
	"crypto/x509"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
)

// caller sends callbacks from a real runner to a server that speaks HTTP/2.
type caller struct {
	t      *testing.T
	db     jobs.DB
	runner *jobs.Runner
	url    string
}

func newCaller(t *testing.T, receive http.HandlerFunc) caller {
	t.Parallel()
	server := httptest.NewUnstartedServer(receive)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	pool := jobstest.Database(t)
	runner := jobs.NewRunner(pool, jobs.Config{Lease: time.Minute, Logger: slog.New(slog.DiscardHandler)})
	check.OK(t, Handle(runner, Config{Secrets: []string{NewSecret()}, RootCAs: roots}))
	return caller{t, pool, runner, server.URL}
}

// call makes one attempt at a callback, and returns it as it was recorded.
func (c caller) call(method, target string) jobs.Attempt {
	c.t.Helper()
	task := check.Must(Schedule(c.t.Context(), c.db, Request{URL: c.url + target, Method: method}, jobs.Retry{MaxAttempts: 1}))
	check.OK(c.t, c.runner.RunDue(c.t.Context()))
	attempts := check.Must(jobs.Attempts(c.t.Context(), c.db, task.Key))
	check.Equal(c.t, "the number of attempts", len(attempts), 1)
	return attempts[0]
}

func TestWhatAURLMayNotHoldIsPercentEncodedAndTheRestIsKept(t *testing.T) {
	c := newCaller(t, func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write([]byte(r.RequestURI)) })
	for typed, want := range map[string]string{
		"/?v=张三":                                    "/?v=%E5%BC%A0%E4%B8%89",
		`/?q={"a": 1}|b^c\&d[]=<`:                   "/?q=%7B%22a%22:%201%7D%7Cb%5Ec%5C&d%5B%5D=%3C",
		"/?off=50%&b=%4&c=%好":                       "/?off=50%25&b=%254&c=%25%E5%A5%BD",
		"/a%2Fb/好 [1]#top":                          "/a%2Fb/%E5%A5%BD%20%5B1%5D",
		"/a;b=(1)/%7e?sig=a%2fb+c==&z=%D5%C5,/?:@'": "/a;b=(1)/%7e?sig=a%2fb+c==&z=%D5%C5,/?:@'",
	} {
		check.Equal(t, "what is sent for "+typed, c.call("", typed).Reply, want)
	}
}

func TestOverHTTP2ACallbackWithNoBodyEndsWithItsHeaders(t *testing.T) {
	c := newCaller(t, func(w http.ResponseWriter, r *http.Request) {
		// The server gives a length of -1 to a stream that is still open after its headers.
		if r.ProtoMajor != 2 || r.ContentLength != 0 {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	for _, method := range []string{"GET", "DELETE", "POST"} {
		check.Equal(t, "the status of a "+method, c.call(method, "/").Status, http.StatusOK)
	}
}

func TestAReplyIsStoredAsTheTextThatItsHeadersDeclare(t *testing.T) {
	const inGBK = "\xb6\xa9\xb5\xa5\xb3\xac\xca\xb1"
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = zipper.Write([]byte(inGBK))
	_ = zipper.Close()
	replies := map[string]struct{ contentType, contentEncoding, body, want string }{
		"/gbk":     {"text/plain;charset=GBK", "", inGBK, "订单超时"},
		"/quoted":  {`application/json; Charset="gb2312"`, "", inGBK, "订单超时"},
		"/latin":   {"text/html; charset=ISO-8859-1", "", "caf\xe9", "café"},
		"/unknown": {"text/plain; charset=none", "", "订单", "订单"},
		"/gzip":    {"text/plain; charset=gbk", "gzip", zipped.String(), "订单超时"},
		"/long":    {"text/plain; charset=gbk", "", strings.Repeat(inGBK, 2000), strings.Repeat("订单超时", 341) + "订"},
		"/long8":   {"text/plain", "", strings.Repeat("好", 2000), strings.Repeat("好", 1365)},
	}
	c := newCaller(t, func(w http.ResponseWriter, r *http.Request) {
		reply := replies[r.URL.Path]
		w.Header().Set("Content-Type", reply.contentType)
		w.Header().Set("Content-Encoding", reply.contentEncoding)
		w.WriteHeader(http.StatusInternalServerError)
		_, _ = w.Write([]byte(reply.body))
	})
	for path, reply := range replies {
		check.Equal(t, "the reply of "+path, c.call("", path).Reply, reply.want)
	}
}
