package jobs_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

func numbered(prefix string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("%s%03d", prefix, i)
	}
	return keys
}

func TestRolledBackTaskNeverHappened(t *testing.T) {
	w := newWorld(t)
	tx := w.begin()
	w.addIn(tx, remind, "k")
	check.OK(w, tx.Rollback(w.ctx))

	_, err := jobs.Get(w.ctx, w.pool, "k")
	w.refused(err, "task_not_found")
}

func TestABulkUpdateOverDatabaseSQLIsNeverHalfDone(t *testing.T) {
	w := newWorld(t)
	conn := check.Must(sql.Open("pgx", w.pool.Config().ConnString()))
	defer conn.Close()
	check.Must(jobs.AddMany(w.ctx, w.pool, slices.Repeat([]jobs.Spec{{Executor: "remind", Unregistered: true}}, jobs.MaxBatch)))
	check.Must(remind.Schedule(w.ctx, w.pool, note{}, jobs.Key("last")))

	_, err := jobs.Bulk{Action: jobs.ActionUpdate, Set: &jobs.Set{Priority: 2, Edit: func(task jobs.Info) (jobs.Content, error) {
		if task.Key == "last" {
			return task.Content, jobs.Invalid("host", "is refused")
		}
		return task.Content, nil
	}}}.Apply(w.ctx, jobs.SQL(conn))
	w.refused(err, "invalid_value")
	first, _, err := jobs.List(w.ctx, w.pool, jobs.Filter{}, jobs.Page{Limit: 1})
	check.OK(w, err)
	check.Equal(w, "priority", first[0].Priority, 1)
}

func TestDatabaseSQLTransactionSchedulesMovesListsAndCancels(t *testing.T) {
	w := newWorld(t)
	conn := check.Must(sql.Open("pgx", w.pool.Config().ConnString()))
	defer conn.Close()
	tx := check.Must(conn.BeginTx(w.ctx, nil))
	db := jobs.SQL(tx)

	first := check.Must(remind.Schedule(w.ctx, db, note{"hi"}, jobs.Key("a"), inAnHour))
	w.addIn(db, remind, "b", jobs.Group("g"), inAnHour)
	moved := check.Must(jobs.Shift(w.ctx, db, "a", time.Minute))
	check.Equal(w, "shift", moved.RunAt.Sub(first.RunAt), time.Minute)
	cancelled, _, err := jobs.CancelGroup(w.ctx, db, "g")
	check.OK(w, err)
	check.Equal(w, "cancelled", cancelled, 1)
	pending, _, err := jobs.List(w.ctx, db, jobs.Filter{State: jobs.Pending}, jobs.Page{})
	check.OK(w, err)
	check.Equal(w, "pending", len(pending), 1)

	_, err = jobs.Get(w.ctx, w.pool, "a")
	w.refused(err, "task_not_found")
	check.OK(w, tx.Commit())
	check.Equal(w, "payload", string(w.get("a").RawPayload), `{"text":"hi"}`)
}

func TestDelayCountsFromTheCallNotTheTransactionsStart(t *testing.T) {
	w := newWorld(t)
	tx := w.begin()
	before := check.Must(jobs.Now(w.ctx, w.pool))
	task := check.Must(remind.Schedule(w.ctx, tx, note{}, jobs.After(30*24*time.Hour)))
	if task.RunAt.Before(before.Add(30 * 24 * time.Hour)) {
		t.Fatalf("due at %s, which is less than 30 days after %s", task.RunAt, before)
	}
}

func TestConcurrentCreatesWithOneKeyMakeOneTask(t *testing.T) {
	w := newWorld(t)
	var created atomic.Int32
	check.AtOnce(w, 50, func() error {
		task, err := remind.Schedule(w.ctx, w.pool, note{}, jobs.Key("k"), inAnHour)
		if task.Created {
			created.Add(1)
		}
		return err
	})
	check.Equal(w, "created", created.Load(), 1)
	check.Equal(w, "stored", w.count(`SELECT count(*) FROM duetime.river_job`), 1)
}

func TestConcurrentReplacesLeaveOnePendingTask(t *testing.T) {
	w := newWorld(t)
	var group sync.WaitGroup
	for range 30 {
		group.Go(func() {
			if task, err := remind.Schedule(w.ctx, w.pool, note{}, jobs.Key("k"), inAnHour, jobs.Replace); err != nil || !task.Created {
				t.Errorf("created %v, error %v", task.Created, err)
			}
		})
	}
	group.Wait()
	check.Equal(w, "unfinished", w.count(`SELECT count(*) FROM duetime.river_job WHERE finalized_at IS NULL`), 1)
	check.Equal(w, "the key's task", w.get("k").State, jobs.Pending)
}

func TestRefusalsLeaveTheCallersTransactionUsable(t *testing.T) {
	w := newWorld(t)
	w.add("held", inAnHour)
	tx := w.begin()
	_, err := remind.Schedule(w.ctx, tx, note{}, jobs.Key("held"), jobs.Refuse)
	w.refused(err, "key_held")
	_, err = jobs.Cancel(w.ctx, tx, "unknown")
	w.refused(err, "task_not_found")
	check.OK(w, tx.Commit(w.ctx))
}

