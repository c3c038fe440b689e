package when

import (
	"regexp"
	"strings"
	"time"

	"github.com/duetime/duetime/internal/message"
)

// otherDate has the two forms of a date that no instant is written in: 20270105, and 2027年1月5日.
var otherDate = regexp.MustCompile(`^(\d{4})(\d\d)(\d\d)$|^(\d{4}) ?年 ?(\d\d?) ?月 ?(\d\d?) ?[日号]?$`)

// ParseDate reads a day, and returns its midnight in UTC. It takes the dates
// that [ParseInstant] does, and also 20270105 and 2027年1月5日.
func ParseDate(text string) (time.Time, error) {
	if err := checkLength(text); err != nil {
		return time.Time{}, err
	}
	s := otherDate.ReplaceAllString(strings.ToUpper(strings.TrimSpace(text)), "$1$4-$2$5-$3$6")
	switch {
	case !yearFirst.MatchString(s) && !yearLast.MatchString(s):
		return time.Time{}, message.Errorf("%q is not a date: write it like 2027-01-05", text)
	case strings.Contains(s, ":"):
		return time.Time{}, message.Errorf("%q has a time of day: give only the date", text)
	}
	day, err := parseInstant(s, time.UTC)
	if err != nil {
		return time.Time{}, message.Errorf("%q %w", text, err)
	}
	return day, nil
}
