package holidays

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	ics "github.com/arran4/golang-ical"
	"github.com/teambition/rrule-go"
)

// starts returns the first day of each of an event's instances.
func (r *reader) starts(e event, first time.Time) ([]time.Time, error) {
	if e.HasProperty(ics.ComponentPropertyExrule) {
		return nil, errors.New("an EXRULE cannot be read: list its days as EXDATE")
	}
	starts, addedErr := e.days(ics.ComponentPropertyRdate, r.zone)
	excluded, excludedErr := e.days(ics.ComponentPropertyExdate, r.zone)
	if err := cmp.Or(addedErr, excludedErr); err != nil {
		return nil, err
	}
	if !e.HasProperty(ics.ComponentPropertyRecurrenceId) {
		excluded = append(excluded, r.replaced[e.Id()]...)
	}
	rules := e.GetProperties(ics.ComponentPropertyRrule)
	if len(rules) == 0 || !first.Before(r.since) {
		starts = append(starts, first)
	}
	for _, rule := range rules {
		repeats, err := r.repeats(e, rule.Value, first)
		if err != nil {
			return nil, fmt.Errorf("its RRULE, %.80q, cannot be read: %w", rule.Value, err)
		}
		starts = append(starts, repeats...)
	}
	return slices.DeleteFunc(starts, func(start time.Time) bool { return slices.ContainsFunc(excluded, start.Equal) }), nil
}

func (r *reader) repeats(e event, text string, first time.Time) ([]time.Time, error) {
	option, err := rrule.StrToROptionInLocation(strings.ToUpper(strings.Trim(text, "; ")), r.zone)
	if err != nil {
		return nil, err
	} else if option.Freq > rrule.DAILY {
		return nil, errors.New("it repeats within a day")
	}
	option.Dtstart, option.Byhour, option.Byminute, option.Bysecond = first, nil, nil, nil
	if !option.Until.IsZero() {
		year, month, date := option.Until.In(r.zone).Date()
		option.Until = time.Date(year, month, date, 0, 0, 0, 0, time.UTC)
	}
	rule, err := rrule.NewRRule(*option)
	if err != nil {
		return nil, err
	}
	if !rule.After(r.last, false).IsZero() {
		r.note(fmt.Sprintf("repeated only to the end of %d", r.last.Year()), e)
	}
	return rule.Between(r.since, r.last, true), nil
}
