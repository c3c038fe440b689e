package schedule_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
	"github.com/duetime/duetime/jobs/schedule"
)

var (
	sweep = jobs.Define[string]("sweep")
	// stuck is run by no node, so its runs stay unfinished.
	stuck = jobs.Define[string]("stuck")
)

// world is one test's database, and a runner that plans and does sweep.
type world struct {
	*testing.T
	ctx    context.Context
	pool   *pgxpool.Pool
	runner *jobs.Runner
	work   func(context.Context, jobs.Task[string]) error
	start  time.Time // an hour ahead, so that the machine's speed decides nothing
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{T: t, ctx: t.Context(), pool: jobstest.Database(t)}
	w.mend()
	w.runner, w.start = w.newRunner(), check.Must(jobs.Now(w.ctx, w.pool)).Add(time.Hour).Truncate(time.Second)
	return w
}

func (w *world) newRunner() *jobs.Runner {
	logger := slog.New(slog.NewTextHandler(w.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	runner := jobs.NewRunner(w.pool, jobs.Config{Lease: 20 * time.Second, Grace: time.Second, Logger: logger})
	schedule.Plan(runner)
	sweep.Handle(runner, func(ctx context.Context, t jobs.Task[string]) error { return w.work(ctx, t) })
	return runner
}

func (w *world) startNodes(n int) {
	for range n {
		w.Cleanup(check.Must(w.newRunner().Start(w.ctx)))
	}
}

// put declares a schedule, by default one named s that sweeps.
func (w *world) put(spec schedule.Spec) schedule.Info {
	w.Helper()
	info, _, err := schedule.Put(w.ctx, w.pool, completed(spec))
	check.OK(w, err)
	return info
}

// wantRefused requires that a schedule, completed as by put, is refused for a field.
func (w *world) wantRefused(spec schedule.Spec, field string, phrases ...string) {
	w.Helper()
	_, _, err := schedule.Put(w.ctx, w.pool, completed(spec))
	check.ErrorContains(w, err, phrases...)
	check.Equal(w, "the field of "+err.Error(), fieldOf(err), field)
}

func completed(spec schedule.Spec) schedule.Spec {
	if spec.Name = cmp.Or(spec.Name, "s"); spec.Task.Executor == "" {
		spec.Task = check.Must(sweep.Spec(""))
	}
	return spec
}

// as returns the world as a caller with a key prefix sees it.
func (w world) as(prefix string) *world {
	w.ctx = jobs.WithCaller(w.ctx, jobs.Caller{KeyPrefix: prefix})
	return &w
}

func (w *world) get(name string) schedule.Info { return check.Must(schedule.Get(w.ctx, w.pool, name)) }

func (w *world) until(offset time.Duration) time.Duration {
	return w.start.Add(offset).Sub(check.Must(jobs.Now(w.ctx, w.pool)))
}

// advanceTo runs all that falls due until that long after the start.
func (w *world) advanceTo(offset time.Duration) {
	w.Helper()
	jobstest.Advance(w, w.pool, w.runner, w.until(offset))
}

// outageUntil lets time pass with no node, and then runs what is due.
func (w *world) outageUntil(offset time.Duration) {
	w.Helper()
	jobstest.Jump(w, w.pool, w.until(offset))
	check.OK(w, w.runner.RunDue(w.ctx))
}

// runs returns a schedule's tasks in the order of their keys.
func (w *world) runs(name string) []jobs.Info {
	w.Helper()
	tasks, _, err := jobs.List(w.ctx, w.pool, schedule.Runs(name), jobs.Page{Limit: jobs.MaxPage})
	check.OK(w, err)
	slices.SortFunc(tasks, func(a, b jobs.Info) int { return slices.Compare([]byte(a.Key), []byte(b.Key)) })
	return tasks
}

// wantFired checks the instants that a schedule's keys name, counted from the start.
func (w *world) wantFired(name string, want ...time.Duration) []jobs.Info {
	w.Helper()
	var got []time.Duration
	tasks := w.runs(name)
	for _, task := range tasks {
		got = append(got, check.Must(time.Parse(time.RFC3339, task.Key[len(name)+1:])).Sub(w.start))
	}
	check.Equal(w, "when "+name+" fired", got, want)
	return tasks
}

func (w *world) exec(sql string, args ...any) { check.Must(w.pool.Exec(w.ctx, sql, args...)) }

func fieldOf(err error) string {
	if refusal, ok := errors.AsType[*jobs.Error](err); ok {
		return refusal.Field
	}
	return "no refusal"
}
