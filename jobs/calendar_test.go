package jobs_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/calendar"
)

func TestATaskIsStoredAtItsCalendarsNextOpenInstant(t *testing.T) {
	o := newOffice(t)
	o.open("09:00-17:00", "Wed")
	for i, c := range []struct {
		due  jobs.Due
		want string
	}{
		{jobs.Due{}, "Mon 12:00"}, {o.due("Mon 16:59"), "Mon 16:59"}, {o.due("Mon 17:00"), "Tue 09:00"}, {jobs.After(30 * time.Hour), "Thu 09:00"},
		{jobs.WorkingDays(0), "Mon 12:00"}, {jobs.WorkingDays(2), "Thu 12:00"}, {jobs.WorkingDays(5), "Tue 12:00"},
	} {
		check.Equal(o.world, "one task's time", shown(o.add(fmt.Sprint("one", i), inOffice, c.due).RunAt), c.want)
		check.Equal(o.world, "a batch's time", shown(o.addMany([]string{fmt.Sprint("many", i)}, inOffice, c.due)[0].RunAt), c.want)
	}
	o.jumpTo("Mon 20:00")
	check.Equal(o.world, "a working day after the hours", shown(o.add("late", inOffice, jobs.WorkingDays(1)).RunAt), "Thu 09:00")
	o.jumpTo("Sat 15:00")
	check.Equal(o.world, "a working day after a closed day", shown(o.add("weekend", inOffice, jobs.WorkingDays(1)).RunAt), "Mon 15:00")

	_, err := jobs.AddMany(o.ctx, o.pool, []jobs.Spec{{Executor: "webhook", Key: "first"}, {Executor: "webhook", Calendar: "none"}})
	o.refused(err, "unknown_calendar")
	check.Equal(o.world, "the refusal", err.Error(), `tasks[1].calendar: no calendar is named "none"`)
	check.Equal(o.world, "tasks of the refused batch", o.count(`SELECT count(*) FROM duetime.river_job WHERE key = 'first'`), 0)
}

func TestMovesRunsAndDebouncesKeepToTheCalendar(t *testing.T) {
	o := newOffice(t)
	o.add("a", inOffice, inAnHour)
	for _, c := range []struct {
		change jobs.Change
		want   string
	}{
		{jobs.Change{Due: new(o.due("Tue 20:00"))}, "Wed 09:00"}, {jobs.Change{Shift: 9 * time.Hour}, "Thu 09:00"}, {jobs.Change{Due: new(jobs.WorkingDays(4))}, "Fri 12:00"},
	} {
		moved := check.Must(jobs.Update(o.ctx, o.pool, "a", c.change))
		check.Equal(o.world, "the new time", shown(moved.RunAt), c.want)
		events := check.Must(jobs.Ref{Key: "a"}.History(o.ctx, o.pool))
		check.Equal(o.world, "the time in the history", string(events[len(events)-1].To)[1:17], moved.RunAt.Format("2006-01-02T15:04"))
	}
	o.add("plain", o.due("Sun 12:00"))
	_, err := jobs.Move(o.ctx, o.pool, "plain", jobs.WorkingDays(1))
	o.refused(err, "invalid_value")

	o.add("b", inOffice, jobs.Debounce, jobs.MaxWait(8*time.Hour), o.due("Thu 12:00"))
	o.wantDue("b", "Tue 09:00")
	o.add("b", inOffice, jobs.Debounce, inAnHour)
	o.wantDue("b", "Mon 13:00")
	o.add("b", inOffice, jobs.Debounce, jobs.WorkingDays(3))
	o.wantDue("b", "Tue 09:00")
	o.add("b", jobs.Debounce, o.due("Mon 18:00"))
	o.wantRun("Mon 19:00", "b Mon 18:00")

	o.runNow("a")
	o.wantDue("a", "Tue 09:00")
	o.wantRun("Tue 10:00", "a Tue 09:00")
}

func TestRetriesPostponementsAndDependantsWaitForOpenTime(t *testing.T) {
	o := newOffice(t)
	o.outcome = func(task noteTask) error {
		switch {
		case task.StartedAt.Weekday() != time.Monday:
			return nil
		case task.Key == "retry":
			return errBroken
		case task.Key == "later":
			return jobs.Later(jobs.After(6 * time.Hour))
		}
		return nil
	}
	o.add("retry", inOffice, o.due("Mon 13:00"), jobs.Retry{Delays: jobs.Delays(5 * time.Hour)})
	o.add("later", inOffice, o.due("Mon 14:00"))
	o.add("parent", o.due("Mon 18:00"))
	o.add("child", inOffice, jobs.WaitFor(jobs.WhenSucceeded, "parent"), jobs.ExpiresAfter(time.Minute))
	o.refused(jobs.Later(jobs.WorkingDays(1)), "invalid_value")
	o.wantRun("Tue 08:59", "retry Mon 13:00, later Mon 14:00, parent Mon 18:00")
	for _, key := range []string{"retry", "later", "child"} {
		o.wantDue(key, "Tue 09:00")
	}
	check.Equal(o.world, "the starts at the opening", strings.Count(o.runTo("Tue 10:00"), "Tue 09:00"), 3)
}

