package calendar

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/duetime/duetime/internal/message"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/when"
)

// MaxDates is how many dates a calendar may name, with its ranges written out.
const MaxDates = 5000

// The layouts of a day of every year, and of every month.
const yearly, monthly = "*-01-02", "*-*-02"

var (
	// through parts the ends of a range of dates.
	through  = regexp.MustCompile(`\.\.|[~～–—至]| - | to `)
	yearless = regexp.MustCompile(`^\d\d?[-/.]\d\d?$`)

	errTooManyDates = message.Errorf("is over the limit of %d dates in a calendar", MaxDates)
)

// parseDates returns whether each date is open.
func parseDates(closed, open []string) (map[string]bool, error) {
	dates := map[string]bool{}
	named := 0 // with repeats, which would otherwise cost time without limit
	add := func(field string, texts []string, isOpen bool) error {
		for _, text := range texts {
			days, err := parseDays(strings.TrimSpace(text), MaxDates-named)
			if errors.Is(err, errTooManyDates) {
				return jobs.Refusal(jobs.ErrTooLarge, "too_large", field, "%v", err)
			} else if err != nil {
				return jobs.Invalid(field, "%v", err)
			}
			named += len(days)
			for _, day := range days {
				if was, ok := dates[day]; ok && was != isOpen {
					return jobs.Invalid(field, "%s is also in closed: a date is one or the other", day)
				}
				dates[day] = isOpen
			}
		}
		return nil
	}
	return dates, cmp.Or(add("closed", closed, false), add("open", open, true))
}

// parseDays returns the days that one entry names, as they are stored.
func parseDays(text string, limit int) (days []string, err error) {
	switch {
	case limit == 0:
		return nil, errTooManyDates
	case yearless.MatchString(text):
		return nil, message.Errorf("%q has no year: write a date like 2027-12-25, or *-12-25 for that day of every year", text)
	case strings.HasPrefix(text, "*"):
		for read, stored := range map[string]string{"*-1-2": yearly, "*-*-2": monthly} {
			if day, err := time.Parse(read, text); err == nil {
				return []string{day.Format(stored)}, nil
			}
		}
		return nil, message.Errorf("%.80q is not a day of every year, such as *-12-25, or of every month, such as *-*-01", text)
	}
	ends := through.Split(text, 2)
	first, firstErr := parseDate(ends[0])
	last, lastErr := parseDate(ends[len(ends)-1])
	if err := cmp.Or(firstErr, lastErr); err != nil {
		return nil, err
	} else if last.Before(first) {
		return nil, message.Errorf("%q ends before it starts", text)
	}
	for day := first; !day.After(last); day = day.AddDate(0, 0, 1) {
		if days = append(days, day.Format(time.DateOnly)); len(days) > limit {
			return nil, errTooManyDates
		}
	}
	return days, nil
}

func parseDate(text string) (time.Time, error) {
	day, err := when.ParseDate(text)
	if err == nil && day.Year() < 1970 {
		err = message.Errorf("the year of %q is taken for a mistake", text)
	}
	return day, err
}
