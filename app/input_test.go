package app_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
)

func TestOneInstantIsReadInEveryWayThatItIsSent(t *testing.T) {
	s, r := start(t, app.Config{Timezone: "Asia/Shanghai"}), receive(t, nil)
	at := time.Now().UTC().Add(48 * time.Hour).Truncate(time.Minute)
	for _, body := range []string{
		fmt.Sprintf(`{"url": %q, "run_at": %d}`, r.URL, at.Unix()),
		fmt.Sprintf(`{"url": %q, "run_at": %d}`, r.URL, at.UnixMilli()),
		fmt.Sprintf(`{"url": %q, "run_at": "%d"}`, r.URL, at.Unix()),
		fmt.Sprintf(`{"url": %q, "run_at": %q}`, r.URL, at.Add(8*time.Hour).Format("2006-01-02 15:04")),
		fmt.Sprintf(`{"url": %q, "run_at": %q, "timezone": "Asia/Tokyo"}`, r.URL, at.Add(9*time.Hour).Format(time.DateTime)),
		fmt.Sprintf("\uFEFF {\"url\": %q, \"run_at\": %q}\r\n", r.URL, at.Format(time.RFC3339)),
		fmt.Sprintf(`{"url": %q, "run_at": %d, "key": null, "delay": null, "executor": null, "retry": null, "priority": null,
			"headers": null, "after": null, "async": null, "payload": null, "body": "x"}`, r.URL, at.Unix()),
	} {
		s.call("POST /v1/tasks", body).is(201, "run_at", at.Format("2006-01-02T15:04:05.000Z"))
	}
}

func TestBadInputIsRefusedByNameAndSchedulesNothing(t *testing.T) {
	s, r := start(t, app.Config{}), receive(t, nil)
	for _, c := range []struct {
		fields      string
		status      int
		field, says string
	}{
		{`"delya": "1h"`, 422, "delya", "not a field"},
		{`"run_at": "2027-01-01T00:00Z", "delay": "1h"`, 422, "run_at", "delay"},
		{`"run_at": "2027-03-14 02:30", "timezone": "America/New_York"`, 422, "run_at", "does not exist"},
		{`"run_at": "2027-03-14 02:30"`, 422, "run_at", "DUETIME_TIMEZONE"},
		{`"run_at": "2001-01-01T00:00Z"`, 422, "run_at", "year"},
		{`"run_at": "0001-01-01T00:00:00Z"`, 422, "run_at", "year"},
		{`"run_at": ""`, 422, "run_at", "empty"},
		{`"run_at": true`, 422, "run_at", "bool"},
		{`"timezone": "Mars/Base"`, 422, "timezone", "Mars"},
		{`"delay": "-1s"`, 422, "delay", "negative"},
		{`"delay": 30`, 422, "delay", "no unit"},
		{`"timeout": "0s"`, 422, "timeout", "zero"},
		{`"key": ""`, 422, "key", "1 to 255"},
		{`"key": 42`, 422, "key", "text"},
		{`"priority": 0`, 422, "priority", "1"},
		{`"priority": "high"`, 422, "priority", "whole number"},
		{`"retry": {"max_attempts": 0}`, 422, "retry.max_attempts", "1"},
		{`"retry": {"delay": []}`, 422, "retry.delay", "array"},
		{`"on_conflict": "skip"`, 422, "on_conflict", "replace"},
		{`"queue": "nowhere"`, 422, "queue", "webhook"},
		{`"executor": "other"`, 422, "url", "executor"},
		{`"method": "CONNECT"`, 422, "method", "POST"},
		{`"headers": {"X-A": "1\r\nX-B: 2"}`, 422, "headers", "line break"},
		{`"headers": {"Webhook-Id": "1"}`, 422, "headers", "set by duetime"},
		{`"headers": {"Authorization": "REDACTED"}`, 422, "headers", "real one"},
		{`"payload": 1, "body": "x"`, 422, "body", "payload"},
		{`"payload": ` + strings.Repeat("[", 65) + strings.Repeat("]", 65), 422, "payload", "64"},
		{`"payload": "` + strings.Repeat("x", 256<<10) + `"`, 413, "payload", "256 KiB"},
		{`"body": "` + strings.Repeat("x", 256<<10) + `"`, 413, "body", "256 KiB"},
		{"\"key\": \"\xb6\xa9\"", 400, "", "UTF-8"},
		{`"key": "a",`, 400, "", "not JSON"},
		{`"key": "a"} {`, 400, "", "goes on"},
	} {
		s.call("POST /v1/tasks", `{"url": %q, %s}`, r.URL, c.fields).is(c.status, "field", c.field).says(c.says)
	}
	for _, url := range []string{"", "file:///x", "127.0.0.1/x", "http://", "http://127.0.0.1:99999/", "http://u:hunter2/x@127.0.0.1/"} {
		check.Omits(t, "the refusal", s.call("POST /v1/tasks", `{"url": %q}`, url).is(422, "field", "url").body, "hunter2")
	}
	s.call("POST /v1/tasks", `{"executor": "nobody"}`).is(422, "field", "executor").says("webhook")
	s.call("POST /v1/tasks", `[]`).is(400)
	s.get("/v1/tasks").is(200, "items", "[]")
}

