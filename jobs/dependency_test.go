package jobs_test

import (
	"context"
	"strings"
	"testing"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

func failIfBad(_ context.Context, task noteTask) error {
	if strings.HasPrefix(task.Key, "bad") {
		return jobs.Fatal(errBroken)
	}
	return nil
}

func TestDependantRunsOrIsCancelledByHowItsParentEnds(t *testing.T) {
	w := newWorld(t)
	w.addMany([]string{"good", "bad"})
	w.add("dropped", inAnHour)
	ends := map[string]jobs.State{
		"succeeded good": jobs.Succeeded, "succeeded bad": jobs.Cancelled, "succeeded dropped": jobs.Cancelled,
		"failed good": jobs.Cancelled, "failed bad": jobs.Succeeded, "failed dropped": jobs.Cancelled,
		"finished good": jobs.Succeeded, "finished bad": jobs.Succeeded, "finished dropped": jobs.Succeeded,
	}
	round := func(suffix string) {
		for name := range ends {
			when, parent, _ := strings.Cut(name, " ")
			w.add(name+suffix, jobs.WaitFor(jobs.When(when), parent))
		}
	}
	round(" early")
	w.add("grandchild", jobs.WaitFor(jobs.WhenSucceeded, "succeeded bad early"))
	_, err := jobs.RunNow(w.ctx, w.pool, "grandchild")
	w.refused(err, "task_waiting")

	w.work(failIfBad)
	w.cancel(w.pool, "dropped")
	w.await("grandchild", jobs.Cancelled)
	w.await("good", jobs.Succeeded)
	round(" late")

	for name, state := range ends {
		w.await(name+" early", state)
		w.await(name+" late", state)
	}
	w.wantError(w.get("succeeded bad late"), `"bad"`, "ended as failed")
}

func TestFanInRunsOnceAfterParentsThatEndTogether(t *testing.T) {
	w := newWorld(t)
	parents := numbered("p", 100)
	w.addMany(parents)
	w.addMany(numbered("c", 10), jobs.WaitFor(jobs.WhenSucceeded, parents...))
	for range 3 {
		w.work(succeed)
	}

	w.awaitSucceeded(110)
	check.Equal(w, "attempts", w.count(`SELECT count(*) FROM duetime.attempt`), 110)
	check.Equal(w, "children begun before a parent's end", w.count(`
		SELECT count(*) FROM duetime.river_job c, duetime.river_job p
		WHERE c.key LIKE 'c%' AND p.key LIKE 'p%' AND c.attempted_at < p.finalized_at`), 0)
}

func TestDependencyBindsToTheTaskNotItsKey(t *testing.T) {
	w := newWorld(t)
	parent := jobs.Spec{Executor: "remind", Key: "parent", Due: inAnHour, Unregistered: true}
	w.addSpecs(parent, jobs.Spec{Executor: "remind", Key: "child", Unregistered: true}.With(jobs.WaitFor(jobs.WhenSucceeded, "parent")))

	w.work(succeed)
	w.add("parent", jobs.Replace)
	w.await("parent", jobs.Succeeded)
	w.await("child", jobs.Cancelled)
}

func TestLockedChildHoldsUpNeitherItsParentNorItsSibling(t *testing.T) {
	w := newWorld(t)
	w.add("parent")
	w.addMany([]string{"locked", "sibling"}, jobs.WaitFor(jobs.WhenSucceeded, "parent"))
	tx := w.begin()
	w.cancel(tx, "locked")

	w.work(succeed)
	w.await("sibling", jobs.Succeeded)
	check.OK(w, tx.Rollback(w.ctx))
	w.await("locked", jobs.Succeeded)
}
