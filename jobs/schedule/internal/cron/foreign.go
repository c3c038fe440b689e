package cron

import (
	"regexp"
	"strings"

	"github.com/duetime/duetime/internal/message"
)

var (
	zonePrefix = regexp.MustCompile(`(?is)^\s*(?:CRON_)?TZ\s*=\s*["']?([^\s"']+)["']?\s+(\S.*)$`)
	awsCall    = regexp.MustCompile(`(?is)^\s*(cron|rate)\s*\((.*)\)\s*$`)
	awsYears   = regexp.MustCompile(`^(\*|\d{4})`)
)

// CutZone takes a leading CRON_TZ=zone or TZ=zone off expr. If there is none,
// zone is empty and rest is expr.
func CutZone(expr string) (zone, rest string) {
	if match := zonePrefix.FindStringSubmatch(expr); match != nil {
		return match[1], match[2]
	}
	return "", expr
}

// RefuseAWS returns an error that gives the right form if expr is written for
// AWS, whose six fields run from the minute to the year. [Parse] would take the
// first for seconds. The two can be told apart because AWS needs a ? in its third
// or fifth field, which to Spring and Quartz are the hour and the month.
//
// This is not part of Parse, since such expressions may be stored, and must go
// on firing as they have.
func RefuseAWS(expr string) error {
	fields := strings.Fields(expr)
	call := awsCall.FindStringSubmatch(expr)
	switch {
	case len(expr) > maxLength:
		return nil // Parse refuses it.
	case call != nil && strings.EqualFold(call[1], "rate"):
		return message.Errorf("%q is a fixed rate in AWS's form: give every, such as 5m, in place of cron", expr)
	case call != nil:
		fields = strings.Fields(call[2])
	}
	if len(fields) != 6 || call == nil && (fields[2] != "?" && fields[4] != "?" || !awsYears.MatchString(fields[5])) {
		return nil
	}
	return message.Errorf("%q is in AWS's form, which starts with the minute: put the second first, as in %q, which is the quartz dialect",
		expr, "0 "+strings.Join(fields, " "))
}
