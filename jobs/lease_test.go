package jobs_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/attempt"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/internal/store"
)

func (w *world) onlyNode() jobs.Node {
	w.Helper()
	nodes := check.Must(jobs.Nodes(w.ctx, w.pool))
	check.Equal(w, "nodes", len(nodes), 1)
	return nodes[0]
}

func TestLongTaskOnALivingNodeIsNeverTakenAway(t *testing.T) {
	w := newWorld(t)
	config := jobs.Config{Lease: 6 * time.Second}
	for range 2 {
		w.start(config, func(r *jobs.Runner) { remind.Handle(r, hang) })
	}
	w.add("k")
	w.await("k", jobs.Running)
	check.Eventually(w, "both nodes have outlived a lease since", func() bool {
		return w.count(`SELECT count(*) FROM duetime.node, duetime.river_job WHERE heartbeat_at > attempted_at + interval '7 s'`) == 2
	})
	w.wantHistory("k", jobs.OutcomeRunning)
}

func TestClaimWhoseReplyWasLostIsHandedBack(t *testing.T) {
	w := newWorld(t)
	w.start(jobs.Config{Lease: 6 * time.Second}, func(r *jobs.Runner) { remind.Handle(r, succeed) })

	// A claim in the node's name, of which the node never hears.
	tx := w.begin()
	w.addIn(tx, remind, "k", oneTry)
	claim := store.Claim{Node: w.onlyNode().ID, Queue: "remind", Executors: []string{"remind"}, Limit: 1}
	check.Must(claim.Run(w.ctx, tx))
	check.OK(w, tx.Commit(w.ctx))

	w.await("k", jobs.Succeeded)
	w.wantHistory("k", jobs.OutcomeInterrupted, jobs.OutcomeSucceeded)
}

