package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
)

func TestMain(m *testing.M) { check.RunParallel(m, 8) }

type note struct {
	Text string `json:"text"`
}

type noteTask = jobs.Task[note]

var (
	remind  = jobs.Define[note]("remind")
	archive = jobs.Define[note]("archive")

	errBroken = errors.New("broken")
	inAnHour  = jobs.After(time.Hour)
	oneTry    = jobs.Retry{MaxAttempts: 1}
)

// world is one test's database.
type world struct {
	*testing.T
	ctx  context.Context
	pool *pgxpool.Pool
}

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return &world{T: t, ctx: t.Context(), pool: jobstest.Database(t)}
}

// start runs a node until the test ends, or until the returned function is called.
func (w *world) start(config jobs.Config, setUp func(*jobs.Runner)) (stop func()) {
	w.Helper()
	return w.startOn(w.pool, config, setUp)
}

func (w *world) startOn(pool *pgxpool.Pool, config jobs.Config, setUp func(*jobs.Runner)) (stop func()) {
	w.Helper()
	config.Logger = slog.New(slog.NewTextHandler(w.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	if config.Grace == 0 {
		config.Grace = 100 * time.Millisecond
	}
	if config.Lease == 0 {
		config.Lease = 20 * time.Second // A stalled machine must not look like a dead node.
	}
	runner := jobs.NewRunner(pool, config)
	setUp(runner)
	stop = sync.OnceFunc(check.Must(runner.Start(w.ctx)))
	w.Cleanup(stop)
	return stop
}

// work runs a node on which remind is done by f.
func (w *world) work(f func(context.Context, noteTask) error) (stop func()) {
	w.Helper()
	return w.start(jobs.Config{}, func(r *jobs.Runner) { remind.Handle(r, f) })
}

func succeed(context.Context, noteTask) error { return nil }

func failOnce(_ context.Context, task noteTask) error {
	if task.Attempts == 1 {
		return errBroken
	}
	return nil
}

// hang is an executor that runs until it is told to stop.
func hang(ctx context.Context, _ noteTask) error {
	<-ctx.Done()
	return ctx.Err()
}

func (w *world) refused(err error, code string) {
	w.Helper()
	if refusal, ok := errors.AsType[*jobs.Error](err); !ok || refusal.Code != code {
		w.Fatalf("got %v, want a refusal with the code %s", err, code)
	}
}

func (w *world) add(key string, options ...jobs.Option) jobs.Scheduled {
	w.Helper()
	return w.addIn(w.pool, remind, key, options...)
}

func (w *world) addIn(db jobs.DB, executor jobs.Executor[note], key string, options ...jobs.Option) jobs.Scheduled {
	return check.Must(executor.Schedule(w.ctx, db, note{key}, append(options, jobs.Key(key))...))
}

func (w *world) addMany(keys []string, options ...jobs.Option) []jobs.Scheduled {
	w.Helper()
	specs := make([]jobs.Spec, len(keys))
	for i, key := range keys {
		specs[i] = check.Must(remind.Spec(note{key}, options...)).With(jobs.Key(key))
	}
	return w.addSpecs(specs...)
}

func (w *world) addSpecs(specs ...jobs.Spec) []jobs.Scheduled {
	return check.Must(jobs.AddMany(w.ctx, w.pool, specs))
}

func (w *world) move(db jobs.DB, key string, due jobs.Due) jobs.Info {
	return check.Must(jobs.Move(w.ctx, db, key, due))
}

func (w *world) runNow(key string) {
	check.Must(jobs.RunNow(w.ctx, w.pool, key))
}

// list reads a list to its end.
func (w *world) list(filter jobs.Filter, page jobs.Page) (all []jobs.Info) {
	w.Helper()
	for {
		tasks, next, err := jobs.List(w.ctx, w.pool, filter, page)
		check.OK(w, err)
		if all, page.Cursor = append(all, tasks...), next; next == "" {
			return all
		}
	}
}

func (w *world) get(key string) jobs.Info {
	return check.Must(jobs.Get(w.ctx, w.pool, key))
}

func (w *world) cancel(db jobs.DB, key string) jobs.Info {
	return check.Must(jobs.Cancel(w.ctx, db, key))
}

func (w *world) history(key string) []jobs.Attempt {
	return check.Must(jobs.Attempts(w.ctx, w.pool, key))
}

func (w *world) outcomes(key string) (outcomes []jobs.Outcome) {
	w.Helper()
	for _, a := range w.history(key) {
		outcomes = append(outcomes, a.Outcome)
	}
	return outcomes
}

// await waits for a task to be in a state, and fails at once if it ends in another.
func (w *world) await(key string, state jobs.State) (task jobs.Info) {
	w.Helper()
	check.Eventually(w, key+" is "+string(state), func() bool {
		task = w.get(key)
		return task.State == state || task.State.Finished()
	})
	check.Equal(w, key+"'s state, after "+task.LastError, task.State, state)
	return task
}

func (w *world) exec(sql string, args ...any) {
	check.Must(w.pool.Exec(w.ctx, sql, args...))
}

func (w *world) count(sql string, args ...any) (n int) {
	w.Helper()
	check.OK(w, w.pool.QueryRow(w.ctx, sql, args...).Scan(&n))
	return n
}

// awaitTasks waits until just so many tasks meet a condition in SQL.
func (w *world) awaitTasks(n int, condition string, args ...any) {
	w.Helper()
	check.Eventually(w, fmt.Sprint(n, " tasks have ", condition), func() bool {
		return w.count(`SELECT count(*) FROM duetime.river_job WHERE `+condition, args...) == n
	})
}

// begin opens a transaction, and runs some statements in it.
func (w *world) begin(statements ...string) pgx.Tx {
	w.Helper()
	tx := check.Must(w.pool.Begin(w.ctx))
	w.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	for _, statement := range statements {
		check.Must(tx.Exec(w.ctx, statement))
	}
	return tx
}
