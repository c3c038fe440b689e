package app_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
)

// The checks of a task are written twice, in Go and in SQL. This holds the two together.
func TestSQLAndHTTPAcceptAndRefuseTheSameTasks(t *testing.T) {
	t.Parallel()
	s := start(t, app.Config{Role: app.RoleAPI})
	service := s.session()
	s.call("PUT /v1/endpoints/p", `{"url": "http://shop.example/"}`).is(201)
	s.call("PUT /v1/calendars/c", `{"weekdays": ["mon"]}`).is(201)
	const endpoint = `"url": null, "endpoint": "p", `
	const stored = `SELECT args - 'key', envelope::jsonb, metadata - 'created_by' FROM duetime.river_job WHERE key = $1`
	for i, c := range []struct{ members, refused string }{
		{`"method": "put"`, ""}, {`"method": "TRACE"`, "method"},
		{`"url": "HTTP://u:p@Shop.example:8443/a?b=%"`, ""}, {`"url": "http://[::1]:80/"`, ""},
		{`"url": "ftp://shop.example/"`, "url"}, {`"url": "http:///path"`, "url"}, {`"url": "http://shop.example:70000/"`, "url"},
		{`"url": "http://shop.example/50%"`, "url"}, {`"url": "http://u:REDACTED@shop.example/"`, "url"},
		{`"headers": {"X-Name": "张三", "Host": "shop.example"}`, ""},
		{`"headers": {"X Y": "1"}`, "headers"}, {`"headers": {"X": "a\r\nB: c"}`, "headers"}, {`"headers": {"Content-Length": "1"}`, "headers"},
		{`"headers": {"duetime-key": "k"}`, "headers"}, {`"headers": {"X": "REDACTED"}`, "headers"}, {`"headers": {"X-A": "1", "x-a": "2"}`, "headers"},
		{`"body": "a=1"`, ""}, {`"body": "a=1", "payload": 1`, "body"}, {`"async": true`, ""},
		{`"retry": {"max_attempts": 3, "backoff": "fixed", "delay": "1h30m", "max_delay": "P7D"}`, ""}, {`"retry": {"delay": "1.5s"}`, ""},
		{`"retry": {"max_attempts": 0}`, "retry.max_attempts"}, {`"retry": {"max_attempts": 10001}`, "retry.max_attempts"},
		{`"retry": {"backoff": "linear"}`, "retry.backoff"}, {`"retry": {"delay": "30"}`, "retry.delay"}, {`"retry": {"delay": "P1M"}`, "retry.delay"},
		{`"retry": {"delay": "1h", "max_delay": "1m"}`, "retry.max_delay"},
		{`"timeout": "90s", "expires_after": "7d"`, ""}, {`"timeout": "0s"`, "timeout"}, {`"expires_after": "-1h"`, "expires_after"},
		{`"delay": "4000d"`, "delay"}, {`"when": "failed"`, "when"}, {`"priority": 5`, "priority"}, {`"queue": "none"`, "queue"},
		{`"retry": {"delays": ["15s", "0s", "PT3M"], "max_delay": "1h"}`, ""}, {`"retry": {"delays": []}`, "retry.delays"},
		{`"retry": {"delays": [15]}`, "retry.delays"}, {`"retry": {"delays": ["1s"], "delay": "1s"}`, "retry.delays"},
		{`"retry": {"delays": ["1h"], "max_delay": "1m"}`, "retry.max_delay"}, {`"retry": {"delays": ["-1s"]}`, "retry.delays"},
		{`"success": {"status": [200, 409], "body": "", "json": {"a": null}}`, ""}, {`"success": {}`, ""}, {`"success": {"status": []}`, "success.status"},
		{`"success": {"status": [600]}`, "success.status"}, {`"success": {"body": 1}`, "success.body"}, {`"success": {"json": [1]}`, "success.json"},
		{`"serial": "订单:1", "limit": {"key": "m", "concurrency": 2, "rate": 0.5}`, ""}, {`"serial": "a\tb"`, "serial"},
		{`"limit": {"key": "m"}`, "limit"}, {`"limit": {"rate": 1}`, "limit.key"}, {`"limit": {"key": "m", "concurrency": 0}`, "limit.concurrency"},
		{`"limit": {"key": "m", "concurrency": 1.5}`, "limit.concurrency"}, {`"limit": {"key": "m", "rate": 0}`, "limit.rate"},
		{`"limit": {"key": "m", "rate": "5"}`, "limit.rate"}, {`"max_wait": "1m"`, "max_wait"},
		{`"on_conflict": "debounce", "max_wait": "1m"`, ""}, {`"endpoint": "p"`, "endpoint"}, {`"path": "/a"`, "path"},
		{endpoint + `"path": "/a/..b/.c?up=../x"`, ""}, {`"url": null, "endpoint": "none"`, "endpoint"}, {endpoint + `"headers": {"host": "a"}`, "headers"},
		{endpoint + `"path": ".."`, "path"}, {endpoint + `"path": "/a/./b"`, "path"}, {endpoint + `"path": "/%2E%2e/b"`, "path"},
		{endpoint + `"path": "a/..%2Fb"`, "path"}, {endpoint + `"path": "a\\..\\b"`, "path"}, {endpoint + `"path": "/%252e%252e/"`, "path"},
		{endpoint + `"path": "/..;/b"`, "path"}, {endpoint + `"path": "//other.example"`, "path"}, {endpoint + `"path": "https://other.example"`, "path"},
		{endpoint + `"path": "/a#b"`, "path"}, {endpoint + `"path": "/50%"`, "path"},
		{`"calendar": "c", "serial": "s"`, ""}, {`"calendar": "none"`, "calendar"}, {`"calendar": "a\tb"`, "calendar"},
		{`"calendar": "c", "working_days": 0`, ""}, {`"calendar": "c", "working_days": 7`, ""}, {`"working_days": 7`, "working_days"},
		{`"calendar": "c", "working_days": -1`, "working_days"}, {`"calendar": "c", "working_days": 1001`, "working_days"},
		{`"calendar": "c", "working_days": 1000`, "calendar"}, {`"calendar": "c", "working_days": 1, "delay": "1h"`, "working_days"},
		{`"calendar": "c", "working_days": 1, "run_at": "2030-01-01T00:00:00Z"`, "working_days"},
	} {
		task := map[string]json.RawMessage{"url": []byte(`"http://shop.example/"`)}
		check.OK(t, json.Unmarshal([]byte("{"+c.members+"}"), &task))
		maps.DeleteFunc(task, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
		overHTTP, overSQL := fmt.Sprint("http", i), fmt.Sprint("sql", i)

		call, args := `SELECT duetime.schedule($1`, []any{overSQL}
		for name, value := range task {
			text := string(value)
			_ = json.Unmarshal(value, &text) // A string's text, or else the JSON.
			args = append(args, text)
			call += fmt.Sprintf(`, "%s" => $%d`, name, len(args))
		}
		task["key"] = []byte(`"` + overHTTP + `"`)
		body, err := json.Marshal(task)
		check.OK(t, err)
		reply := s.send(s.request("POST /v1/tasks", strings.NewReader(string(body))))

		if c.refused != "" {
			reply.is(422, "field", c.refused)
			service.refuses("22023 "+reply.at("code")+" "+c.refused, call+")", args...)
			continue
		}
		reply.is(201)
		service.value(call+")", args...)
		check.Equal(t, "what SQL stores of "+c.members, s.value(stored, overSQL), s.value(stored, overHTTP))
	}
}
