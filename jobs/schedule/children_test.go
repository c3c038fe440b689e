package schedule_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

func TestAManualScheduleFiresOnlyWhenAskedAndTakesAPayload(t *testing.T) {
	w := newWorld(t)
	w.put(schedule.Spec{Every: hour, StartAt: w.start})
	if info := w.put(schedule.Spec{Manual: true, Description: "结算",
		Task: check.Must(sweep.Spec("usual"))}); info.Ended || !info.NextAt.IsZero() || info.Description != "结算" {
		t.Errorf("it is %+v", info)
	}
	w.advanceTo(half)
	w.wantFirings("s")

	check.Must(schedule.RunEdited(w.ctx, w.pool, "s", func(task jobs.Info) (jobs.Content, error) {
		task.RawPayload = json.RawMessage(`"special"`)
		return task.Content, nil
	}))
	check.Must(schedule.RunNow(w.ctx, w.pool, "s"))
	w.advanceTo(hour + half)
	runs := w.runs("s")
	if len(runs) != 2 || string(runs[0].RawPayload) != `"special"` || string(runs[1].RawPayload) != `"usual"` || runs[1].State != jobs.Succeeded {
		t.Errorf("its runs are %+v", runs)
	}
	check.Equal(t, "its next time with a rate again", w.put(schedule.Spec{Every: hour, StartAt: w.start}).NextAt, w.start.Add(2*hour))
}

func TestChildrenAndTheirChildrenFireOnceAfterEachSuccessInACluster(t *testing.T) {
	w := newWorld(t)
	w.startNodes(2)
	w.put(schedule.Spec{Name: "grandchild", Manual: true, Overlap: schedule.OverlapQueue})
	w.put(schedule.Spec{Name: "a", Every: hour, Paused: true, Overlap: schedule.OverlapQueue, Children: []string{"grandchild"}})
	w.put(schedule.Spec{Name: "b", Manual: true, Overlap: schedule.OverlapQueue, Children: []string{"grandchild"}})
	w.put(schedule.Spec{Name: "parent", Manual: true, Shards: 3, Overlap: schedule.OverlapAllow, Children: []string{"a", "b"}})
	for range 4 {
		check.Must(schedule.RunNow(w.ctx, w.pool, "parent"))
	}
	check.Eventually(w, "all have run", func() bool {
		var busy bool
		err := w.pool.QueryRow(w.ctx, `
			SELECT EXISTS (SELECT FROM duetime.child_firing) OR EXISTS (SELECT FROM duetime.river_job WHERE finalized_at IS NULL)`).Scan(&busy)
		return err == nil && !busy
	})
	for name, want := range map[string]int{"a": 4, "b": 4, "grandchild": 8} {
		firings := w.firings(name)
		if len(firings) != want || slices.ContainsFunc(firings, func(f schedule.Firing) bool { return f.Origin != schedule.ByParent || f.State != jobs.Succeeded }) {
			t.Errorf("%s fired as %+v, want %d times", name, firings, want)
		}
	}
	check.Equal(t, "who created a child's task", w.runs("a")[0].CreatedBy, "schedule:parent")
}

func TestAChildIsSkippedIfAShardFailsOrItIsStillBusy(t *testing.T) {
	w := newWorld(t)
	w.work = func(_ context.Context, t jobs.Task[string]) error {
		if t.Shard.Index == 1 && t.RunAt.Equal(w.start) {
			return jobs.Fatal(errors.New("broken"))
		}
		return nil
	}
	w.put(schedule.Spec{Name: "child", Manual: true, Task: check.Must(stuck.Spec(""))})
	w.put(schedule.Spec{Every: hour, StartAt: w.start, Shards: 2, Children: []string{"child"}})
	w.advanceTo(2*hour + half)
	w.wantFirings("child", "2h0m0s skipped overlap x1", "1h0m0s pending", "0s skipped parent x1")
}

func TestAChildThatCannotBeFiredWaitsWithItsErrorAndStopsNoOther(t *testing.T) {
	w := newWorld(t)
	plain := w.ctx
	sealing := jobs.WithKeyring(plain, check.Must(jobs.NewKeyring(strings.Repeat("ab", 32))))
	w.ctx = sealing
	w.put(schedule.Spec{Name: "sealed", Manual: true})
	w.ctx = plain
	w.put(schedule.Spec{Name: "sound", Manual: true})
	w.put(schedule.Spec{Every: 24 * hour, StartAt: w.start, Children: []string{"sealed", "sound"}})
	w.outageUntil(time.Second)
	w.wantFirings("sound", "0s succeeded")
	check.Equal(t, "the sealed child's health", w.get("sealed").Health, schedule.Stuck)
	w.ctx = sealing
	w.outageUntil(hour)
	w.wantFirings("sealed", "1h0m0s succeeded")
	check.Equal(t, "the sealed child's health", w.get("sealed").Health, schedule.Healthy)
}

func TestChildrenMustExistFormNoLoopAndOutliveTheirParents(t *testing.T) {
	w := newWorld(t)
	w.put(schedule.Spec{Name: "x:c", Manual: true})
	w.put(schedule.Spec{Name: "b", Manual: true, Children: []string{"x:c"}})
	w.put(schedule.Spec{Name: "a", Manual: true, Children: []string{"b"}})
	withChild := func(child string) schedule.Spec {
		return schedule.Spec{Name: "x:c", Manual: true, Children: []string{child}}
	}
	w.wantRefused(withChild("a"), "children", "leads back")
	w.wantRefused(withChild("x:c"), "children", "itself")
	w.wantRefused(withChild("nobody"), "children", "declare the children first")
	w.as("x:").wantRefused(withChild("a"), "children", "confined")

	if _, err := schedule.Delete(w.ctx, w.pool, "x:c"); !errors.Is(err, jobs.ErrConflict) || !strings.Contains(err.Error(), `"b"`) {
		t.Errorf("deleting a child: %v", err)
	}
	if _, err := schedule.Delete(w.as("x:").ctx, w.pool, "x:c"); !errors.Is(err, jobs.ErrConflict) || strings.Contains(err.Error(), `"b"`) {
		t.Errorf("a confined caller is told: %v", err)
	}
	for _, name := range []string{"a", "b", "x:c"} {
		check.Must(schedule.Delete(w.ctx, w.pool, name))
	}
}

func TestShardsByInstanceAreOneForEachLivingExecutor(t *testing.T) {
	w := newWorld(t)
	w.exec(`INSERT INTO duetime.xxl_job_address (app, listed, address, heard_at) SELECT 'shop', true, 'http://' || n, now() FROM generate_series(1, 3) AS n`)
	for app, want := range map[string]int{"shop": 3, "nobody": 1} {
		task := check.Must(jobs.Define[map[string]string]("xxl-job").Spec(map[string]string{"app": app}))
		w.put(schedule.Spec{Name: app, Manual: true, Shards: schedule.PerInstance, Task: task})
		made := check.Must(schedule.RunNow(w.ctx, w.pool, app))
		check.Equal(t, "the shards of "+app, len(made), want)
		check.Equal(t, "the last of them", made[want-1].Shard, jobs.Shard{Index: want - 1, Count: want})
	}
	w.wantRefused(schedule.Spec{Manual: true, Shards: schedule.PerInstance}, "shards")
}
