package app_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
)

// A client calls the API with one token.
type client struct {
	t         *testing.T
	transport http.RoundTripper
	base      string
	token     string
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
	method, path, _ := strings.Cut(route, " ")
	request := check.Must(http.NewRequest(method, c.base+path, body))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded") // as curl -d does
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	return request
}

func (c client) send(request *http.Request) answer {
	c.t.Helper()
	reply := check.Send(c.t, c.transport, request)
	return answer{c.t, request.Method + " " + request.URL.RequestURI(), reply.Status, reply.Header, reply.Body}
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

// awaitText returns once the reply to a GET has a text.
func (c client) awaitText(path, text string) {
	c.t.Helper()
	check.EventuallyContains(c.t, text, func() string { return c.get(path).body })
}

// awaitError returns once a task's last error has a text.
func (c client) awaitError(key, text string) {
	c.t.Helper()
	check.EventuallyContains(c.t, text, func() string { return c.get("/v1/tasks/" + key).at("last_error") })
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
	check.True(a.t, a.status == status, "%s: got %d, want %d: %.600s", a.to, a.status, status, a.body)
	for i := 0; i < len(pairs); i += 2 {
		if got := a.at(pairs[i]); got != pairs[i+1] {
			a.t.Errorf("%s: %s is %q, want %q: %.600s", a.to, pairs[i], got, pairs[i+1], a.body)
		}
	}
	return a
}

func (a answer) succeeds() {
	a.t.Helper()
	check.True(a.t, a.status/100 == 2, "%s: got %d: %.600s", a.to, a.status, a.body)
}

// says requires each text somewhere in the body.
func (a answer) says(texts ...string) answer {
	a.t.Helper()
	check.Contains(a.t, a.to, a.body, texts...)
	return a
}

func (a answer) time(path string) time.Time {
	a.t.Helper()
	at, err := time.Parse(time.RFC3339, a.at(path))
	check.True(a.t, err == nil, "%s: %s: %v", a.to, path, err)
	return at
}
