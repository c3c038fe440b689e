package node_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/internal/node"
	"github.com/duetime/duetime/jobs/internal/store"
	"github.com/duetime/duetime/jobs/jobstest"
)

// world is one test's database, and the log of its node.
type world struct {
	*testing.T
	pool *pgxpool.Pool

	mu  sync.Mutex
	log strings.Builder
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return &world{T: t, pool: jobstest.Database(t)}
}

func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

func (w *world) logged(text string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Contains(w.log.String(), text)
}

// start runs a node whose one executor, "act", is run. change may alter its settings.
func (w *world) start(run func(context.Context, *store.Task) error, change func(*node.Config)) *node.Node {
	w.Helper()
	config := node.Config{
		ID: "tested", Pool: w.pool, ListenPool: w.pool, Logger: slog.New(slog.NewTextHandler(w, nil)), Queues: []string{"act"},
		Duties: []node.Duty{node.Dependants()}, LaneLimit: 100, Share: 1, Bytes: 1 << 20, Lease: 20 * time.Second, Grace: time.Millisecond, Poll: time.Second,
		Observe: func(*store.Task, store.Outcome, time.Duration) {},
		Executors: []node.Executor{{Name: "act", Concurrency: 100, Timeout: time.Hour,
			Run: func(ctx context.Context, _ pgx.Tx, tasks []*store.Task) error { return run(ctx, tasks[0]) }}},
	}
	if change != nil {
		change(&config)
	}
	n := check.Must(node.Start(w.Context(), config))
	n.StartDuties()
	w.Cleanup(n.Stop)
	return n
}

func succeed(context.Context, *store.Task) error { return nil }

func (w *world) exec(sql string) {
	check.Must(w.pool.Exec(w.Context(), sql))
}

func (w *world) add(key string, options ...jobs.Option) {
	check.Must(jobs.Add(w.Context(), w.pool, jobs.Spec{Executor: "act", Key: key, Unregistered: true}.With(options...)))
}

func (w *world) await(key string, state jobs.State) (task jobs.Info) {
	w.Helper()
	check.Eventually(w, key+" is "+string(state), func() bool {
		task = check.Must(jobs.Get(w.Context(), w.pool, key))
		return task.State == state
	})
	return task
}
