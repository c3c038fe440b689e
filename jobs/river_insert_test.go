package jobs_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

// riverNote is a note as a job of River's.
type riverNote note

func (riverNote) Kind() string { return remind.Name() }

type misnamed struct{}

func (misnamed) Kind() string { return "Send.Mail" }

// insert has River's client write a job, and returns the key of the task that holds it.
func (w *world) insert(text string, options river.InsertOpts) (key string, duplicate bool) {
	w.Helper()
	tx := w.begin()
	result := check.Must(w.river().InsertTx(w.ctx, tx, riverNote{text}, &options))
	check.OK(w, tx.Commit(w.ctx))
	var args struct{ Key string }
	check.OK(w, json.Unmarshal(result.Job.EncodedArgs, &args))
	return args.Key, result.UniqueSkippedAsDuplicate
}

func TestJobFromRiversClientIsATaskThatCanBeMovedAndCancelled(t *testing.T) {
	w := newWorld(t)
	ran := make(chan noteTask, 1)
	w.work(func(_ context.Context, task noteTask) error {
		ran <- task
		return nil
	})
	at := time.Now().Add(time.Hour).Truncate(time.Second).UTC()
	unique := river.InsertOpts{ScheduledAt: at, UniqueOpts: river.UniqueOpts{ByArgs: true}, MaxAttempts: 3, Metadata: []byte(`{"retry": "theirs"}`)}
	key, _ := w.insert("A1", unique)
	task := w.get(key)
	check.Equal(w, "due", task.RunAt.String(), at.String())
	check.Equal(w, "queue", task.Queue, remind.Name())
	check.Equal(w, "attempts allowed", task.Retry.MaxAttempts, 3)

	again, duplicate := w.insert("A1", unique)
	check.Equal(w, "a repeat is a duplicate", duplicate && again == key, true)
	check.Equal(w, "scheduling its key creates a task", w.add(key).Created, false)

	moved := w.move(w.pool, key, jobs.After(100*time.Millisecond))
	w.await(key, jobs.Succeeded)
	got := <-ran
	check.Equal(w, "what the executor is given", got.Key+" "+got.Payload.Text, key+" A1")
	check.Equal(w, "it started early", got.StartedAt.Before(moved.RunAt), false)

	other, _ := w.insert("A2", unique)
	w.cancel(w.pool, other)
	_, duplicate = w.insert("A2", unique)
	check.Equal(w, "a cancelled job is a duplicate", duplicate, false)
}

func TestJobsFromRiversClientAreRetriedWhateverTheirUniqueness(t *testing.T) {
	w := newWorld(t)
	w.work(func(context.Context, noteTask) error { return errBroken })
	fewest := river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true, ByState: []rivertype.JobState{
		rivertype.JobStateAvailable, rivertype.JobStatePending, rivertype.JobStateRunning, rivertype.JobStateScheduled,
	}}}
	for _, options := range []river.InsertOpts{{}, fewest} {
		key, _ := w.insert("a", options)
		check.Eventually(w, "it has failed once", func() bool { return w.get(key).LastError != "" })
		check.Equal(w, "it has ended", w.get(key).State.Finished(), false)
	}
	_, duplicate := w.insert("a", fewest)
	check.Equal(w, "a job that waits to retry is a duplicate", duplicate, true)

	// This job holds its key even after failing, which a task never does.
	key, _ := w.insert("b", river.InsertOpts{MaxAttempts: 1, UniqueOpts: river.UniqueOpts{ByArgs: true, ByState: rivertype.JobStates()}})
	w.await(key, jobs.Failed)
	check.Equal(w, "scheduling its key creates a task", w.add(key, inAnHour).Created, true)
}

func TestRiversBulkInsertMakesTasksToo(t *testing.T) {
	w := newWorld(t)
	check.Must(w.river().InsertManyFast(w.ctx, []river.InsertManyParams{{Args: riverNote{"a"}}, {Args: riverNote{"b"}}}))
	tasks, _, err := jobs.List(w.ctx, w.pool, jobs.Filter{KeyPrefix: "river:"}, jobs.Page{})
	check.OK(w, err)
	check.Equal(w, "tasks", len(tasks), 2)
	check.Equal(w, "payload", string(w.get(tasks[1].Key).RawPayload), `{"text": "b"}`)
}

func TestJobThatCouldNeverRunIsRefused(t *testing.T) {
	w := newWorld(t)
	for cause, job := range map[string]river.InsertManyParams{
		"cannot name an executor":    {Args: misnamed{}},
		"nothing would ever release": {Args: riverNote{}, InsertOpts: &river.InsertOpts{Pending: true}},
		"more than ten years ahead":  {Args: riverNote{}, InsertOpts: &river.InsertOpts{ScheduledAt: time.Now().AddDate(11, 0, 0)}},
		"over the limit of 256 KiB":  {Args: riverNote{strings.Repeat("x", jobs.MaxPayload)}},
	} {
		_, err := w.river().Insert(w.ctx, job.Args, job.InsertOpts)
		check.ErrorContains(w, err, cause)
	}
}
