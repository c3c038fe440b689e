package schedule_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
	"github.com/duetime/duetime/jobs/schedule"
)

func (w *world) firings(name string) []schedule.Firing {
	w.Helper()
	firings, _, err := schedule.Firings(w.ctx, w.pool, name, jobs.Page{})
	check.OK(w, err)
	return firings
}

// wantFirings checks a schedule's firings, newest first, each as its minute from the start and its state.
func (w *world) wantFirings(name string, want ...string) {
	w.Helper()
	var got []string
	for _, f := range w.firings(name) {
		text := fmt.Sprint(f.At.Sub(w.start).Round(time.Minute), " ", f.State)
		if f.State == schedule.Skipped {
			text += fmt.Sprintf(" %s x%d", f.Reason, f.Count)
		}
		got = append(got, text)
	}
	check.Equal(w, "the firings of "+name, got, want)
}

func TestMissedFiringsAreCountedInOneRow(t *testing.T) {
	w := newWorld(t)
	w.put(schedule.Spec{Name: "once", Every: hour, StartAt: w.start})
	w.put(schedule.Spec{Name: "skip", Every: hour, StartAt: w.start, Misfire: schedule.MisfireSkip})
	w.put(schedule.Spec{Name: "ended", Every: hour, StartAt: w.start, EndAt: w.start.Add(hour), Misfire: schedule.MisfireSkip})
	w.put(schedule.Spec{Name: "pause", AfterEach: hour, StartAt: w.start, Misfire: schedule.MisfireSkip})
	w.put(schedule.Spec{Name: "seconds", Cron: "* * * * * *", StartAt: w.start, EndAt: w.start.Add(3 * hour), Misfire: schedule.MisfireSkip})
	w.outageUntil(3*hour + half)

	w.wantFirings("once", "1h0m0s skipped misfire x3", "0s succeeded")
	w.wantFirings("skip", "0s skipped misfire x4")
	w.wantFirings("ended", "0s skipped misfire x2")
	w.wantFirings("pause", "0s skipped misfire x1")
	w.wantFirings("seconds", "0s skipped misfire x10801")
	if missed := w.firings("skip")[0]; !missed.LastAt.Equal(w.start.Add(3*hour)) || missed.Cause == "" {
		t.Errorf("the missed ones are %+v", missed)
	}
	if info := w.get("skip"); info.Skipped != 4 || info.Health != schedule.Skipping {
		t.Errorf("it has skipped %d, and its health is %s", info.Skipped, info.Health)
	}
	w.advanceTo(4*hour + time.Minute)
	if info := w.get("skip"); info.Skipped != 4 || info.Health != schedule.Healthy {
		t.Errorf("after its next firing it has skipped %d, and its health is %s", info.Skipped, info.Health)
	}
}

func TestSkipsOnEitherSideOfAFiringAreTwoRows(t *testing.T) {
	w := newWorld(t)
	w.put(schedule.Spec{Every: hour, StartAt: w.start, Task: check.Must(stuck.Spec(""))})
	w.advanceTo(2*hour + half)
	check.Must(jobs.Cancel(w.ctx, w.pool, w.runs("s")[0].Key))
	w.advanceTo(4*hour + half)
	w.wantFirings("s", "4h0m0s skipped overlap x1", "3h0m0s pending", "1h0m0s skipped overlap x2", "0s cancelled")

	var paged []schedule.Firing
	for page := (jobs.Page{Limit: 1}); ; {
		firings, next, err := schedule.Firings(w.ctx, w.pool, "s", page)
		if paged = append(paged, firings...); err != nil || len(firings) != 1 {
			t.Fatalf("a page of one has %d (%v)", len(firings), err)
		}
		if page.Cursor = next; next == "" {
			break
		}
	}
	check.Equal(t, "the firings page by page", paged, w.firings("s"))
}

func TestTheFiringsOfAPauseAreRecordedButAreNoTrouble(t *testing.T) {
	w := newWorld(t)
	w.put(schedule.Spec{Every: hour, StartAt: w.start, Paused: true})
	jobstest.Jump(w, w.pool, w.until(2*hour+half))
	if info := check.Must(schedule.Resume(w.ctx, w.pool, "s")); info.Skipped != 3 || info.Health != schedule.Healthy {
		t.Errorf("it has skipped %d, and its health is %s", info.Skipped, info.Health)
	}
	w.wantFirings("s", "0s skipped paused x3")
}

func TestOnlyTheNewestSkipsAreKeptButAllAreCounted(t *testing.T) {
	w := newWorld(t)
	w.put(schedule.Spec{Manual: true})
	w.exec(`DO $$ BEGIN FOR n IN 1..510 LOOP
		UPDATE duetime.schedule SET made_at = now() + n * interval '1 second';
		PERFORM duetime.record_skips(jsonb_build_array(jsonb_build_object('schedule', 's', 'reason', 'overlap', 'first_at', made_at, 'last_at', made_at, 'count', 2)))
		FROM duetime.schedule;
	END LOOP; END $$`)
	kept, next, err := schedule.Firings(w.ctx, w.pool, "s", jobs.Page{Limit: jobs.MaxPage})
	if skipped := w.get("s").Skipped; err != nil || len(kept) != 500 || next != "" || skipped != 1020 {
		t.Errorf("%d rows are kept, with the cursor %q, of %d firings (%v)", len(kept), next, skipped, err)
	}
}

func TestFiringsAreOnlyTheSchedulesOwn(t *testing.T) {
	w := newWorld(t)
	w.put(schedule.Spec{Name: "s", Every: hour, StartAt: w.start})
	w.put(schedule.Spec{Name: "s@2", Every: hour, StartAt: w.start.Add(time.Minute)})
	for _, key := range []string{"s@2027-13-45T99:99:99.999Z", "s@2 and more"} {
		check.Must(stuck.Schedule(w.ctx, w.pool, "", jobs.Key(key), jobs.Group("schedule:s")))
	}
	w.advanceTo(half)
	w.wantFirings("s", "0s succeeded")

	_, _, err := schedule.Firings(w.ctx, w.pool, "nobody", jobs.Page{})
	check.ErrorIs(t, err, jobs.ErrNotFound)
	_, _, err = schedule.Firings(w.as("x:").ctx, w.pool, "s", jobs.Page{})
	check.ErrorIs(t, err, jobs.ErrForbidden)
	_, _, err = schedule.Firings(w.ctx, w.pool, "s", jobs.Page{Cursor: "soon"})
	check.Equal(t, "the field of a bad cursor", fieldOf(err), "cursor")
}
