package cron

import (
	"slices"
	"time"
)

// In this file a "wall" time is what a local clock shows, held as a UTC time so
// that arithmetic on it meets no clock change.

const (
	day = 24 * time.Hour

	// calendarCycle is the most years that can pass before a year's layout, its
	// length and first weekday, comes again. What matches no day in that long
	// never will.
	calendarCycle = 40
)

// Next returns the first firing that is later than after, in UTC, or false if
// there is none.
//
// A local time that a clock change skips fires when the gap ends, and one that
// it repeats fires the first time only. An expression whose hour is a wildcard
// (*, */2, 0/2, or all 24) follows real time instead: it fires whenever the
// clock shows a match.
func (e *Expression) Next(after time.Time) (time.Time, bool) {
	after = after.Truncate(time.Second)
	if e.realTime {
		return e.nextInRealTime(after.Add(time.Second))
	}
	wall := after.UTC().Add(e.offsetAt(after))
	for {
		var ok bool
		if wall, ok = e.nextWall(wall.Add(time.Second)); !ok {
			return time.Time{}, false
		}
		if t := e.firstReaching(wall); t.After(after) {
			return t, true
		}
	}
}

// nextInRealTime searches each stretch of constant offset in turn, from t on.
func (e *Expression) nextInRealTime(t time.Time) (time.Time, bool) {
	for {
		offset := e.offsetAt(t)
		_, end := t.In(e.zone).ZoneBounds()
		if !end.IsZero() && !end.After(t) {
			// Past a zone's listed changes, ZoneBounds ends a leap year a day early.
			end = t.Add(day)
		}
		wall, ok := e.nextWall(t.UTC().Add(offset))
		if firing := wall.Add(-offset); ok && (end.IsZero() || firing.Before(end)) {
			return firing, true
		}
		// With no match ahead, only a clock about to go back can bring one.
		if !ok && (end.IsZero() || end.Sub(t) > day) {
			return time.Time{}, false
		}
		t = end
	}
}

// firstReaching returns the first instant at which the clock shows wall, or has
// jumped past it.
func (e *Expression) firstReaching(wall time.Time) time.Time {
	before, later := e.offsetAt(wall.Add(-day)), e.offsetAt(wall.Add(day))
	for _, offset := range []time.Duration{before, later} {
		if t := wall.Add(-offset); e.offsetAt(t) == offset {
			return t
		}
	}
	gapEnd, _ := wall.Add(-before).In(e.zone).ZoneBounds()
	return gapEnd.UTC()
}

func (e *Expression) offsetAt(t time.Time) time.Duration {
	_, seconds := t.In(e.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// nextWall returns the first matching wall time at or after t.
func (e *Expression) nextWall(t time.Time) (time.Time, bool) {
	limit := t.Year() + calendarCycle
	if e.years != nil {
		limit = e.years[len(e.years)-1]
	}
	for t.Year() <= limit {
		switch {
		case e.years != nil && !slices.Contains(e.years, t.Year()):
			t = time.Date(t.Year()+1, time.January, 1, 0, 0, 0, 0, time.UTC)
		case !has(e.months, int(t.Month())):
			t = time.Date(t.Year(), t.Month()+1, 1, 0, 0, 0, 0, time.UTC)
		case !e.matchDay(t):
			t = t.Truncate(day).Add(day)
		case !has(e.hours, t.Hour()):
			t = t.Truncate(time.Hour).Add(time.Hour)
		case !has(e.minutes, t.Minute()):
			t = t.Truncate(time.Minute).Add(time.Minute)
		case !has(e.seconds, t.Second()):
			t = t.Add(time.Second)
		default:
			return t, true
		}
	}
	return time.Time{}, false
}

func (e *Expression) matchDay(t time.Time) bool {
	if e.eitherDay {
		return e.weekdays.match(t) || e.monthDays.match(t)
	}
	return e.weekdays.match(t) && e.monthDays.match(t)
}