func TestTransactionOfAnAttemptThatLostItsTaskRollsBack(t *testing.T) {
	w := newWorld(t)
	w.effects()
	proceed := []chan struct{}{make(chan struct{}), make(chan struct{})}
	w.start(jobs.Config{}, func(r *jobs.Runner) {
		remind.HandleTx(r, func(ctx context.Context, tx pgx.Tx, task noteTask) error {
			<-proceed[task.Attempts-1]
			_, err := tx.Exec(ctx, `INSERT INTO effect VALUES ($1::int)`, task.Attempts)
			return err
		})
	})
	w.add("k")
	first := w.await("k", jobs.Running)
	check.Must(store.Finish(w.ctx, w.pool, []store.Outcome{{Fence: store.NewFence(first.ID, first.StartedAt), Ending: attempt.Lost}}))
	transactions := func(n int) func() bool {
		return func() bool {
			return w.count(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'BEGIN; SET%' AND state <> 'idle'`) == n
		}
	}
	check.Eventually(w, "both attempts are under way", transactions(2))

	close(proceed[0])
	check.Eventually(w, "the first has gone on", transactions(1))
	close(proceed[1])
	w.await("k", jobs.Succeeded)
	w.wantHistory("k", jobs.OutcomeLost, jobs.OutcomeSucceeded)
	check.Equal(w, "the attempts whose writes committed", w.count(`SELECT sum(key::int) FROM effect`), 2)
}

func TestNodeThatLosesItsLeaseCancelsItsOwnWork(t *testing.T) {
	w := newWorld(t)
	cause := make(chan error, 1)
	w.start(jobs.Config{Lease: 6 * time.Second}, func(r *jobs.Runner) {
		remind.Handle(r, func(ctx context.Context, task noteTask) error {
			if task.Attempts > 1 {
				return nil
			}
			err := hang(ctx, task)
			cause <- context.Cause(ctx)
			return err
		})
	})
	w.add("k", oneTry)
	w.await("k", jobs.Running)
	w.exec(`UPDATE duetime.node SET died_at = now()`)

	w.await("k", jobs.Succeeded)
	check.Equal(w, "cause", (<-cause).Error(), "handed back: its node lost its lease")
}

func TestWrongClockOnANodeMakesNothingEarly(t *testing.T) {
	for name, offset := range map[string]string{"node ahead": "-1 hour", "node behind": "1 hour"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.exec(`CREATE OR REPLACE FUNCTION duetime.clock() RETURNS timestamptz
				LANGUAGE sql VOLATILE RETURN clock_timestamp() + interval '` + offset + `'`)
			w.work(succeed)
			w.add("half-an-hour", jobs.After(30*time.Minute))
			soon := w.add("soon", jobs.After(300*time.Millisecond))

			if done := w.await("soon", jobs.Succeeded); done.StartedAt.Before(soon.RunAt) {
				t.Errorf("started at %s, before %s", done.StartedAt, soon.RunAt)
			}
			check.Equal(w, "attempts half an hour early", w.get("half-an-hour").Attempts, 0)
		})
	}
}

func TestWithoutNotificationsThePollFindsEveryTask(t *testing.T) {
	w := newWorld(t)
	w.start(jobs.Config{NoListen: true, Lease: 6 * time.Second}, func(r *jobs.Runner) {
		remind.Handle(r, func(ctx context.Context, task noteTask) error {
			if task.Key == "stopped" {
				return hang(ctx, task)
			}
			return nil
		})
	})
	w.add("parent")
	w.add("stopped", jobs.WaitFor(jobs.WhenSucceeded, "parent"))
	w.await("stopped", jobs.Running)
	w.cancel(w.pool, "stopped")
	w.await("stopped", jobs.Cancelled)
}

func TestFarTaskCommittedLateStillRuns(t *testing.T) {
	w := newWorld(t)
	w.work(succeed)
	tx := w.begin()
	task, err := remind.Schedule(w.ctx, tx, note{}, jobs.Key("k"), jobs.After(3100*time.Millisecond)) // too far off to be announced
	check.OK(w, err)
	check.Eventually(w, "it is overdue", func() bool { return time.Now().After(task.RunAt) })
	check.OK(w, tx.Commit(w.ctx))
	w.await("k", jobs.Succeeded)
}

func TestTaskThatKeepsBreakingItsConnectionFails(t *testing.T) {
	w := newWorld(t)
	w.start(jobs.Config{Lease: 6 * time.Second}, func(r *jobs.Runner) {
		remind.HandleTx(r, func(ctx context.Context, tx pgx.Tx, _ noteTask) error {
			_, err := tx.Exec(ctx, `SELECT pg_terminate_backend(pg_backend_pid())`)
			return err
		})
	})
	w.add("k")
	w.wantError(w.await("k", jobs.Failed), "5 attempts in a row were lost", "lost the database")
}

func TestOnlyLossesWhoseNodeStaysDeadCountAgainstATask(t *testing.T) {
	w := newWorld(t)
	check.OK(w, store.Register(w.ctx, w.pool, []string{"remind"}, []string{"remind"}))
	w.add("k")
	lose := func(node string, comesBack bool) {
		lease := store.Lease{ID: node, Executors: []string{"remind"}, Queues: []store.NodeQueue{}, Period: store.ToMicros(time.Minute)}
		check.Must(lease.Renew(w.ctx, w.pool))
		claimed := check.Must(store.Claim{Node: node, Queue: "remind", Executors: lease.Executors, Limit: 1, TakePoison: true}.Run(w.ctx, w.pool))
		check.Equal(w, "tasks claimed by "+node, len(claimed.Tasks), 1)
		w.exec(`UPDATE duetime.node SET expires_at = now() - interval '1 s' WHERE id = '` + node + `'`)
		check.Must(store.Rescue(w.ctx, w.pool))
		if comesBack {
			check.Must(lease.Renew(w.ctx, w.pool))
		}
	}
	for _, killed := range []string{"a", "b", "c", "d", "e"} {
		if killed != "e" { // At four, any loss is the fifth.
			lose("frozen", true)
			lose("frozen", true)
		}
		lose(killed, false)
	}
	w.wantError(w.get("k"), "5 attempts in a row were lost", "node e died")
}
