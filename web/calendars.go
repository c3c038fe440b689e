package web

import (
	"cmp"
	"errors"
	"net/url"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/calendar"
)

func (s *site) calendarRoutes() {
	s.page("GET /calendars", reading, s.listCalendars)
	s.form("/calendar", reading, s.showCalendar, administering, s.changeCalendar)
}

// An openSpan ends at the zero time if it does not end.
type openSpan struct{ From, To time.Time }

// shownCalendar is a calendar with its next open spans. The first starts now if it is open.
type shownCalendar struct {
	calendar.Calendar
	Spans  []openSpan
	IsOpen bool
}

func calendarAt(c calendar.Calendar, now time.Time, spans int) shownCalendar {
	shown := shownCalendar{Calendar: c}
	for t := now; c.Name != "" && !t.IsZero() && len(shown.Spans) < spans; {
		if t = c.NextOpen(t); !t.IsZero() {
			span := openSpan{t, c.OpenUntil(t)}
			shown.Spans, shown.IsOpen, t = append(shown.Spans, span), shown.IsOpen || t.Equal(now), span.To
		}
	}
	return shown
}

type calendarList struct {
	Calendars []shownCalendar
	Pager     pager
}

func (s *site) listCalendars(v *visit) (view, error) {
	found, next, err := calendar.List(v.Context(), s.Pool, v.part())
	list := calendarList{Pager: pager{Next: next}}
	for _, c := range found {
		list.Calendars = append(list.Calendars, calendarAt(c, v.now, 1))
	}
	return view{template: "calendars", Section: "calendars", Title: v.t("Calendars"), Data: list, Refresh: 5 * time.Second}, err
}

func bindCalendar(c *request.Calendar) bindings {
	return bindings{
		bindText("timezone", &c.Timezone), bindList("weekdays", &c.Weekdays), bindText("hours", &c.Hours), bindList("closed", &c.Closed), bindList("open", &c.Open),
	}
}

// calendarDraft returns the calendar that the page's URL names, or a new one.
func (s *site) calendarDraft(v *visit) (stored calendar.Calendar, asked request.Calendar, err error) {
	if v.param("name") == "" {
		return stored, request.Calendar{Timezone: v.pageZone().String(), Weekdays: []string{"mon-fri"}}, nil
	}
	stored, err = calendar.Get(v.Context(), s.Pool, v.param("name"))
	return stored, request.CalendarOf(stored), err
}

func (s *site) showCalendar(v *visit) (view, error) {
	stored, asked, err := s.calendarDraft(v)
	var facts url.Values
	values := bindCalendar(&asked).values()
	if stored.Name != "" {
		facts = values
	}
	title, shown := cmp.Or(stored.Name, v.t("New calendar")), calendarAt(stored, v.now, firingsShown)
	return view{template: "calendar", Section: "calendars", Title: title, Data: shown, Facts: facts, values: values, Refresh: 5 * time.Second}, err
}

func (s *site) changeCalendar(v *visit) (view, error) {
	ctx := v.Context()
	stored, asked, err := s.calendarDraft(v)
	if err = cmp.Or(err, v.unchanged(bindCalendar(&asked).values())); err != nil {
		return view{}, err
	}
	name := cmp.Or(stored.Name, v.field("new_name"))
	if v.field("do") == "delete" {
		_, err = calendar.Delete(ctx, s.Pool, name)
		return redirect("/calendars"), err
	}
	if _, err := calendar.Get(ctx, s.Pool, name); stored.Name == "" && !errors.Is(err, jobs.ErrNotFound) {
		return view{}, cmp.Or(err, nameTaken(v))
	}
	if _, _ = bindCalendar(&asked).apply(v.PostForm); asked.Weekdays == nil { // Any text will do.
		asked.Weekdays = []string{} // The field lists the open days, so an empty one is none.
	}
	spec, err := asked.Parse(s.Rules, name)
	if err == nil {
		_, _, err = calendar.Put(ctx, s.Pool, spec)
	}
	return redirect("/calendar", "name", name), err
}
