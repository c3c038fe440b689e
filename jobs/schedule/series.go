package schedule

import (
	"cmp"
	"errors"
	"time"

	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/calendar"
	"github.com/duetime/duetime/jobs/schedule/internal/cron"
	"github.com/duetime/duetime/jobs/when"
)

// A series is the instants of a rule from its anchor on. Only firings heeds the rule's end and its calendar.
type series struct {
	rule
	calendar   *calendar.Calendar // nil if there is none
	anchor     time.Time
	expression *cron.Expression
}

func (r rule) series(anchor time.Time, open *calendar.Calendar) (series, error) {
	s := series{rule: r, anchor: anchor, calendar: open}
	if r.Calendar != "" && open == nil {
		return s, unknownCalendar(r.Calendar)
	}
	if r.Every > 0 || r.AfterEach > 0 || r.Manual {
		return s, nil
	} else if r.Cron == "" {
		return s, errors.New("its stored rule cannot be read: declare it again")
	}
	zone, err := when.Zone(r.Timezone)
	if err != nil {
		return s, jobs.Invalid("timezone", "%v", err)
	}
	if err := checkChoice("dialect", r.Dialect, Unix, Spring, Quartz); err != nil {
		return s, err
	}
	s.expression, err = cron.Parse(r.Cron, cron.Dialect(r.Dialect), zone)
	if errors.Is(err, cron.ErrNeedsDialect) {
		return s, jobs.Refusal(jobs.ErrInvalid, "needs_dialect", "cron", "%v", err)
	} else if err != nil {
		return s, jobs.Invalid("cron", "%v", err)
	}
	return s, nil
}

// from returns the first instant that is no earlier than t, or zero. A fixed pause may fire at any.
func (s series) from(t time.Time) time.Time {
	t = later(t, s.anchor)
	switch {
	case s.Manual:
		return time.Time{}
	case s.expression != nil:
		next, _ := s.expression.Next(t.Add(-time.Nanosecond))
		return next
	case s.Every > 0:
		return s.anchor.Add((t.Sub(s.anchor) + s.Every - 1).Truncate(s.Every))
	}
	return t
}

// after returns the instant that follows t. For a fixed pause, that is if the run takes no time.
func (s series) after(t time.Time) time.Time {
	return s.from(t.Add(cmp.Or(s.AfterEach, time.Microsecond)))
}

// count returns how many instants there are from first, which is one, to just before until, and the last of them.
func (s series) count(first, until time.Time) (n int64, last time.Time) {
	switch {
	case first.IsZero() || !first.Before(until):
		return 0, time.Time{}
	case s.expression != nil:
		return s.expression.Count(first, until)
	case s.Every > 0:
		steps := (until.Sub(first) - 1) / s.Every
		return int64(steps) + 1, first.Add(steps * s.Every)
	}
	return 1, first // A fixed pause has no next until this one has run.
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