func TestKeyIsFreeAfterFailureAndTenMinutesAfterSuccess(t *testing.T) {
	w := newWorld(t)
	w.work(func(_ context.Context, task noteTask) error {
		if task.Key == "fails" {
			return errBroken
		}
		return nil
	})
	w.add("fails", oneTry)
	w.add("works")
	w.await("fails", jobs.Failed)
	done := w.await("works", jobs.Succeeded)

	check.Equal(w, "created by Once after a failure", w.add("fails", inAnHour, jobs.Once).Created, false)
	check.Equal(w, "created after a failure", w.add("fails", inAnHour).Created, true)
	check.Equal(w, "kept just after success", w.add("works", inAnHour).ID, done.ID)

	w.exec(`UPDATE duetime.river_job SET finalized_at = finalized_at - interval '10 minutes' WHERE id = $1`, done.ID)
	check.Equal(w, "created by Once ten minutes on", w.add("works", inAnHour, jobs.Once).Created, false)
	check.Equal(w, "created ten minutes on", w.add("works", inAnHour).Created, true)
	check.Equal(w, "the key's task", w.get("works").State, jobs.Pending)
}

func TestExecutorReplacesItsOwnTask(t *testing.T) {
	w := newWorld(t)
	w.work(func(ctx context.Context, task noteTask) error {
		if task.Payload.Text == "second" {
			return nil
		}
		_, err := remind.Schedule(ctx, w.pool, note{"second"}, jobs.Key(task.Key), jobs.Replace)
		return err
	})
	w.add("k")
	w.awaitTasks(2, `state = 'completed'`)
}

func TestReplacedRunningTaskGetsNoRetry(t *testing.T) {
	w := newWorld(t)
	release := make(chan struct{})
	w.work(func(context.Context, noteTask) error {
		<-release
		return errBroken
	})
	first := w.add("k")
	w.await("k", jobs.Running)
	w.add("k", inAnHour, jobs.Replace)
	close(release)
	w.awaitTasks(1, `id = $1 AND state = 'discarded'`, first.ID)
}

func TestUnknownExecutorIsRefusedButAStoppedOneIsAwaited(t *testing.T) {
	w := newWorld(t)
	w.work(succeed)()

	_, err := jobs.Add(w.ctx, w.pool, jobs.Spec{Executor: "remnid"})
	w.refused(err, "unknown_executor")
	check.Contains(t, "the refusal", err.Error(), "remind, webhook")

	check.Must(jobs.Add(w.ctx, w.pool, jobs.Spec{Executor: "remind", Key: "k"}))
	w.work(succeed)
	w.await("k", jobs.Succeeded)
}

func TestPayloadArrivesByteForByte(t *testing.T) {
	w := newWorld(t)
	const payload = `{"b":9007199254740993, "a":1.10, "text":"\u0000<订单>\ud83d"}`
	got := make(chan string, 1)
	w.work(func(_ context.Context, task noteTask) error {
		got <- string(task.RawPayload)
		return nil
	})
	check.Must(jobs.Add(w.ctx, w.pool, jobs.Spec{Executor: "remind", Key: `a/b <订单> 50%`, Content: jobs.Content{RawPayload: []byte(payload)}}))
	w.await(`a/b <订单> 50%`, jobs.Succeeded)
	check.Equal(w, "payload", <-got, payload)
}

func TestBadSpecsAreRefusedNamingTheField(t *testing.T) {
	t.Parallel()
	payload := func(text string) jobs.Spec { return jobs.Spec{Content: jobs.Content{RawPayload: []byte(text)}} }
	for _, c := range []struct {
		field string
		spec  jobs.Spec
	}{
		{"key", jobs.Spec{Key: strings.Repeat("k", 256)}},
		{"key", jobs.Spec{Key: "a\x00b"}},
		{"group", jobs.Spec{Group: "\xff"}},
		{"queue", jobs.Spec{Queue: "Has Space"}},
		{"delay", jobs.Spec{Due: jobs.After(-time.Second)}},
		{"run_at", jobs.Spec{Due: jobs.At(time.Time{})}},
		{"when", jobs.Spec{When: jobs.WhenFailed}},
		{"on_conflict", jobs.Spec{OnConflict: "merge"}},
		{"retry.max_delay", jobs.Spec{Retry: jobs.Retry{Delay: time.Hour, MaxDelay: time.Second}}},
		{"payload", payload("{")},
		{"payload", payload(strings.Repeat("[", 65) + strings.Repeat("]", 65))},
		{"payload", payload(`"` + strings.Repeat("x", jobs.MaxPayload) + `"`)},
	} {
		c.spec.Executor = "remind"
		if refusal, ok := errors.AsType[*jobs.Error](c.spec.Validate()); !ok || refusal.Field != c.field {
			t.Errorf("got %v, want a refusal of %s", refusal, c.field)
		}
	}

	deepest := payload(strings.Repeat("[", 64) + `"[\"[["` + strings.Repeat("]", 64))
	deepest.Executor = "remind"
	check.OK(t, deepest.Validate()) // 64 levels, with brackets in a string
}
