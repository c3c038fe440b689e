package jobs_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/attempt"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/internal/store"
)

// claimer claims from the queue of remind as a node does, keeping its bookmark.
type claimer struct {
	*world
	lease    store.Lease
	bookmark store.Bookmark
}

func (w *world) claimer() *claimer {
	c := &claimer{world: w, lease: store.Lease{ID: "n", Executors: []string{}, Queues: []store.NodeQueue{}, Period: store.ToMicros(time.Hour)}}
	check.OK(w, store.Register(w.ctx, w.pool, []string{"remind"}, []string{"remind"}))
	check.Must(c.lease.Renew(w.ctx, w.pool))
	c.drain(w.pool, 1) // The first claim on a database begins its epoch.
	return c
}

// drain claims until there is no more, and returns the tasks in the order of their claims.
func (c *claimer) drain(db store.DB, limit int) (tasks []*store.Task) {
	c.Helper()
	for more := true; more; {
		claimed := check.Must(store.Claim{Node: "n", Queue: "remind", Executors: []string{"remind"}, Limit: limit, Bookmark: c.bookmark}.Run(c.ctx, db))
		tasks, more, c.bookmark = append(tasks, claimed.Tasks...), claimed.More, claimed.Bookmark
	}
	return tasks
}

func (c *claimer) wantClaimed(db store.DB, keys ...string) {
	c.Helper()
	var got []string
	for _, task := range c.drain(db, 1) {
		got = append(got, task.Key)
	}
	check.Equal(c, "claimed", got, keys)
}

// addDue stores tasks that are all due at one instant, an hour ago.
func (w *world) addDue(prefix string, count int) {
	w.exec(`INSERT INTO duetime.river_job (kind, queue, key, args, max_attempts, state, scheduled_at)
	        SELECT 'remind', 'remind', $1 || n, '{}', 1, 'scheduled', now() - interval '1 hour' FROM generate_series(1, $2) AS n`, prefix, count)
}

func hoursAgo(n time.Duration) jobs.Due { return jobs.At(time.Now().Add(-n * time.Hour)) }

func TestClaimFindsWhatAppearsBehindDeadRowsWithoutReadingThem(t *testing.T) {
	w := newWorld(t)
	c := w.claimer()
	w.keepTheDead()
	w.add("handed back", hoursAgo(5))
	w.add("unlocked", hoursAgo(4))
	w.add("moved", inAnHour)
	locker, adder := w.begin(), w.begin()
	w.cancel(locker, "unlocked")
	w.addIn(adder, remind, "committed late", hoursAgo(3))
	w.addDue("dead", deadRows)
	started := c.drain(w.pool, 1000)
	check.Equal(w, "tasks claimed", len(started), deadRows+1)

	check.OK(w, locker.Rollback(w.ctx))
	check.OK(w, adder.Commit(w.ctx))
	w.add("overdue", hoursAgo(2))
	w.add("overdue, and less urgent", hoursAgo(9), jobs.Priority(2))
	w.move(w.pool, "moved", hoursAgo(6))
	first := w.get("handed back")
	check.Must(store.Finish(w.ctx, w.pool, []store.Outcome{{Fence: store.NewFence(first.ID, first.StartedAt), Ending: attempt.Interrupted}}))
	w.add("now")
	w.wantRead("claims from a bookmark", 0, 300, func(tx pgx.Tx) {
		c.wantClaimed(tx, "moved", "handed back", "unlocked", "committed late", "overdue", "now", "overdue, and less urgent")
	})
	c.bookmark = store.Bookmark{}
	w.wantRead("a claim without one", deadRows, 2*deadRows, func(tx pgx.Tx) { c.drain(tx, 100) })
}

func TestBurstAtOneInstantIsReadOnce(t *testing.T) {
	w := newWorld(t)
	c := w.claimer()
	w.keepTheDead()
	const count = 5000
	w.addDue("k", count)
	w.wantRead("fifty claims", count, 10*count, func(tx pgx.Tx) { check.Equal(w, "tasks claimed", len(c.drain(tx, count/50)), count) })
}

func TestMoreStragglersThanABookmarkHoldsAreAllFound(t *testing.T) {
	w := newWorld(t)
	c := w.claimer()
	c.drain(w.pool, 1)
	w.addDue("k", 2500)
	locker := w.begin(`SELECT FROM duetime.river_job WHERE id % 2 = 0 FOR UPDATE`)
	check.Equal(w, "tasks claimed beside the locked", len(c.drain(w.pool, 300)), 1250)
	check.OK(w, locker.Rollback(w.ctx))
	check.Equal(w, "tasks claimed after the rollback", len(c.drain(w.pool, 300)), 1250)
}

