package jobs_test

import (
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/internal/store"
)

// claimer claims by hand, with one bookmark, and returns the keys that it is given.
func (o *office) claimer() func() string {
	o.runTo("Mon 12:01") // which makes the queue
	check.Must(store.Lease{ID: "hand", Queues: []store.NodeQueue{}, Executors: []string{}, Period: store.ToMicros(time.Hour)}.Renew(o.ctx, o.pool))
	var bookmark store.Bookmark
	return func() (keys string) {
		claimed, err := store.Claim{
			Node: "hand", Queue: "remind", Executors: []string{"remind"}, Limit: 2, Bookmark: bookmark,
		}.Run(o.ctx, o.pool)
		check.OK(o, err)
		bookmark = claimed.Bookmark
		for _, task := range claimed.Tasks {
			keys += task.Key
		}
		return keys
	}
}

func (o *office) deferBacklogs() {
	for more := true; more; {
		more = check.Must(store.DeferBacklogs(o.ctx, o.pool, time.Time{}, 20))
	}
}

func TestOneClaimReachesTheTaskBehindAClosedBacklog(t *testing.T) {
	o := newOffice(t)
	claim := o.claimer()
	o.addMany(numbered("closed", 50), inOffice)
	o.add("plain")
	o.jumpTo("Mon 18:00")
	check.Equal(o.world, "what the first claim starts", claim(), "plain")
	o.deferBacklogs()
	check.Equal(o.world, "tasks at the opening",
		o.count(`SELECT count(*) FROM duetime.river_job WHERE scheduled_at = $1 AND attempt = 0`, o.at("Tue 09:00")), 50)
	check.Equal(o.world, "notes that are left", o.count(`SELECT count(*) FROM duetime.calendar_backlog`), 0)
}

func TestTasksThatWerePassedOverAreFoundThoughLockedOrOpenAgain(t *testing.T) {
	o := newOffice(t)
	claim := o.claimer()
	o.addMany([]string{"a", "b", "c"}, inOffice)
	o.jumpTo("Mon 18:00")
	check.Equal(o.world, "what starts while closed", claim(), "")

	caller := o.begin()
	check.Must(jobs.Shift(o.ctx, caller, "c", time.Hour))
	o.open("00:00-24:00")
	o.deferBacklogs()
	check.Equal(o.world, "what starts once it is open", claim(), "ab")
	check.OK(o, caller.Rollback(o.ctx))
	o.deferBacklogs()
	check.Equal(o.world, "what starts once the lock is gone", claim(), "c")
}

func TestABacklogThatIsParkedAtALimitIsDeferredWhole(t *testing.T) {
	o := newOffice(t)
	claim := o.claimer()
	o.addMany([]string{"a", "b", "c", "d"}, inOffice, jobs.Limit{Key: "k", Concurrency: 1})
	o.jumpTo("Mon 18:00")
	check.Equal(o.world, "what starts while closed", claim(), "")
	o.deferBacklogs()
	o.wantDue("d", "Tue 09:00")
}
