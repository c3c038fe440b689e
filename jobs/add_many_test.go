package jobs_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

func TestBatchActsAsIfSentOneByOne(t *testing.T) {
	w := newWorld(t)
	held := w.add("held", inAnHour)
	tasks := w.addMany([]string{"held", "new", "new", "another"}, inAnHour)

	var got []string
	for _, task := range tasks {
		got = append(got, fmt.Sprint(task.Key, " ", task.Created))
	}
	check.Equal(t, "keys, and whether each was created", got, []string{"held false", "new true", "new false", "another true"})
	check.Equal(w, "the holder", tasks[0].ID, held.ID)
	check.Equal(w, "the repeat", tasks[2].ID, tasks[1].ID)

	replaced := w.addMany([]string{"x", "x", "x"}, inAnHour, jobs.Replace)
	check.Equal(w, "the last of a key", w.get("x").ID, replaced[2].ID)
}

func TestBatchReturnsEachTaskAsItIsStored(t *testing.T) {
	w := newWorld(t)
	w.work(succeed)
	w.add("done")
	w.await("done", jobs.Succeeded)

	plain := jobs.Spec{Executor: "other", Due: inAnHour, Unregistered: true}
	full := plain.With(jobs.Group("g"), jobs.InQueue("q"), jobs.Priority(3), jobs.Timeout(time.Minute), jobs.ExpiresAfter(time.Hour),
		jobs.Retry{MaxAttempts: 3, Backoff: jobs.Fixed, Delay: time.Second})
	full.Content = jobs.Content{RawPayload: []byte(`{"b": "\u0000<é>", "a": 1.10}`), Envelope: []byte(`{}`), Lane: "host"}
	for _, batch := range [][]jobs.Spec{
		{plain.With(jobs.Key("plain")), full.With(jobs.Key("full")), plain.With(jobs.Key("done"))},
		{plain.With(jobs.Key("full")), plain.With(jobs.Key("waiting"), jobs.WaitFor(jobs.WhenFailed, "full"))},
	} {
		tasks := check.Must(jobs.AddMany(t.Context(), w.pool, batch))
		for i, spec := range batch {
			check.Equal(t, spec.Key, tasks[i].Info, w.get(spec.Key))
		}
	}
}

func TestRefusedBatchAddsNothingAndNamesTheTask(t *testing.T) {
	w := newWorld(t)
	w.add("held", inAnHour)
	good := jobs.Spec{Executor: "webhook", Key: "good"}
	for field, bad := range map[string]jobs.Spec{
		"tasks[1].key":      {Executor: "webhook", Key: "held", OnConflict: jobs.Refuse},
		"tasks[1].executor": {Executor: "nobody"},
		"tasks[1].queue":    {Executor: "webhook", Queue: "nowhere"},
		"tasks[1].run_at":   {Executor: "webhook", Due: jobs.At(time.Now().AddDate(11, 0, 0))},
		"tasks[1].priority": {Executor: "webhook", Priority: 5},
		"tasks[1].after":    {Executor: "webhook", After: []string{"unknown"}},
	} {
		_, err := jobs.AddMany(w.ctx, w.pool, []jobs.Spec{good, bad})
		if refusal, ok := errors.AsType[*jobs.Error](err); !ok || refusal.Field != field {
			t.Errorf("got %v, want a refusal of %s", err, field)
		}
	}
	check.Equal(w, "stored", w.count(`SELECT count(*) FROM duetime.river_job`), 1)
}

func TestOverlappingBatchesInOppositeOrdersBothSucceed(t *testing.T) {
	w := newWorld(t)
	specs := make([]jobs.Spec, 300)
	for i, key := range numbered("k", len(specs)) {
		specs[i] = jobs.Spec{Executor: "webhook", Key: key, Due: inAnHour}
	}
	reversed := slices.Clone(specs)
	slices.Reverse(reversed)

	var group sync.WaitGroup
	for _, batch := range [][]jobs.Spec{specs, reversed} {
		tx := w.begin() // A deadlock in a caller's transaction is not retried.
		group.Go(func() {
			_, err := jobs.AddMany(w.ctx, tx, batch)
			if err = errors.Join(err, tx.Commit(w.ctx)); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	check.Equal(w, "stored", w.count(`SELECT count(*) FROM duetime.river_job`), len(specs))
}