func TestATaskThatIsClaimedAfterClosingWaitsAndUsesNoAttempt(t *testing.T) {
	o := newOffice(t)
	o.add("handed-back", inOffice)
	stop := o.work(hang)
	o.await("handed-back", jobs.Running)
	stop()
	o.add("overdue", inOffice)
	o.add("plain")
	o.jumpTo("Mon 17:01")
	o.wantRun("Mon 18:00", "plain Mon 17:01")
	o.wantDue("handed-back", "Tue 09:00")
	o.wantDue("overdue", "Tue 09:00")
	events := check.Must(jobs.Ref{Key: "overdue"}.History(o.ctx, o.pool))
	task := o.get("overdue")
	check.Equal(o.world, "its attempts, error and history",
		fmt.Sprint(task.Attempts, len(o.history("overdue")), len(events), task.LastError), "0 0 1")
	check.Equal(o.world, "the starts at the opening", strings.Count(o.runTo("Tue 10:00"), "Tue 09:00"), 2)
}

func TestAnEditClosesTimeForPendingTasksAndBringsNoneForward(t *testing.T) {
	o := newOffice(t)
	o.add("a", inOffice, o.due("Tue 10:00"), jobs.ExpiresAfter(time.Minute))
	o.open("09:00-17:00", "Tue", "Wed")
	o.wantRun("Tue 12:00", "")
	o.open("00:00-24:00")
	o.wantRun("Thu 10:00", "a Thu 09:00")
}

func TestExpiresAfterCountsOnlyOpenTime(t *testing.T) {
	o := newOffice(t)
	o.outcome = func(task noteTask) error {
		if task.Key == "retried" {
			return errBroken
		}
		return nil
	}
	inTime := jobs.ExpiresAfter(30 * time.Minute)
	o.add("stored-at-the-opening", inOffice, o.due("Mon 18:00"), inTime)
	o.add("unclaimed-all-night", inOffice, o.due("Mon 16:50"), inTime)
	o.add("late-before-closing", inOffice, o.due("Mon 16:30"), inTime)
	o.jumpTo("Tue 09:10")
	o.runTo("Tue 10:00")
	check.Equal(o.world, "20 open minutes late", o.get("unclaimed-all-night").State, jobs.Succeeded)
	check.Equal(o.world, "10 open minutes late", o.get("stored-at-the-opening").State, jobs.Succeeded)
	check.Equal(o.world, "40 open minutes late", fmt.Sprint(o.outcomes("late-before-closing")), "[expired]")

	// Its attempts are 0, 10, 25 and 40 open minutes late.
	o.add("retried", inOffice, o.due("Tue 16:50"), inTime, jobs.Retry{Backoff: jobs.Fixed, Delay: 15 * time.Minute})
	o.wantRun("Wed 12:00", "retried Tue 16:50, retried Wed 09:00, retried Wed 09:15")
	check.Equal(o.world, "its last outcome", o.outcomes("retried")[3], "expired")
}

func TestASerialKeepsItsOrderThroughAClosure(t *testing.T) {
	o := newOffice(t)
	for _, key := range []string{"3", "2", "1"} {
		o.add(key, inOffice, jobs.Serial("s"), o.due("Mon 16:0"+key))
	}
	o.jumpTo("Mon 18:00")
	o.wantRun("Tue 10:00", "1 Tue 09:00, 2 Tue 09:00, 3 Tue 09:00")

	// One that is moved away lets the others go.
	o.add("first", inOffice, jobs.Serial("s"))
	o.add("second", jobs.Serial("s"))
	o.jumpTo("Tue 18:00")
	o.wantRun("Tue 19:00", "")
	o.move(o.pool, "first", o.due("Thu 12:00"))
	o.wantRun("Tue 20:00", "second Tue 19:00")
}

func TestTasksThatWaitForAnOpeningTakeNothingOfTheirLimit(t *testing.T) {
	o := newOffice(t)
	hourly := jobs.Limit{Key: "k", Concurrency: 1, Rate: 1.0 / 3600}
	o.addMany([]string{"a", "b"}, inOffice, hourly, o.due("Mon 16:00"))
	o.add("plain", hourly, o.due("Mon 16:30"))
	o.jumpTo("Mon 18:00")
	o.wantRun("Mon 18:30", "plain Mon 18:00")
	o.wantRun("Tue 09:30", "a Tue 09:00")
	o.wantDue("b", "Tue 09:00")
}

func TestATaskWhoseCalendarHasRunOutWaitsAndSaysWhy(t *testing.T) {
	o := newOffice(t)
	o.outcome = func(noteTask) error { return errBroken }
	_, _, err := calendar.Put(o.ctx, o.pool, calendar.Spec{Name: "office", Weekdays: []time.Weekday{}, Open: []string{o.monday.Format(time.DateOnly)}})
	check.OK(o, err)
	_, err = remind.Schedule(o.ctx, o.pool, note{}, inOffice, o.due("Tue 00:00"))
	o.refused(err, "calendar_closed")
	o.add("a", inOffice, jobs.Retry{Delays: jobs.Delays(12 * time.Hour)})
	_, err = jobs.Move(o.ctx, o.pool, "a", o.due("Tue 00:00"))
	o.refused(err, "calendar_closed")
	o.wantRun("Tue 02:30", "a Mon 12:00")
	check.Equal(o.world, "its last error", o.get("a").LastError, `waiting: its calendar "office" has no more open time`)
	o.open("09:00-17:00")
	o.wantRun("Tue 10:00", "a Tue 09:00")

	check.Must(calendar.Delete(o.ctx, o.pool, "office"))
	o.runNow("a")
	o.wantRun("Tue 10:30", "")
	check.Equal(o.world, "its last error", o.get("a").LastError, `waiting: its calendar "office" does not exist`)
}
