package schedule

import (
	"cmp"
	"context"
	"time"

	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/calendar"
	"github.com/duetime/duetime/jobs/when"
)

// maxTimes is the most instants that one call returns.
const maxTimes = 500

// Times returns the first count instants, up to 500, later than after at which
// the schedule would fire, had it been declared then; fewer if it ends. It needs
// no name or task, and takes the runs of AfterEach to last no time. For a schedule with a calendar, use [Preview].
func (s Spec) Times(after time.Time, count int) ([]time.Time, error) {
	instants, err := s.preview(nil, after, count)
	if err != nil {
		return nil, err
	}
	first := instants.from(after)
	if !first.IsZero() && !first.After(after) {
		first = instants.after(first)
	}
	return instants.firingsIfAny(first, count)
}

// Preview returns when the first count firings would be due if [Put] were given spec at an instant, and it were not paused.
// The first may be due at once. It reads spec's calendar, and the phase of the schedule that has its name, if any. It needs no task.
func Preview(ctx context.Context, db jobs.DB, spec Spec, at time.Time, count int) ([]time.Time, error) {
	open, err := needCalendar(ctx, db, spec.Calendar)
	if err != nil {
		return nil, err
	}
	instants, err := spec.preview(open, at, count)
	if err != nil {
		return nil, err
	}
	from := at.Truncate(time.Millisecond)
	if spec.Name != "" {
		stored, err := get(ctx, db, spec.Name)
		if err != nil && !notFound(err) {
			return nil, err
		} else if err == nil && stored.rule.cadence == instants.cadence {
			instants.anchor, from = stored.anchor, later(from, cmp.Or(stored.nextAt, from.Add(instants.AfterEach)))
		}
	}
	return instants.firingsIfAny(instants.from(from), count)
}

// preview checks the arguments of a preview, and returns the series of a schedule that is declared at an instant.
func (s Spec) preview(open *calendar.Calendar, at time.Time, count int) (series, error) {
	if count < 1 || count > maxTimes {
		return series{}, jobs.Invalid("count", "must be 1 to %d, and is %d", maxTimes, count)
	}
	s.Task, s.Then = jobs.Spec{Executor: xxlJob}, nil // which suits any number of shards
	if err := s.moveZone(); err != nil {
		return series{}, err
	}
	if err := cmp.Or(s.validate(), checkNewCron(s.Cron), checkYear("after", at)); err != nil {
		return series{}, err
	}
	r := s.rule()
	return r.series(r.start(at), open)
}

func (s series) firingsIfAny(first time.Time, count int) ([]time.Time, error) {
	if first.IsZero() && !s.Manual {
		return nil, s.neverFires(first)
	}
	return s.firings(first, count), nil
}

// neverFires is the refusal of a rule that has no firing from its first instant on.
func (r rule) neverFires(first time.Time) error {
	switch {
	case first.IsZero():
		return jobs.Invalid("cron", "%q never fires: its years have passed", r.Cron)
	case r.over(first):
		return jobs.Invalid("end_at", "is before the first firing, at %s, so the schedule never fires", when.FormatInstant(first))
	}
	return jobs.Invalid("calendar", `%q is closed at every firing, so the schedule never fires: change either, or give when_closed "next"`, r.Calendar)
}
