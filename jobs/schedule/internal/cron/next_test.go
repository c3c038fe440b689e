package cron_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/schedule/internal/cron"
	"github.com/duetime/duetime/jobs/when"
)

// A rule is a field's text with its meaning, stated apart from the parser.
type rule struct {
	text  string
	match func(wall time.Time) bool
}

func anything() rule { return rule{"*", func(time.Time) bool { return true }} }

func numberRule(r *rand.Rand, lowest, count int, of func(time.Time) int) rule {
	a, b, step := lowest+r.IntN(count), lowest+r.IntN(count), 2+r.IntN(3)
	return []rule{
		anything(),
		{fmt.Sprintf("%d,%d", a, b), func(t time.Time) bool { return of(t) == a || of(t) == b }},
		{fmt.Sprintf("%d-%d/%d", a, b, step), func(t time.Time) bool {
			past := (of(t) - a + count) % count
			return past <= (b-a+count)%count && past%step == 0
		}},
	}[r.IntN(3)]
}

// The reference watches a clock tick through the days around a clock change.
func TestNextAgreesWithWatchingTheClock(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	zones := []string{newYork, "Europe/Dublin", "Australia/Lord_Howe", "America/Santiago", "America/Havana", "Antarctica/Troll"}
	for range 300 {
		z := check.Must(when.Zone(zones[r.IntN(len(zones))]))
		_, change := time.Date(2027+r.IntN(20), time.Month(2+6*r.IntN(2)), 1, 0, 0, 0, 0, z).ZoneBounds()
		minute, hour := numberRule(r, 0, 60, time.Time.Minute), numberRule(r, 0, 24, time.Time.Hour)
		match := func(wall time.Time) bool { return minute.match(wall) && hour.match(wall) }
		expr := minute.text + " " + hour.text + " * * *"

		start, end := change.Add(-26*time.Hour).UTC(), change.Add(26*time.Hour)
		wallAt := func(at time.Time) time.Time {
			_, offset := at.In(z).Zone()
			return at.Add(time.Duration(offset) * time.Second)
		}
		var want []time.Time
		reached := wallAt(start)
		for at := start.Add(time.Minute); at.Before(end); at = at.Add(time.Minute) {
			var fires bool
			for reached.Before(wallAt(at)) {
				reached = reached.Add(time.Minute)
				fires = fires || match(reached)
			}
			if hour.text == "*" {
				fires = match(wallAt(at))
			}
			if fires {
				want = append(want, at)
			}
		}
		checkFirings(t, expr, cron.Unix, z, start, end, want)
	}
}

func TestNextAgreesWithReadingTheCalendar(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		n, day, nth := 1+r.IntN(31), r.IntN(7), 1+r.IntN(5)
		inMonth := func(t time.Time, days int) bool { return t.AddDate(0, 0, days).Month() == t.Month() }
		date := []rule{
			numberRule(r, 1, 31, time.Time.Day),
			{fmt.Sprint("L-", n-1), func(t time.Time) bool { return inMonth(t, n-1) && !inMonth(t, n) }},
			{fmt.Sprint(n, "W"), func(t time.Time) bool { return closestWorkday(t, n) == t.Day() }},
		}[r.IntN(3)]
		weekday := []rule{
			numberRule(r, 0, 7, func(t time.Time) int { return int(t.Weekday()) }),
			{fmt.Sprint(day, "L"), func(t time.Time) bool { return int(t.Weekday()) == day && !inMonth(t, 7) }},
			{fmt.Sprint(day, "#", nth), func(t time.Time) bool {
				return int(t.Weekday()) == day && inMonth(t, -7*(nth-1)) && !inMonth(t, -7*nth)
			}},
		}[r.IntN(3)]

		start := time.Date(2027+r.IntN(20), 1, 1, 0, 0, 0, 0, time.UTC)
		end := start.AddDate(2, 0, 0)
		var both, either []time.Time
		for at := start.AddDate(0, 0, 1); at.Before(end); at = at.AddDate(0, 0, 1) {
			if date.match(at) && weekday.match(at) {
				both = append(both, at)
			}
			if date.match(at) || weekday.match(at) {
				either = append(either, at)
			}
		}
		expr := "0 0 " + date.text + " * " + weekday.text
		if date.text == "*" || weekday.text == "*" {
			either = both
		}
		checkFirings(t, expr, cron.Unix, time.UTC, start, end, either)
		if len(both) > 0 {
			checkFirings(t, "0 "+expr, cron.Spring, time.UTC, start, end, both)
		}
	}
}

// closestWorkday returns 0 if t's month has no such date.
func closestWorkday(t time.Time, date int) int {
	for _, away := range []int{0, -1, 1, -2, 2} {
		d := time.Date(t.Year(), t.Month(), date+away, 0, 0, 0, 0, time.UTC)
		switch {
		case d.Month() != t.Month() && away == 0:
			return 0
		case d.Month() == t.Month() && d.Weekday() != time.Saturday && d.Weekday() != time.Sunday:
			return d.Day()
		}
	}
	return 0
}

func checkFirings(t *testing.T, expr string, dialect cron.Dialect, z *time.Location, start, end time.Time, want []time.Time) {
	t.Helper()
	e := check.Must(cron.Parse(expr, dialect, z))
	var got []time.Time
	for at, ok := e.Next(start); ok && at.Before(end); at, ok = e.Next(at) {
		got = append(got, at)
	}
	check.Equal(t, fmt.Sprintf("%q in %s after %v", expr, z, start), got, want)
}
