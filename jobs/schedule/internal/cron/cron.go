// Package cron reads Unix, Spring and Quartz cron expressions and finds when
// they fire.
//
// The dialects share one grammar: lists, ranges that may wrap around, steps,
// names, ?, L, W and #. They differ in the number of fields, in how weekdays are
// numbered, and in what it means to set both day fields.
package cron

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/duetime/duetime/internal/message"
)

// A Dialect says whose rules an expression follows. The zero value leaves that
// to be inferred from the expression.
type Dialect string

// The dialects.
const (
	Unix   Dialect = "unix"   // five fields; Sunday is 0 or 7; either day field may match
	Spring Dialect = "spring" // seconds first; Sunday is 0 or 7; both day fields must match
	Quartz Dialect = "quartz" // seconds first, perhaps a year last; Sunday is 1; one day field at most
)

// ErrNeedsDialect is wrapped by the error for six fields that Spring and Quartz
// read differently.
var ErrNeedsDialect = errors.New("needs a dialect")

const maxLength = 1000

var namedStep = regexp.MustCompile(`[A-Z][A-Z-]*/\d+`)

// An Expression is a parsed cron expression in a time zone. It is immutable.
type Expression struct {
	seconds, minutes, hours, months set

	years     []int // ascending; nil for every year
	monthDays monthDays
	weekdays  weekdays
	eitherDay bool // one matching day field is enough
	realTime  bool // the hour is a wildcard, so clock changes neither add nor drop firings
	zone      *time.Location
}

// Parse reads expr, whose times are local to zone (UTC if nil). It refuses an
// expression that matches no date. One whose years have all passed is valid,
// and [Expression.Next] finds nothing for it.
func Parse(expr string, dialect Dialect, zone *time.Location) (*Expression, error) {
	if len(expr) > maxLength {
		return nil, message.Errorf("%.20q… is too long: the limit is %d bytes", expr, maxLength)
	}
	if !slices.Contains([]Dialect{"", Unix, Spring, Quartz}, dialect) {
		return nil, fmt.Errorf("%.20q is not a dialect: use unix, spring or quartz", dialect)
	}
	fields, dialect, err := split(strings.ToUpper(expr), dialect)
	if err != nil {
		return nil, message.Errorf("%q %w", expr, err)
	}
	e, err := parseFields(fields, dialect)
	if err != nil {
		return nil, message.Errorf("%q: %w", expr, err)
	}
	if _, ok := e.nextWall(time.Date(firstYear, 1, 1, 0, 0, 0, 0, time.UTC)); !ok {
		return nil, message.Errorf("%q never fires: no date has that day and month", expr)
	}
	e.zone = cmp.Or(zone, time.UTC)
	return e, nil
}

// split returns the seven fields of expr, seconds to year, and their dialect.
func split(expr string, dialect Dialect) ([]string, Dialect, error) {
	fields := strings.Fields(expr)
	if len(fields) > 0 && strings.HasPrefix(fields[0], "@") {
		long, ok := shorthands[strings.Join(fields, " ")]
		if !ok {
			return nil, "", errors.New("is not one of @yearly, @monthly, @weekly, @daily and @hourly")
		}
		return split(long, Unix)
	}
	switch n := len(fields); {
	case n == 5 && (dialect == "" || dialect == Unix):
		return slices.Concat([]string{"0"}, fields, []string{"*"}), Unix, nil
	case n == 6 && dialect == "":
		dialect, err := springOrQuartz(fields[5])
		return append(fields, "*"), dialect, err
	case n == 6 && dialect != Unix:
		return append(fields, "*"), dialect, nil
	case n == 7 && (dialect == "" || dialect == Quartz):
		return fields, Quartz, nil
	}
	return nil, "", message.Errorf("has %d fields: unix takes 5, spring 6, and quartz 6 or 7", len(fields))
}

var shorthands = map[string]string{
	"@YEARLY": "0 0 1 1 *", "@ANNUALLY": "0 0 1 1 *",
	"@MONTHLY": "0 0 1 * *",
	"@WEEKLY":  "0 0 * * SUN",
	"@DAILY":   "0 0 * * *", "@MIDNIGHT": "0 0 * * *",
	"@HOURLY": "0 * * * *",
}

// springOrQuartz picks a dialect for six fields by reading the weekdays both ways.
func springOrQuartz(weekdays string) (Dialect, error) {
	spring, springErr := parseWeekdays(weekdays, Spring)
	quartz, quartzErr := parseWeekdays(weekdays, Quartz)
	switch {
	case quartzErr != nil:
		return Spring, nil
	case springErr != nil:
		return Quartz, nil
	case spring != quartz:
		return "", message.Errorf("%w, spring or quartz, or else weekday names such as MON: weekday 1 is Monday to Spring and Sunday to Quartz", ErrNeedsDialect)
	}
	return Spring, nil
}

func parseFields(fields []string, dialect Dialect) (*Expression, error) {
	second, minute, hour, date, month, weekday, year := fields[0], fields[1], fields[2], fields[3], fields[4], fields[5], fields[6]
	var e Expression
	var errs [7]error
	e.seconds, errs[0] = field{name: "second", max: 59}.set(second)
	e.minutes, errs[1] = field{name: "minute", max: 59}.set(minute)
	e.hours, errs[2] = field{name: "hour", max: 23}.set(hour)
	e.monthDays, errs[3] = parseMonthDays(date)
	e.months, errs[4] = field{name: "month", min: 1, max: 12, named: monthNamed}.set(month)
	e.weekdays, errs[5] = parseWeekdays(weekday, dialect)
	e.years, errs[6] = parseYears(year)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}

	if dialect == Quartz && !isAny(date) && !isAny(weekday) {
		return nil, errors.New("quartz takes a day of month or a day of week, not both: put ? in one")
	}
	if stepped := namedStep.FindString(month + " " + weekday); dialect == Quartz && stepped != "" {
		return nil, message.Errorf("quartz ignores a step after a name, as in %s: remove it, or write numbers", stepped)
	}
	// As in crontab, a day field that starts with a star counts as unset here,
	// even with a step.
	e.eitherDay = dialect == Unix && !startsWild(date) && !startsWild(weekday)

	const everyHour = 1<<24 - 1
	e.realTime = startsWild(hour) || strings.HasPrefix(hour, "0/") || e.hours == everyHour
	return &e, nil
}

func isAny(text string) bool { return text == "*" || text == "?" }

func startsWild(text string) bool { return strings.ContainsAny(text[:1], "*?/") }
