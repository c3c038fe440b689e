package egress

import (
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/duetime/duetime/internal/testing/check"
)

// serve starts a loopback server that answers with what reply makes of a request.
func serve(t *testing.T, reply func(*http.Request) string) *httptest.Server {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Reply", reply(r))
	}))
	t.Cleanup(server.Close)
	return server
}

func get(t *testing.T, transport *Transport, target string) (string, error) {
	t.Helper()
	t.Cleanup(transport.CloseIdleConnections)
	req := check.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, target, nil))
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.Header.Get("Reply"), errors.Join(err, resp.Body.Close())
}

func TestADeniedServerGetsNoRequest(t *testing.T) {
	var requests atomic.Int32
	server := serve(t, func(*http.Request) string { requests.Add(1); return "" })
	transport := NewTransport(policy("", "127.0.0.0/8 ::1"), nil, 1)
	for _, host := range []string{"127.0.0.1", "localhost", "[::ffff:127.0.0.1]"} {
		if _, err := get(t, transport, strings.Replace(server.URL, "127.0.0.1", host, 1)); !errors.Is(err, ErrRefused) {
			t.Errorf("%s: error is %v, want a refusal", host, err)
		}
	}
	check.Equal(t, "the server's requests", requests.Load(), 0)
}

func TestConnectionsAreReused(t *testing.T) {
	server := serve(t, func(r *http.Request) string { return r.RemoteAddr })
	transport := NewTransport(policy("127.0.0.1", ""), nil, 1)
	first, second := check.Must(get(t, transport, server.URL)), check.Must(get(t, transport, server.URL))
	check.Equal(t, "the second request's source", second, first)
}

func TestAGetThatGotNoReplyIsNotSentAgain(t *testing.T) {
	for _, throughProxy := range []bool{false, true} {
		var requests atomic.Int32
		server := serve(t, func(*http.Request) string {
			if requests.Add(1) == 2 { // on a reused connection, which is when net/http tries again
				panic(http.ErrAbortHandler)
			}
			return ""
		})
		transport := NewTransport(Policy{}, nil, 1)
		if throughProxy {
			transport.proxyFor = func(*url.URL) (*url.URL, error) { return url.Parse(server.URL) }
		}
		_, first := get(t, transport, server.URL)
		_, second := get(t, transport, server.URL)
		if first != nil || second == nil || requests.Load() != 2 {
			t.Errorf("through a proxy %t: %d requests, which gave %v and %v", throughProxy, requests.Load(), first, second)
		}
	}
}

func TestOversizedReplyHeadersFail(t *testing.T) {
	server := serve(t, func(*http.Request) string { return strings.Repeat("x", 2*maxReplyHeaderBytes) })
	_, err := get(t, NewTransport(Policy{}, nil, 1), server.URL)
	check.ErrorContains(t, err, "exceeded")
}

func TestAPrivateCAIsTrustedOnlyWhenGiven(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	check.Must(get(t, NewTransport(Policy{}, roots, 1), server.URL))
	_, err := get(t, NewTransport(Policy{}, nil, 1), server.URL)
	check.ErrorContains(t, err, "certificate")
}

func TestBehindAProxyTheTargetIsCheckedAndTheProxyIsExempt(t *testing.T) {
	proxy := serve(t, func(r *http.Request) string { return r.RequestURI })
	proxyURL := check.Must(url.Parse(proxy.URL))
	transport := NewTransport(policy("", "127.0.0.1 127.0.0.3"), nil, 1)
	// The environment never proxies loopback, and these tests name nothing else.
	transport.proxyFor = func(target *url.URL) (*url.URL, error) {
		if target.Host == proxyURL.Host {
			return nil, nil
		}
		return proxyURL, nil
	}

	const allowed = "http://127.0.0.2/hook"
	check.Equal(t, "what the proxy was asked for", check.Must(get(t, transport, allowed)), allowed)
	for _, target := range []string{"http://127.0.0.3/", "https://127.0.0.3/", "http://localhost/", proxy.URL} {
		if _, err := get(t, transport, target); !errors.Is(err, ErrRefused) {
			t.Errorf("%s: error is %v, want a refusal", target, err)
		}
	}

	req := httptest.NewRequestWithContext(t.Context(), http.MethodGet, allowed, nil)
	req.Host = "127.0.0.3"
	_, err := transport.checkedProxy(req)
	check.ErrorIs(t, err, ErrRefused)
}

func TestProxyVariablesAreReadAtConstruction(t *testing.T) {
	for name, value := range map[string]string{
		"HTTP_PROXY": "http://127.0.0.1:1", "HTTPS_PROXY": "http://127.0.0.1:2", "NO_PROXY": "inside.example",
	} {
		t.Setenv(name, value)
		t.Setenv(strings.ToLower(name), value)
	}
	transport := NewTransport(Policy{}, nil, 1)
	for target, want := range map[url.URL]string{
		{Scheme: "http", Host: "shop.example"}:    "1",
		{Scheme: "https", Host: "shop.example"}:   "2",
		{Scheme: "https", Host: "inside.example"}: "",
	} {
		proxy, err := transport.proxyFor(&target)
		if err != nil || (proxy == nil) != (want == "") || proxy != nil && proxy.Port() != want {
			t.Errorf("%s goes through %v, %v; want port %q", &target, proxy, err, want)
		}
	}
}
