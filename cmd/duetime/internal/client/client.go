// Package client calls duetime's HTTP API. Bodies stay JSON text, because
// encoding/json would change a payload's bytes.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// ErrUnreachable means that no whole answer came.
var ErrUnreachable = errors.New("no answer from the server")

// A Problem is the server's refusal.
type Problem struct {
	Status       int
	Code, Detail string
	Refusals     json.RawMessage // from /v1/apply
}

func (p *Problem) Error() string { return p.Detail }

// A Client calls one server with one token.
type Client struct {
	url, token string
	http       *http.Client
}

// New returns a client of the server at url, which has no slash at its end.
func New(url, token string) *Client {
	return &Client{url, token, &http.Client{
		// The server gives a bulk change two minutes.
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ResponseHeaderTimeout: 3 * time.Minute},
		// A redirect would turn a POST into a GET, which would then seem to succeed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Call returns the JSON of a successful reply.
func (c *Client) Call(ctx context.Context, method, path string, body []byte) (json.RawMessage, error) {
	reply, err := c.open(ctx, method, path, body, http.Header{"Content-Type": {"application/json"}})
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	text, err := io.ReadAll(reply)
	if err != nil {
		return nil, unanswered(ctx, err)
	}
	if !json.Valid(text) {
		return nil, errors.New("the reply is not JSON: check that DUETIME_URL is duetime's address")
	}
	return text, nil
}

func (c *Client) open(ctx context.Context, method, path string, body []byte, header http.Header) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	request.Header.Set("Authorization", "Bearer "+c.token)
	reply, err := c.http.Do(request)
	if err != nil {
		return nil, unanswered(ctx, fmt.Errorf("%w; start duetime serve, or set DUETIME_URL", err))
	}
	if reply.StatusCode < http.StatusMultipleChoices {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	problem := &Problem{Status: reply.StatusCode, Detail: "the server answered " + reply.Status + ": check DUETIME_URL"}
	_ = json.NewDecoder(reply.Body).Decode(problem) // A proxy's reply has only its status.
	if problem.Status == http.StatusUnauthorized {
		problem.Detail = "the server does not know this token: set DUETIME_TOKEN"
	}
	return nil, problem
}

// unanswered does not blame the server for a call that was interrupted here.
func unanswered(ctx context.Context, err error) error {
	return cmp.Or(context.Cause(ctx), fmt.Errorf("%w: %w", ErrUnreachable, err))
}

// Items yields a list's items, page after page.
func (c *Client) Items(ctx context.Context, path string, query url.Values) iter.Seq2[json.RawMessage, error] {
	separator := "?"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	return func(yield func(json.RawMessage, error) bool) {
		for {
			var page struct {
				Items      []json.RawMessage
				NextCursor string `json:"next_cursor"`
			}
			text, err := c.Call(ctx, http.MethodGet, path+separator+query.Encode(), nil)
			if err == nil {
				err = json.Unmarshal(text, &page)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for _, item := range page.Items {
				if !yield(item, nil) {
					return
				}
			}
			if page.NextCursor == "" {
				return
			}
			query.Set("cursor", page.NextCursor)
		}
	}
}
