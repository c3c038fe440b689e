package cron

import (
	"strings"
	"time"
)

// monthDays is the day-of-month field.
type monthDays struct {
	dates       set // 15
	fromEnd     set // L is 0, L-3 is 3
	nearDates   set // 15W
	nearFromEnd set // LW, L-3W
}

func parseMonthDays(text string) (monthDays, error) {
	f := field{name: "day of month", min: 1, max: 31}
	var m monthDays
	for item := range strings.SplitSeq(text, ",") {
		dates, fromEnd := &m.dates, &m.fromEnd
		item, near := strings.CutSuffix(item, "W")
		if near {
			dates, fromEnd = &m.nearDates, &m.nearFromEnd
		}
		var n int
		var err error
		switch {
		case item == "L":
			fromEnd.add(0)
		case strings.HasPrefix(item, "L-"):
			n, err = field{name: "offset from L", max: 30}.value(item[len("L-"):])
			fromEnd.add(n)
		case near:
			n, err = f.value(item)
			dates.add(n)
		default:
			err = f.each(item, dates.add)
		}
		if err != nil {
			return monthDays{}, err
		}
	}
	return m, nil
}

func (m monthDays) match(t time.Time) bool {
	date, last := t.Day(), daysInMonth(t)
	if has(m.dates, date) || has(m.fromEnd, last-date) {
		return true
	}
	// W moves a date by two days at most.
	for target := max(1, date-2); target <= min(last, date+2); target++ {
		if has(m.nearDates, target) || has(m.nearFromEnd, last-target) {
			if nearestWorkday(t.AddDate(0, 0, target-date)) == date {
				return true
			}
		}
	}
	return false
}

// nearestWorkday is the Monday to Friday closest to t within t's month.
func nearestWorkday(t time.Time) int {
	switch date, weekday := t.Day(), t.Weekday(); {
	case weekday == time.Saturday && date == 1:
		return date + 2
	case weekday == time.Saturday:
		return date - 1
	case weekday == time.Sunday && date == daysInMonth(t):
		return date - 2
	case weekday == time.Sunday:
		return date + 1
	default:
		return date
	}
}

func daysInMonth(t time.Time) int {
	return time.Date(t.Year(), t.Month()+1, 0, 0, 0, 0, 0, time.UTC).Day()
}

// weekdays is the day-of-week field. Its sets hold time.Weekday values,
// whatever the dialect's numbering.
type weekdays struct {
	every set    // FRI
	last  set    // FRIL
	nth   [5]set // FRI#3 is in nth[2]
}

func parseWeekdays(text string, dialect Dialect) (weekdays, error) {
	f, sunday := weekdayField(dialect)
	var w weekdays
	for item := range strings.SplitSeq(text, ",") {
		if item == "L" && dialect == Quartz { // alone, it is the week's last day
			item = "SAT"
		}
		into := &w.every
		if day, ordinal, ok := strings.Cut(item, "#"); ok {
			n, err := field{name: "count after #", min: 1, max: len(w.nth)}.value(ordinal)
			if err != nil {
				return weekdays{}, err
			}
			item, into = day, &w.nth[n-1]
		} else if day, ok := strings.CutSuffix(item, "L"); ok {
			item, into = day, &w.last
		}
		if into != &w.every { // # and L follow one day, not a range
			if _, err := f.value(item); err != nil {
				return weekdays{}, err
			}
		}
		if err := f.each(item, func(n int) { into.add((n - sunday + 7) % 7) }); err != nil {
			return weekdays{}, err
		}
	}
	return w, nil
}

// weekdayField gives a dialect's numbering, and Sunday's number in it.
func weekdayField(dialect Dialect) (f field, sunday int) {
	// A step counts from min: Monday in Spring, and Sunday in the others.
	f = field{name: "day of week", min: 1, max: 7, zeroToSeven: dialect != Quartz}
	if dialect == Quartz {
		sunday = 1
	}
	if dialect == Unix {
		f.min, f.max = 0, 6
	}
	f.named = func(name string) (int, bool) {
		for day := time.Sunday; day <= time.Saturday; day++ {
			switch {
			case !isName(name, day):
			case day == time.Sunday && dialect == Spring:
				return 7, true // so a step from SUN has nowhere to go
			default:
				return int(day) + sunday, true
			}
		}
		return 0, false
	}
	return f, sunday
}

func (w weekdays) match(t time.Time) bool {
	day := int(t.Weekday())
	return has(w.every, day) ||
		has(w.nth[(t.Day()-1)/7], day) ||
		has(w.last, day) && t.Day()+7 > daysInMonth(t)
}