func TestBookmarkIsDroppedAfterACrashOrARestore(t *testing.T) {
	for name, event := range map[string]string{
		"a crash or a failover empties unlogged tables": `TRUNCATE duetime.epoch`,
		"a restore writes their rows anew":              `WITH old AS (DELETE FROM duetime.epoch RETURNING *) INSERT INTO duetime.epoch SELECT * FROM old`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c := w.claimer()
			w.add("undone")
			c.wantClaimed(w.pool, "undone")
			w.exec(`SET LOCAL session_replication_role = replica; UPDATE duetime.river_job SET state = 'scheduled', written_by = '3'`)
			c.wantClaimed(w.pool)
			w.exec(event)
			c.wantClaimed(w.pool, "undone")
		})
	}
}

func TestClaimsFromABookmarkTakeAllThatIsDueWhateverOtherTransactionsDo(t *testing.T) {
	w := newWorld(t)
	c, random := w.claimer(), rand.New(rand.NewPCG(1, 1))
	open := []pgx.Tx{w.begin(), w.begin(), w.begin()}
	for step := range 600 {
		// Each transaction has keys of its own, so that none waits for another.
		session := random.IntN(len(open))
		tx, key := open[session], fmt.Sprint(session, ":", random.IntN(8))
		due := jobs.At(time.Now().Add(time.Duration(random.IntN(5)-3)*time.Hour - time.Minute))
		switch random.IntN(8) {
		case 0, 1, 2:
			w.addIn(tx, remind, key, due, jobs.Priority(1+random.IntN(4)), jobs.Replace)
		case 3:
			_, _ = jobs.Move(w.ctx, tx, key, due) // It may be running, or unknown.
		case 4:
			check.OK(w, tx.Commit(w.ctx))
			open[session] = w.begin()
		case 5:
			check.OK(w, tx.Rollback(w.ctx))
			open[session] = w.begin()
		default:
			c.drain(w.pool, 1+random.IntN(3))
			check.Equal(w, fmt.Sprint("tasks left at step ", step), w.count(`SELECT count(*) FROM (
				SELECT FROM duetime.river_job WHERE state = 'scheduled' AND scheduled_at < now() FOR NO KEY UPDATE SKIP LOCKED) AS due`), 0)
		}
	}
}

func TestHeartbeatAndLookAheadReadNeitherDeadRowsNorWaitingAttempts(t *testing.T) {
	w := newWorld(t)
	c := w.claimer()
	w.keepTheDead()
	w.addDue("k", deadRows)
	var outcomes []store.Outcome
	for i, task := range c.drain(w.pool, 1000) {
		ending := []attempt.Outcome{attempt.Succeeded, attempt.Detached}[i%2]
		outcomes = append(outcomes, store.Outcome{Fence: store.NewFence(task.ID, *task.StartedAt), Ending: ending, Wait: store.ToMicros(time.Hour)})
	}
	check.Must(store.Finish(w.ctx, w.pool, outcomes))
	look := check.Must(store.LookAhead(w.ctx, w.pool, []string{"remind"}, store.Look{}))

	w.wantRead("an idle node", 0, 100, func(tx pgx.Tx) {
		check.Must(c.lease.Renew(w.ctx, tx))
		look = check.Must(store.LookAhead(w.ctx, tx, []string{"remind"}, look))
		check.Equal(w, "when to claim", look.ClaimAt[0], nil)
	})
	// A sweep reads the entry of each claim, and none of the waiting attempts' own.
	w.wantRead("a sweep", deadRows, deadRows+100, func(tx pgx.Tx) {
		check.Must(store.Rescue(w.ctx, tx))
	})
}

func TestPollAloneFindsTasksThatAClaimHadToLeave(t *testing.T) {
	w := newWorld(t)
	w.start(jobs.Config{NoListen: true}, func(r *jobs.Runner) {
		remind.Handle(r, succeed)
		archive.Handle(r, succeed)
	})
	for name, hold := range map[string][2]string{
		"paused":  {`paused_at = now()`, `paused_at = NULL`},
		"limited": {`rate = 0.0001, rate_free_at = now() + interval '1 hour'`, `rate = NULL`},
	} {
		// The lock waits for a claim that has read the queue's settings already.
		w.exec(`LOCK duetime.river_queue; UPDATE duetime.river_queue SET ` + hold[0] + ` WHERE name = 'remind'`)
		w.add(name, hoursAgo(1))
		for i := range 2 { // Each takes a poll, so the one that reported the held task is over.
			w.addIn(w.pool, archive, fmt.Sprint(name, i))
			w.await(fmt.Sprint(name, i), jobs.Succeeded)
		}
		check.Equal(w, "attempts while "+name, w.get(name).Attempts, 0)
		w.exec(`UPDATE duetime.river_queue SET ` + hold[1])
		w.await(name, jobs.Succeeded)
	}
}
