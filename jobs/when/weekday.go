package when

import (
	"cmp"
	"strings"
	"time"

	"github.com/duetime/duetime/internal/message"
)

// ParseWeekdays reads a day of the week in English, such as mon or Monday, or a range of them, such as mon-fri or sun-thu.
func ParseWeekdays(text string) ([]time.Weekday, error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, firstErr := parseWeekday(from)
	last, lastErr := parseWeekday(to)
	if err := cmp.Or(firstErr, lastErr); err != nil {
		return nil, err
	}
	days := []time.Weekday{first}
	for day := first; day != last; {
		day = (day + 1) % 7
		days = append(days, day)
	}
	return days, nil
}

// parseWeekday takes no number, since tools disagree on which day is the first.
func parseWeekday(text string) (time.Weekday, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	for day := range time.Saturday + 1 {
		if len(name) >= 3 && strings.HasPrefix(strings.ToLower(day.String()), name) {
			return day, nil
		}
	}
	return 0, message.Errorf("%.20q is not a day of the week: write mon, tue, wed, thu, fri, sat or sun, or a range such as mon-fri", text)
}

// FormatWeekdays writes each day as mon, tue and so on. The list is never nil.
func FormatWeekdays(days []time.Weekday) []string {
	names := make([]string, len(days))
	for i, day := range days {
		names[i] = strings.ToLower(day.String()[:3])
	}
	return names
}
