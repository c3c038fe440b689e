package when

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/duetime/duetime/internal/message"
)

// ErrNoZone is wrapped by the error for a local time that was given without a
// zone, so that the caller can say where a zone is set.
var ErrNoZone = errors.New("names no time zone")

const (
	compactLayout = "20060102150405"

	clockAndOffset = `(?:(?:T|,? )(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?: ?([AP]M))?` +
		` ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?$`
)

// Both date patterns capture three date parts, then hour, minute, second,
// fraction, AM or PM, and offset.
var (
	yearFirst = regexp.MustCompile(`^(\d{4})[-/.](\d\d?)[-/.](\d\d?)` + clockAndOffset)
	yearLast  = regexp.MustCompile(`^(\d\d?)[-/.](\d\d?)[-/.](\d{4})` + clockAndOffset)

	fourteenDigits = regexp.MustCompile(`^\d{14}$`)
	roundedNumber  = regexp.MustCompile(`^\d[.,]\d+E\+?\d+$`)

	errNotInstant = errors.New("is not a time: write it like 2027-01-05T09:30:00Z, or as Unix seconds or milliseconds")
)

// ParseInstant reads a point in time and returns it in UTC. It takes RFC 3339
// (also in lower case, with a space for T, without seconds, or with +0800), a
// Unix time in seconds or milliseconds, and the spreadsheet forms that have one
// reading, such as 2027/1/5 9:30 and 25.12.2027 18:00. A date alone is its
// midnight.
//
// Text with no offset is local to zone; if zone is nil the error wraps
// [ErrNoZone]. A local time that a clock change skips or repeats is refused.
func ParseInstant(text string, zone *time.Location) (time.Time, error) {
	if err := checkLength(text); err != nil {
		return time.Time{}, err
	}
	t, err := parseInstant(strings.ToUpper(strings.Join(strings.Fields(text), " ")), zone)
	if err != nil {
		return time.Time{}, message.Errorf("%q %w", text, err)
	}
	if t.Year() < 1 || t.Year() > 9999 {
		return time.Time{}, fmt.Errorf("%q is outside the years 1 to 9999", text)
	}
	return t, nil
}

// ParseCompact reads a yyyyMMddHHmmss time that is local to zone, under the
// same rules as [ParseInstant].
func ParseCompact(text string, zone *time.Location) (time.Time, error) {
	if err := checkLength(text); err != nil {
		return time.Time{}, err
	}
	s := strings.TrimSpace(text)
	if !fourteenDigits.MatchString(s) {
		return time.Time{}, fmt.Errorf("%q is not yyyyMMddHHmmss: give 14 digits, such as 20270105093000", text)
	}
	wall, err := time.Parse(compactLayout, s)
	if err != nil {
		return time.Time{}, fmt.Errorf("%q is no real date and time when read as yyyyMMddHHmmss", text)
	}
	t, err := inZone(wall, zone)
	if err != nil {
		return time.Time{}, message.Errorf("%q %w", text, err)
	}
	return t, nil
}

// FormatInstant writes t as RFC 3339 in UTC, cut to the millisecond.
func FormatInstant(t time.Time) string {
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

func parseInstant(s string, zone *time.Location) (time.Time, error) {
	if bareNumber.MatchString(s) {
		return parseUnix(s)
	}
	if roundedNumber.MatchString(s) {
		return time.Time{}, errors.New("is a number that may have been rounded, as spreadsheets do: give all its digits")
	}
	if m := yearFirst.FindStringSubmatch(s); m != nil {
		return onDate(number(m[1]), number(m[2]), number(m[3]), m[4:], zone)
	}
	m := yearLast.FindStringSubmatch(s)
	if m == nil {
		return time.Time{}, errNotInstant
	}
	month, date := number(m[1]), number(m[2])
	if month != date && max(month, date) <= 12 {
		return time.Time{}, errors.New("is ambiguous, since the day or the month may come first: write the date as year-month-day")
	}
	return onDate(number(m[3]), min(month, date), max(month, date), m[4:], zone)
}

// parseUnix tells the unit by the number of digits. Ten and thirteen cover the
// years 2001 to 2286; any other count is more likely a date or a delay.
func parseUnix(s string) (time.Time, error) {
	whole, fraction, _ := strings.Cut(s, ".")
	if n, err := strconv.ParseInt(whole, 10, 64); err == nil && whole[0] != '0' {
		switch len(whole) {
		case 10:
			return time.Unix(n, int64(nanoseconds(fraction))).UTC(), nil
		case 13:
			return time.UnixMilli(n).Add(time.Duration(nanoseconds(fraction) / 1000)).UTC(), nil
		}
	}
	if wall, err := time.Parse(compactLayout, s); err == nil {
		return time.Time{}, fmt.Errorf("looks like yyyyMMddHHmmss, not a Unix time: write it as %s", wall.Format(time.DateTime))
	}
	return time.Time{}, errors.New("is no plausible Unix time: seconds have 10 digits and milliseconds 13; write a date like 2027-01-05T09:30:00Z")
}

// onDate combines a date with the captures of clockAndOffset.
func onDate(year, month, date int, clock []string, zone *time.Location) (time.Time, error) {
	hour, minute, second := number(clock[0]), number(clock[1]), number(clock[2])
	fraction, half, offset := clock[3], clock[4], clock[5]
	if hour > 23 || minute > 59 || second > 59 || half != "" && (hour < 1 || hour > 12) {
		return time.Time{}, errors.New("has a time of day that does not exist")
	}
	switch half {
	case "AM":
		hour %= 12
	case "PM":
		hour = hour%12 + 12
	}
	wall := time.Date(year, time.Month(month), date, hour, minute, second, nanoseconds(fraction), time.UTC)
	if int(wall.Month()) != month || wall.Day() != date {
		return time.Time{}, errors.New("has a date that does not exist")
	}

	switch offset {
	case "":
		return inZone(wall, zone)
	case "Z", "UTC", "GMT":
		return wall, nil
	}
	hours, minutes := number(offset[1:3]), number(strings.TrimPrefix(offset[3:], ":"))
	if hours > 23 || minutes > 59 {
		return time.Time{}, errors.New("has an offset that does not exist")
	}
	east := time.Duration(hours)*time.Hour + time.Duration(minutes)*time.Minute
	if offset[0] == '-' {
		east = -east
	}
	return wall.Add(-east), nil
}

// number reads a few digits that a pattern has matched; none are zero.
func number(digits string) int {
	n, _ := strconv.Atoi(cmp.Or(digits, "0"))
	return n
}

func nanoseconds(fraction string) int {
	return number((fraction + "000000000")[:9])
}
