package node_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/internal/node"
	"github.com/duetime/duetime/jobs/internal/store"
)

// withoutPolls leaves a node nothing but notifications to learn from, once it has started.
func withoutPolls(config *node.Config) { config.Poll, config.Lease = time.Hour, 6*time.Hour }

// Each test goes three rounds, since the looks that a node takes as it starts may find the first.
const rounds = 3

func TestNotificationAloneWakesANodeForATaskThatIsAddedOrMoved(t *testing.T) {
	w := newWorld(t)
	w.start(succeed, withoutPolls)
	for i := range rounds {
		added, moved := fmt.Sprint("added", i), fmt.Sprint("moved", i)
		w.add(added)
		w.await(added, jobs.Succeeded)
		w.add(moved, jobs.After(24*time.Hour))
		check.Must(jobs.Move(t.Context(), w.pool, moved, jobs.After(0)))
		w.await(moved, jobs.Succeeded)
	}
}

func TestNotificationAloneWakesANodeForAJobOfRivers(t *testing.T) {
	w := newWorld(t)
	w.start(succeed, withoutPolls)
	for i := range rounds {
		// As River's client writes one, in a transaction that has long been open.
		w.exec(fmt.Sprintf(`INSERT INTO duetime.river_job (id, kind, args, max_attempts, created_at) VALUES (%d, 'act', '{}', 1, now() - interval '1 minute')`, i+1))
		w.await(fmt.Sprint("river:", i+1), jobs.Succeeded)
	}
}

func TestNodeThatIsRefusedItsListeningConnectionSaysSoAndPolls(t *testing.T) {
	w := newWorld(t)
	missing := w.pool.Config()
	missing.ConnConfig.Database = "missing"
	refused := check.Must(pgxpool.NewWithConfig(t.Context(), missing))
	defer refused.Close()
	w.start(succeed, func(config *node.Config) { config.ListenPool = refused })
	check.Eventually(w, "the node says so", func() bool { return w.logged("cannot listen") })
	w.add("k")
	w.await("k", jobs.Succeeded)
}

func TestNotificationAloneStopsATaskAndReleasesItsDependant(t *testing.T) {
	w := newWorld(t)
	w.start(func(ctx context.Context, task *store.Task) error {
		if task.Group == "hanging" {
			<-ctx.Done()
		}
		return ctx.Err()
	}, withoutPolls)
	for i := range rounds {
		parent, child := fmt.Sprint("parent", i), fmt.Sprint("child", i)
		w.add(parent, jobs.Group("hanging"))
		w.add(child, jobs.WaitFor(jobs.WhenFinished, parent))
		w.await(parent, jobs.Running)
		// A cancel that overtakes the claim's reply is left to the heartbeat, so it is repeated.
		check.Eventually(w, parent+" has stopped", func() bool {
			task := check.Must(jobs.Cancel(t.Context(), w.pool, parent))
			return task.State == jobs.Cancelled
		})
		w.await(child, jobs.Succeeded)
	}
}
