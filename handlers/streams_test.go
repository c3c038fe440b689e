package handlers

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
)

func TestStreamsPastTheLimitAreRefusedUntilOneEnds(t *testing.T) {
	pool, stopping := jobstest.Database(t), make(chan struct{})
	store := tokens.NewStore(pool)
	check.Must(store.UseAdmin(t.Context(), "admin-token"))
	check.Must(jobs.Add(t.Context(), pool, jobs.Spec{Executor: "idle", Key: "k", Unregistered: true}))
	const limit = 2 * openingAtOnce // A stream that is open must not count as opening.
	api := newAPI(Config{Pool: pool, Tokens: store, Stopping: stopping})
	api.streams = newStreamLimiter(limit)
	server := httptest.NewServer(api.handler())
	defer server.Close() // It waits for the streams, so the test hangs unless stopping ends them.
	defer close(stopping)
	get := func(path string) (status int, header http.Header, hangUp func() error) {
		request := check.Must(http.NewRequest(http.MethodGet, server.URL+path, nil))
		request.Header.Set("Authorization", "Bearer admin-token")
		reply, err := server.Client().Do(request)
		check.OK(t, err)
		t.Cleanup(func() { _ = reply.Body.Close() })
		return reply.StatusCode, reply.Header, reply.Body.Close
	}
	// awaitSlot asks until the node has noticed that an earlier stream is over.
	awaitSlot := func(path string, want int) (hangUp func() error) {
		for {
			status, _, hangUp := get(path)
			if status == want {
				return hangUp
			} else if status != http.StatusServiceUnavailable {
				t.Fatalf("%s answered %d, want %d", path, status, want)
			}
		}
	}

	var hangUp func() error
	for range limit {
		awaitSlot("/v1/tasks/none/log", http.StatusNotFound) // It must give its slot back.
		hangUp = awaitSlot("/v1/tasks/k/log", http.StatusOK)
	}
	status, header, _ := get("/v1/tasks/k/log")
	if status != http.StatusServiceUnavailable || header.Get("Retry-After") == "" || !strings.Contains(header.Get("Content-Type"), "problem") {
		t.Errorf("a stream past the limit got %d, with %v", status, header)
	}
	status, _, _ = get("/v1/tasks/k")
	check.Equal(t, "another request's status", status, http.StatusOK)
	check.OK(t, hangUp())
	awaitSlot("/v1/tasks/k/log", http.StatusOK)
}
