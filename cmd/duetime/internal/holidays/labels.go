package holidays

import (
	"regexp"
	"strings"

	ics "github.com/arran4/golang-ical"
)

// Feeds of mainland China's holidays also list the weekend days that are worked in exchange.
// They tell the two apart by their titles, as in 春节（休）and 春节（班）, or by a property of Apple's.
const appleProperty = "X-APPLE-SPECIAL-DAY"

var (
	workLabel = regexp.MustCompile(`[补補上调調]班|(^|\P{Han})班($|\P{Han})`)
	noWork    = regexp.MustCompile(`(不|不用|[无無][需须須]?)[补補上调調]班`)
	restLabel = regexp.MustCompile(`(^|\P{Han})休($|\P{Han})`)
	restWord  = regexp.MustCompile(`[休假]`)
	// eitherWay are words that feeds use for both sorts of day.
	eitherWay = regexp.MustCompile(`班|[调調]休`)
)

func (e event) labelledWork() bool {
	return e.text(appleProperty) == "ALTERNATE-WORKDAY" || workLabel.MatchString(noWork.ReplaceAllString(e.title(), ""))
}

func (e event) labelledRest() bool {
	return e.text(appleProperty) == "WORK-HOLIDAY" || restLabel.MatchString(e.title())
}

func (e event) unclear() bool { return !e.labelledRest() && eitherWay.MatchString(e.title()) }

// whyNoHoliday returns the cause if the event neither closes nor opens its days.
func (e event) whyNoHoliday(fileLabelsRest bool) string {
	switch {
	case strings.EqualFold(e.text(ics.ComponentPropertyStatus), "CANCELLED"):
		return "cancelled"
	case e.labelledWork() || e.labelledRest():
		return ""
	case strings.Contains(e.text(ics.ComponentPropertyDescription), "To hide observances"): // as Google's feeds say
		return "observances, which are no public holidays"
	case fileLabelsRest && !restWord.MatchString(e.title()):
		return "they lack the 休 or 班 that the file marks its days with"
	}
	return ""
}