func TestAnOversizedBodyIsRefusedBeforeItEnds(t *testing.T) {
	s := startShared(t)
	const over = 1<<20 + 1
	for _, rest := range []string{
		"Content-Length: 1048577\r\n\r\n{",
		fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n", over, strings.Repeat(" ", over)),
	} {
		conn := check.Must(net.Dial("tcp", strings.TrimPrefix(s.URL(), "http://")))
		_ = conn.SetDeadline(time.Now().Add(30 * time.Second)) // before the server would give up on the body
		_, _ = io.WriteString(conn, "POST /v1/tasks HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer "+s.token+"\r\n"+rest)
		reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
		check.OK(t, err)
		check.Equal(t, "the status", reply.StatusCode, 413)
		conn.Close()
		reply.Body.Close()
	}
}

func TestWhatWouldWidenARequestIsRefusedAndNotDropped(t *testing.T) {
	s, r := start(t, app.Config{}), receive(t, nil)
	s.call("POST /v1/tasks", `{"key": "k", "group": "g", "url": %q, "delay": "1h"}`, r.URL).is(201)

	s.get("/v1/tasks?key_prefix=50%").is(400).says("percent-encoded")
	s.get("/v1/tasks?group=a;b").is(400).says("percent-encoded")
	s.get("/v1/tasks?state=pending&state=failed").is(422, "field", "state")
	s.get("/v1/tasks?due_after=2027-01-01T00:00:00+08:00").is(422, "field", "due_after").says("%2B")
	for _, field := range []string{"state", "executor", "queue", "group", "key_prefix", "due_after", "due_before"} {
		s.call("POST /v1/bulk", `{"filter": {%q: ""}, "action": "cancel"}`, field).is(422, "field", "filter."+field)
	}
	s.call("POST /v1/bulk", `{"filter": {"grop": "g"}, "action": "cancel"}`).is(422, "code", "unknown_field")
	s.call("DELETE /v1/groups/g", `{"dry_run": true}`).is(422, "code", "unknown_field")
	s.call("POST /v1/tasks/k/run", `{"delay": "1m"}`).is(422, "code", "unknown_field")
	s.call("POST /v1/tokens", `{"name": "t", "scope": "write", "key_prefix": ""}`).is(422, "field", "key_prefix")
	s.call("POST /v1/orders", `{"id": "", "items": [{"sku": "tea", "quantity": 1}]}`).is(422, "field", "id")
	s.call("POST /v1/batch", "").is(400)

	s.get("/v1/tasks/k").is(200, "state", "pending", "attempts", "0")
	s.call("DELETE /v1/groups/g", `{}`).is(200, "cancelled", "1")
}

func TestAClientThatNeverEndsItsHeadersIsCutOff(t *testing.T) {
	s := startShared(t)
	conn := check.Must(net.Dial("tcp", strings.TrimPrefix(s.URL(), "http://")))
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, "POST /v1/tasks HTTP/1.1\r\nHost: duetime\r\n")
	_, err := io.ReadAll(conn)
	check.True(t, err == nil, "the server kept the connection: %v", err)
}
