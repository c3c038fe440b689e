package calendar

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/duetime/duetime/jobs"
)

const maxSpans = 48

// A span is its start and its end, in seconds from an open day's midnight. One that ends on the next day ends after 86,400.
type span [2]int

const clockPattern = `(\d\d?)[:：]([0-5]\d)(?:[:：]([0-5]\d))?`

var spanPattern = regexp.MustCompile(`^` + clockPattern + `\s*(?:[-–—~～至]|to|\.\.)\s*` + clockPattern + `$`)

func parseHours(text string) (spans []span, err error) {
	parts := strings.FieldsFunc(cmp.Or(text, "00:00-24:00"), func(r rune) bool { return strings.ContainsRune(",;，；、", r) })
	if len(parts) == 0 || len(parts) > maxSpans {
		return nil, jobs.Invalid("hours", "must be 1 to %d spans, and is %d", maxSpans, len(parts))
	}
	for _, part := range parts {
		s, err := parseSpan(strings.TrimSpace(part))
		if err != nil {
			return nil, err
		}
		spans = append(spans, s)
	}
	slices.SortFunc(spans, func(a, b span) int { return slices.Compare(a[:], b[:]) })
	return slices.Compact(spans), nil
}

func parseSpan(text string) (span, error) {
	m := spanPattern.FindStringSubmatch(text)
	if m == nil {
		return span{}, jobs.Invalid("hours", "%.80q is not a span on the 24-hour clock, such as 08:00-22:00 or 22:00-06:00", text)
	}
	from, to := seconds(m[1:4]), seconds(m[4:7])
	switch {
	case from >= secondsInDay || to > secondsInDay:
		return span{}, jobs.Invalid("hours", "%q has a time of day that does not exist: a span starts before 24:00, and ends by then", text)
	case from == to:
		return span{}, jobs.Invalid("hours", "%q ends as it starts, so it would never be open: all day is 00:00-24:00", text)
	case to < from:
		to += secondsInDay
	}
	return span{from, to}, nil
}

// seconds adds up the hour, minute and second that clockPattern has matched.
func seconds(clock []string) (total int) {
	for _, digits := range clock {
		n, _ := strconv.Atoi(cmp.Or(digits, "0"))
		total = total*60 + n
	}
	return total
}

func formatHours(spans []span) string {
	texts := make([]string, len(spans))
	for i, s := range spans {
		texts[i] = formatClock(s[0]) + "-" + formatClock(s[1])
	}
	return strings.Join(texts, ",")
}

func formatClock(second int) string {
	if second > secondsInDay {
		second -= secondsInDay
	}
	return strings.TrimSuffix(fmt.Sprintf("%02d:%02d:%02d", second/3600, second/60%60, second%60), ":00")
}
