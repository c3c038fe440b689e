package holidays

import (
	"errors"
	"fmt"
	"strings"
	"time"

	ics "github.com/arran4/golang-ical"

	"github.com/duetime/duetime/jobs/when"
)

const day = 24 * time.Hour

// An event's times are what the clocks show, held in UTC, where every day has 24 hours.
type event struct{ *ics.ComponentBase }

func (e event) text(name ics.ComponentProperty) string {
	if property := e.GetProperty(name); property != nil {
		return strings.TrimSpace(property.Value)
	}
	return ""
}

func (e event) title() string { return e.text(ics.ComponentPropertySummary) }

// A span is the days that an event touches.
type span struct {
	first time.Time
	days  int
	whole bool // It covers all of each.
}

func (e event) span(zone *time.Location) (span, error) {
	start, isDate, err := parseTime(ics.ComponentPropertyDtStart, e.text(ics.ComponentPropertyDtStart), zone)
	if err != nil {
		return span{}, err
	}
	end, err := e.end(start, zone)
	switch {
	case err != nil:
		return span{}, err
	case end.Before(start):
		return span{}, errors.New("it ends before it starts")
	case isDate && end.Equal(start): // Many files end a single day so, though the end is not included.
		end = start.Add(day)
	case end.Hour() == 23 && end.Minute() == 59:
		end = end.Truncate(day).Add(day)
	}
	first := start.Truncate(day)
	return span{first, int((end.Sub(first)-1)/day) + 1, end.After(start) && first.Equal(start) && end.Truncate(day).Equal(end)}, nil
}

// end returns the first instant after the event, or its start if it names none.
func (e event) end(start time.Time, zone *time.Location) (time.Time, error) {
	if text := e.text(ics.ComponentPropertyDtEnd); text != "" {
		end, _, err := parseTime(ics.ComponentPropertyDtEnd, text, zone)
		return end, err
	}
	if text := e.text(ics.ComponentPropertyDuration); text != "" {
		length, err := when.ParseDuration(strings.TrimPrefix(text, "+"))
		if err != nil {
			return start, fmt.Errorf("its DURATION: %w", err)
		}
		return start.Add(length), nil
	}
	return start, nil
}

// days returns those that the properties of a name list.
func (e event) days(name ics.ComponentProperty, zone *time.Location) (days []time.Time, err error) {
	for _, property := range e.GetProperties(name) {
		for text := range strings.SplitSeq(property.Value, ",") {
			at, _, err := parseTime(name, strings.TrimSpace(text), zone)
			if err != nil {
				return nil, err
			}
			days = append(days, at.Truncate(day))
		}
	}
	return days, nil
}

// parseTime reads a DATE or a DATE-TIME. The library's own reading would depend on this machine's zone.
func parseTime(name ics.ComponentProperty, text string, zone *time.Location) (at time.Time, isDate bool, err error) {
	if at, err = time.Parse("20060102", text); err == nil {
		return at, true, nil
	}
	local, inUTC := strings.CutSuffix(text, "Z")
	if at, err = time.Parse("20060102T150405", local); err != nil {
		return at, false, fmt.Errorf("its %s, %.40q, is not a date such as 20270101, or a time such as 20270101T090000", name, text)
	}
	if _, offset := at.In(zone).Zone(); inUTC {
		at = at.Add(time.Duration(offset) * time.Second)
	}
	return at, false, nil
}
