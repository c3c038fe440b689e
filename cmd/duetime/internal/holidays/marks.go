package holidays

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	ics "github.com/arran4/golang-ical"
)

// Feeds of mainland China's holidays also list the weekend days that are worked in exchange.
// They tell the two apart by their titles, as in 春节（休）and 春节（班）, or by a property of Apple's.
const appleMark = "X-APPLE-SPECIAL-DAY"

var (
	workMark = regexp.MustCompile(`[补補上调調]班|(^|\P{Han})班($|\P{Han})`)
	noWork   = regexp.MustCompile(`(不|不用|[无無][需须須]?)[补補上调調]班`)
	restMark = regexp.MustCompile(`(^|\P{Han})休($|\P{Han})`)
	restWord = regexp.MustCompile(`[休假]`)
	// eitherWay are words that feeds use for both sorts of day.
	eitherWay = regexp.MustCompile(`班|[调調]休`)
)

// checkTitle refuses one in another encoding, in which a mark would be missed.
func (e event) checkTitle() error {
	if !utf8.ValidString(e.title()) {
		return errors.New("its title is not UTF-8: save the file so")
	}
	return nil
}

func (e event) markedAsWork() bool {
	return e.text(appleMark) == "ALTERNATE-WORKDAY" || workMark.MatchString(noWork.ReplaceAllString(e.title(), ""))
}

func (e event) markedAsRest() bool {
	return e.text(appleMark) == "WORK-HOLIDAY" || restMark.MatchString(e.title())
}

func (e event) unclear() bool { return !e.markedAsRest() && eitherWay.MatchString(e.title()) }

// whyNoHoliday returns the cause if the event neither closes nor opens its days.
func (e event) whyNoHoliday(fileMarksRest bool) string {
	switch {
	case strings.EqualFold(e.text(ics.ComponentPropertyStatus), "CANCELLED"):
		return "cancelled"
	case e.markedAsWork() || e.markedAsRest():
		return ""
	case strings.Contains(e.text(ics.ComponentPropertyDescription), "To hide observances"): // as Google's feeds say
		return "observances, which are no public holidays"
	case fileMarksRest && !restWord.MatchString(e.title()):
		return "they lack the 休 or 班 that the file marks its days with"
	}
	return ""
}
