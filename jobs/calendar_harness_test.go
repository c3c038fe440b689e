package jobs_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/calendar"
	"github.com/duetime/duetime/jobs/jobstest"
)

var inOffice = jobs.Calendar("office")

// An office is a world whose clock starts at noon on a Monday, in UTC, with a calendar that is open from 09:00 to 17:00 on weekdays.
type office struct {
	*world
	monday time.Time
	// outcome is what the executor returns; nil is success.
	outcome func(noteTask) error

	mu     sync.Mutex
	starts []string // each attempt's key and time
}

func newOffice(t *testing.T) *office {
	o := &office{world: newWorld(t), monday: time.Now().UTC().Truncate(7*24*time.Hour).AddDate(0, 0, 7)} // Go's first day is a Monday.
	o.jumpTo("Mon 12:00")
	o.open("09:00-17:00")
	return o
}

// open replaces the calendar.
func (o *office) open(hours string, closed ...string) {
	o.Helper()
	spec := calendar.Spec{Name: "office", Hours: hours, Weekdays: []time.Weekday{time.Monday, time.Tuesday, time.Wednesday, time.Thursday, time.Friday}}
	for _, day := range closed {
		spec.Closed = append(spec.Closed, o.at(day+" 00:00").Format(time.DateOnly))
	}
	_, _, err := calendar.Put(o.ctx, o.pool, spec)
	check.OK(o, err)
}

// at reads a time of the first week, such as "Tue 09:00".
func (o *office) at(text string) time.Time {
	clock := check.Must(time.Parse("15:04", text[4:]))
	return o.monday.AddDate(0, 0, strings.Index("MonTueWedThuFriSatSun", text[:3])/3).Add(clock.Sub(clock.Truncate(24 * time.Hour)))
}

func (o *office) due(text string) jobs.Due { return jobs.At(o.at(text)) }

func shown(t time.Time) string { return t.UTC().Format("Mon 15:04") }

func (o *office) timeTo(text string) time.Duration {
	now := check.Must(jobs.Now(o.ctx, o.pool))
	return o.at(text).Sub(now)
}

// jumpTo moves the clock while no node runs.
func (o *office) jumpTo(text string) { jobstest.Jump(o.T, o.pool, o.timeTo(text)) }

// runTo runs a node until then, and returns the attempts that it started.
func (o *office) runTo(text string) string {
	o.starts = nil
	runner := jobs.NewRunner(o.pool, jobs.Config{Lease: 20 * time.Second, Logger: slog.New(slog.DiscardHandler)})
	remind.Handle(runner, func(_ context.Context, task noteTask) error {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.starts = append(o.starts, task.Key+" "+shown(task.StartedAt)); o.outcome == nil {
			return nil
		}
		return o.outcome(task)
	})
	jobstest.Advance(o.T, o.pool, runner, o.timeTo(text))
	return strings.Join(o.starts, ", ")
}

func (o *office) wantRun(until, starts string) {
	o.Helper()
	check.Equal(o.world, "the attempts until "+until, o.runTo(until), starts)
}

func (o *office) wantDue(key, at string) {
	o.Helper()
	check.Equal(o.world, "when "+key+" is due", shown(o.get(key).RunAt), at)
}
