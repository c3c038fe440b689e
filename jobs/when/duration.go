package when

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/duetime/duetime/internal/message"
)

const (
	day  = 24 * time.Hour
	week = 7 * day

	// tenYears has room for the three leap days that a decade can hold.
	tenYears = 3653 * day

	decimal = `(\d+(?:\.\d+)?|\.\d+)`
)

var (
	bareNumber = regexp.MustCompile(`^` + decimal + `$`)
	firstTerm  = regexp.MustCompile(`^` + decimal + ` ?(\pL+) ?`)
	isoPeriod  = regexp.MustCompile(strings.ReplaceAll(
		`^P(?:#Y)?(?:#M)?(?:#W)?(?:#D)?(?:T(?:#H)?(?:#M)?(?:#S)?)?$`, "#", decimal))

	errNotDuration = errors.New("is not a duration: write it like 90s, 1h30m, 7d or PT30M")
	errCalendar    = errors.New("counts months or years, whose length varies: use days, as in 30d")
)

// ParseDuration reads a length of time such as 90s, 1h30m, 1.5h, 7d, 2w,
// "1 day 12 hours" or the ISO 8601 PT30M. A day is 24 hours. It refuses a bare
// number, months and years, a negative length, and one past ten years.
func ParseDuration(text string) (time.Duration, error) {
	d, err := ParseShift(text)
	if d < 0 {
		return 0, message.Errorf("%q is negative: give a duration of zero or more", text)
	}
	return d, err
}

// ParseShift is [ParseDuration] with an optional sign, which applies to the
// whole: -1h30m is ninety minutes earlier.
func ParseShift(text string) (time.Duration, error) {
	if err := checkLength(text); err != nil {
		return 0, err
	}
	s, negative := strings.CutPrefix(strings.TrimSpace(text), "-")
	if !negative {
		s = strings.TrimPrefix(s, "+")
	}
	d, err := parseUnsigned(strings.Join(strings.Fields(s), " "))
	if err != nil {
		return 0, message.Errorf("%q %w", text, err)
	}
	if negative {
		return -d, nil
	}
	return d, nil
}

// FormatDuration writes d without its zero parts, in units up to days: 7d,
// 1h30m, 1.5s. [ParseShift] reads the result back exactly, up to its limit.
func FormatDuration(d time.Duration) string {
	if d == 0 {
		return "0s"
	}
	var text string
	if d < 0 {
		text = "-"
	}
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if n := int64((d / unit.size).Abs()); n > 0 {
			text += fmt.Sprint(n, unit.name)
		}
		d %= unit.size
	}
	if d != 0 {
		text += d.Abs().String()
	}
	return text
}

// A term is one number with its unit: the 1.5 hours of 1d1.5h.
type term struct {
	number string
	unit   time.Duration
}

func parseUnsigned(s string) (time.Duration, error) {
	if bareNumber.MatchString(s) {
		return 0, message.Errorf("has no unit: write %[1]ss for seconds, or use ms, m, h or d", s)
	}
	split := plainTerms
	if strings.HasPrefix(s, "P") || strings.HasPrefix(s, "p") {
		split = isoTerms
	}
	terms, err := split(s)
	if err != nil {
		return 0, err
	}
	if len(terms) == 0 {
		return 0, errNotDuration
	}

	// Rationals neither round a decimal fraction nor overflow.
	total := new(big.Rat)
	for _, t := range terms {
		n, ok := new(big.Rat).SetString(t.number)
		if !ok {
			return 0, errNotDuration
		}
		total.Add(total, n.Mul(n, big.NewRat(int64(t.unit), 1)))
	}
	if total.Cmp(big.NewRat(int64(tenYears), 1)) > 0 {
		return 0, errors.New("is more than ten years: check its unit")
	}
	return time.Duration(new(big.Int).Quo(total.Num(), total.Denom()).Int64()), nil
}

func plainTerms(s string) ([]term, error) {
	var terms []term
	for s != "" {
		m := firstTerm.FindStringSubmatch(s)
		if m == nil {
			return nil, errNotDuration
		}
		s = s[len(m[0]):]
		// Months would come first and not be followed by seconds, so the M of
		// 1H30M and of 1M30S can only be minutes.
		if m[2] == "M" && len(terms) == 0 && !startsWithSeconds(s) {
			return nil, message.Errorf("could be minutes or months: write %sm for minutes, or count days", m[1])
		}
		unit, err := unitNamed(m[2])
		if err != nil {
			return nil, err
		}
		terms = append(terms, term{m[1], unit})
	}
	return terms, nil
}

func startsWithSeconds(s string) bool {
	m := firstTerm.FindStringSubmatch(s)
	if m == nil {
		return false
	}
	unit, err := unitNamed(m[2])
	return err == nil && unit == time.Second
}

func unitNamed(name string) (time.Duration, error) {
	switch strings.ToLower(name) {
	case "ns":
		return time.Nanosecond, nil
	case "us", "µs", "μs": // the micro sign and the Greek letter
		return time.Microsecond, nil
	case "ms", "msec", "millis", "millisecond", "milliseconds":
		return time.Millisecond, nil
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, nil
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, nil
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, nil
	case "d", "day", "days":
		return day, nil
	case "w", "wk", "wks", "week", "weeks":
		return week, nil
	case "mo", "mon", "mos", "month", "months", "y", "yr", "yrs", "year", "years":
		return 0, errCalendar
	}
	return 0, message.Errorf("has the unknown unit %q: use ms, s, m, h, d or w", name)
}

func isoTerms(s string) ([]term, error) {
	// ISO 8601 allows a decimal comma.
	s = strings.NewReplacer(" ", "", ",", ".").Replace(strings.ToUpper(s))
	m := isoPeriod.FindStringSubmatch(s)
	if m == nil || strings.HasSuffix(s, "T") {
		return nil, errNotDuration
	}
	// Some libraries write every part, as in P0Y0M7D.
	if strings.Trim(m[1]+m[2], "0.") != "" {
		return nil, errCalendar
	}
	var terms []term
	for i, unit := range []time.Duration{week, day, time.Hour, time.Minute, time.Second} {
		if number := m[3+i]; number != "" {
			terms = append(terms, term{number, unit})
		}
	}
	return terms, nil
}
