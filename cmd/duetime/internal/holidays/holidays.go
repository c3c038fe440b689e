// Package holidays reads a calendar's closed and open dates from an iCalendar file (RFC 5545).
package holidays

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	ics "github.com/arran4/golang-ical"

	"github.com/duetime/duetime/jobs/calendar"
)

const maxFile = 8 << 20

// Days are the dates of a file, sorted.
type Days struct {
	Closed, Open []string
	// Notes say what was left out or had to be guessed, each with the titles of its events.
	Notes []string
}

// reader gathers the days of one file.
type reader struct {
	zone        *time.Location
	since, last time.Time // the days for which repeating events are written out
	labelsRest  bool      // The file labels its days off, so its other events are not holidays.
	replaced    map[string][]time.Time

	closed, open map[string]bool
	notes        map[string][]string
}

// Read returns the days that a file's events cover. A time in UTC is taken to zone; any other is read as
// it is written. Repeating events are written out from a year before now to ten years after it.
func Read(file io.Reader, zone *time.Location, now time.Time) (Days, error) {
	parsed, err := parse(file)
	if err != nil {
		return Days{}, err
	}
	r := reader{
		zone: zone, since: time.Date(now.Year()-1, 1, 1, 0, 0, 0, 0, time.UTC), last: time.Date(now.Year()+10, 12, 31, 0, 0, 0, 0, time.UTC),
		replaced: map[string][]time.Time{}, closed: map[string]bool{}, open: map[string]bool{}, notes: map[string][]string{},
	}
	for _, todo := range parsed.Todos() {
		r.note("left out, as to-dos", event{&todo.ComponentBase})
	}
	// An event may change the meaning of one that comes before it.
	for _, step := range []func(event) error{r.survey, r.add} {
		for _, component := range parsed.Events() {
			e := event{&component.ComponentBase}
			if err := step(e); err != nil {
				return Days{}, fmt.Errorf("the event %.80q, of %.20s: %w", e.title(), e.text(ics.ComponentPropertyDtStart), err)
			}
		}
	}
	days := Days{Closed: slices.Sorted(maps.Keys(r.closed)), Open: slices.Sorted(maps.Keys(r.open))}
	for _, what := range slices.Sorted(maps.Keys(r.notes)) {
		titles := slices.Compact(slices.Sorted(slices.Values(r.notes[what])))
		days.Notes = append(days.Notes, what+": "+strings.Join(titles, ", "))
	}
	if len(days.Closed)+len(days.Open) == 0 {
		return days, errors.New("no event in it covers a whole day")
	}
	return days, nil
}

func parse(file io.Reader) (*ics.Calendar, error) {
	text, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxFile {
		return nil, fmt.Errorf("it is over the limit of %d MiB", maxFile>>20)
	}
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))
	switch {
	case !bytes.HasPrefix(text, []byte("BEGIN:VCALENDAR")):
		return nil, errors.New("it is not an iCalendar file in UTF-8, which starts with BEGIN:VCALENDAR")
	case !bytes.HasSuffix(text, []byte("END:VCALENDAR")):
		return nil, errors.New("it is cut short: it does not end with END:VCALENDAR")
	}
	return ics.ParseCalendarWithOptions(bytes.NewReader(text), ics.WithUnknownPropertyHandler(ics.AcceptUnknownPropertyHandler))
}

func (r *reader) note(what string, e event) {
	r.notes[what] = append(r.notes[what], fmt.Sprintf("%.60q", e.title()))
}

// survey learns what an event says of the others.
func (r *reader) survey(e event) error {
	r.labelsRest = r.labelsRest || e.labelledRest()
	instance := e.GetProperty(ics.ComponentPropertyRecurrenceId)
	if instance == nil {
		return nil
	} else if len(instance.ICalParameters["RANGE"]) > 0 {
		return errors.New("a RECURRENCE-ID with a RANGE cannot be read: export the series as separate events")
	}
	days, err := e.days(ics.ComponentPropertyRecurrenceId, r.zone)
	r.replaced[e.Id()] = append(r.replaced[e.Id()], days...)
	return err
}

func (r *reader) add(e event) error {
	if !utf8.ValidString(e.title()) { // In another encoding, a label would be missed.
		return errors.New("its title is not UTF-8: save the file so")
	}
	if cause := e.whyNoHoliday(r.labelsRest); cause != "" {
		r.note("left out, as "+cause, e)
		return nil
	}
	span, err := e.span(r.zone)
	if err != nil {
		return err
	}
	dates := r.closed
	switch {
	case e.labelledWork():
		if dates = r.open; !span.whole {
			r.note("open for the calendar's hours, not for their own", e)
		}
	case !span.whole:
		r.note("left out, as they cover only a part of a day", e)
		return nil
	case e.unclear():
		r.note("taken as closed, though they may be working days", e)
	}
	starts, err := r.starts(e, span.first)
	for _, start := range starts {
		for i := range span.days {
			if dates[start.AddDate(0, 0, i).Format(time.DateOnly)] = true; len(r.closed)+len(r.open) > calendar.MaxDates {
				return fmt.Errorf("with it the file has more than %d dates, which is a calendar's limit", calendar.MaxDates)
			}
		}
	}
	return err
}
