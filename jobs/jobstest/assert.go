package jobstest

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/duetime/duetime/jobs"
)

// Pending returns an executor's pending tasks, in the order in which they are due.
func Pending[T any](t testing.TB, db jobs.DB, executor jobs.Executor[T]) []jobs.Task[T] {
	t.Helper()
	var tasks []jobs.Task[T]
	for page := (jobs.Page{Limit: jobs.MaxPage}); ; {
		infos, next, err := jobs.List(t.Context(), db, jobs.Filter{State: jobs.Pending, Executor: executor.Name()}, page)
		if err != nil {
			t.Fatalf("jobstest: %v", err)
		}
		for _, info := range infos {
			tasks = append(tasks, decode[T](t, info))
		}
		if page.Cursor = next; next == "" {
			return tasks
		}
	}
}

// RequireScheduled ends the test unless the key's task is pending for that
// executor, and was given that delay when it was scheduled, or has been moved to
// the same effect. It allows a second either way, and returns the task.
func RequireScheduled[T any](t testing.TB, db jobs.DB, executor jobs.Executor[T], key string, delay time.Duration) jobs.Task[T] {
	t.Helper()
	info := RequireState(t, db, key, jobs.Pending)
	if info.Executor != executor.Name() {
		t.Fatalf("task %q is for executor %s, want %s", key, info.Executor, executor.Name())
	}
	if got := info.RunAt.Sub(info.CreatedAt); (got - delay).Abs() > time.Second {
		t.Fatalf("task %q is due %s after it was scheduled, want %s", key, got, delay)
	}
	return decode[T](t, info)
}

// RequireNotScheduled ends the test if the key's task is pending or running.
func RequireNotScheduled(t testing.TB, db jobs.DB, key string) {
	t.Helper()
	info, err := jobs.Get(t.Context(), db, key)
	switch {
	case errors.Is(err, jobs.ErrNotFound):
	case err != nil:
		t.Fatalf("jobstest: %v", err)
	case !info.State.Finished():
		t.Fatalf("task %q is %s, due at %s, want none", key, info.State, info.RunAt)
	}
}

// RequireState ends the test unless the key's task is in that state, and returns it.
func RequireState(t testing.TB, db jobs.DB, key string, state jobs.State) jobs.Info {
	t.Helper()
	info, err := jobs.Get(t.Context(), db, key)
	if err != nil {
		t.Fatalf("want a %s task: %v", state, err)
	}
	if info.State != state {
		t.Fatalf("task %q is %s, want %s; its last error is %q", key, info.State, state, info.LastError)
	}
	return info
}

func decode[T any](t testing.TB, info jobs.Info) jobs.Task[T] {
	t.Helper()
	task := jobs.Task[T]{Info: info}
	if info.Sealed {
		t.Fatalf("task %q is sealed: schedule it without a keyring, or read it with jobs.Get", info.Key)
	}
	if len(info.RawPayload) > 0 {
		if err := json.Unmarshal(info.RawPayload, &task.Payload); err != nil {
			t.Fatalf("the payload of task %q is no %T: %v", info.Key, task.Payload, err)
		}
	}
	return task
}
