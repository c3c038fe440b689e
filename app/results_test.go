package app_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

func TestACallbacksJSONReplyIsItsResult(t *testing.T) {
	t.Parallel()
	largest := `"` + strings.Repeat("x", jobs.MaxResult-2) + `"`
	replies := map[string]struct{ body, result string }{
		"json": {`{"id":9007199254740993}`, `{"id":9007199254740993}`}, "text": {"done", ""}, "empty": {"", ""},
		"largest": {largest, strings.Trim(largest, `"`)}, "too-large": {largest + " ", ""},
	}
	s, receiver := start(t, app.Config{}), receive(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, replies[r.Header.Get("Duetime-Key")].body)
	})
	for key, reply := range replies {
		s.call("POST /v1/tasks", `{"key": %q, "url": %q}`, key, receiver.URL).is(201)
		s.await(key, "state", "succeeded").is(200, "result", reply.result)
	}
	s.get("/task?key=json").is(200).says("9007199254740993")
}

func TestOnlyTheAttemptThatSucceedsLeavesAResult(t *testing.T) {
	t.Parallel()
	s := start(t, app.Config{Setup: func(r *jobs.Runner) {
		jobs.Define[int]("double").Handle(r, func(ctx context.Context, task jobs.Task[int]) error {
			if err := jobs.SetResult(ctx, task.Info, 2*task.Payload); err != nil || task.Payload > 0 {
				return err
			}
			return jobs.Fatal(errors.New("negative"))
		})
	}})
	s.call("POST /v1/batch", `{"tasks": [{"key": "good", "executor": "double", "payload": 21}, {"key": "bad", "executor": "double", "payload": -1}]}`).is(200)
	s.await("good", "state", "succeeded").is(200, "result", "42")
	s.await("bad", "state", "failed").is(200, "result", "")
	check.Equal(t, "its history", s.outcomes("bad"), "failed")
}
