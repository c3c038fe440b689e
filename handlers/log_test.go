package handlers_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/duetime/duetime/internal/testing/check"
)

func TestALogStreamsUntilItsTaskEndsAndResumesAfterAnID(t *testing.T) {
	s := newSite(t)
	s.call("POST /v1/tasks", `{"key": "b:1", "executor": "sweep", "delay": "500ms"}`, 201)
	defer check.Must(s.runner.Start(t.Context()))()

	const route = "GET /v1/tasks/b:1/log"
	all := s.call(route, "", 200, "id: 1\nevent: log\n", `"text":"began"`, "event: progress\ndata: {\"percent\":100}\n\n")
	if strings.Count(all, "\nevent: end") != 1 || !strings.HasSuffix(all, "event: end\ndata: {\"state\":\"succeeded\"}\n\n") {
		t.Errorf("the stream is %q", all)
	}
	check.Omits(t, "the resumed stream", s.send(http.Header{"Last-Event-Id": {"1"}}, route, "", 200, "id: 2\n"), "began")
	s.call("GET /v1/tasks/none/log", "", 404)
	s.confined().call(route, "", 403)
}
