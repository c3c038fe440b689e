package handlers

import (
	"context"
	"net/http"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/calendar"
)

func (a *api) calendarRoutes() {
	route(a, operation{route: "PUT /v1/calendars/{name}", id: "putCalendar", summary: "Create a calendar, or replace it under its pending tasks",
		scope: tokens.Admin, clusterWide: true, statuses: []int{http.StatusCreated, http.StatusOK}}, a.putCalendar)
	route(a, operation{route: "GET /v1/calendars", id: "listCalendars", summary: "List calendars in order of name", scope: tokens.Read}, a.listCalendars)
	route(a, operation{route: "GET /v1/calendars/{name}", id: "getCalendar", summary: "Read a calendar", scope: tokens.Read}, a.getCalendar)
	route(a, operation{route: "DELETE /v1/calendars/{name}", id: "deleteCalendar", summary: "Delete a calendar that nothing uses",
		scope: tokens.Admin, clusterWide: true}, a.deleteCalendar)
}

// storedCalendar is a calendar as the API shows it.
type storedCalendar struct {
	Name string `json:"name"`
	request.Calendar

	IsOpen   bool     `json:"is_open" doc:"Whether it is open now."`
	OpensAt  *instant `json:"opens_at" doc:"While it is closed, when it next opens; null if it has no more open time."`
	ClosesAt *instant `json:"closes_at" doc:"When its present or next open span ends; null if it stays open."`

	CreatedAt  instant  `json:"created_at"`
	CreatedBy  *string  `json:"created_by"`
	ModifiedAt *instant `json:"modified_at"`
	ModifiedBy *string  `json:"modified_by"`
}

func calendarOf(c calendar.Calendar, now time.Time) storedCalendar {
	opens := c.NextOpen(now)
	shown := storedCalendar{
		Name: c.Name, Calendar: request.CalendarOf(c), IsOpen: opens.Equal(now),
		CreatedAt: instantOf(c.CreatedAt), CreatedBy: orNull(c.CreatedBy), ModifiedAt: instantOrNull(c.ModifiedAt), ModifiedBy: orNull(c.ModifiedBy),
	}
	if !opens.IsZero() {
		shown.ClosesAt = instantOrNull(c.OpenUntil(opens))
	}
	if !shown.IsOpen {
		shown.OpensAt = instantOrNull(opens)
	}
	return shown
}

// showCalendar shows the result of a call, by the database's clock.
func (a *api) showCalendar(ctx context.Context, c calendar.Calendar, err error) (storedCalendar, error) {
	if err != nil {
		return storedCalendar{}, err
	}
	now, err := jobs.Now(ctx, a.Pool)
	return calendarOf(c, now), err
}

func (a *api) putCalendar(ctx context.Context, in *named[request.Calendar]) (*reply[storedCalendar], error) {
	spec, err := in.JSON.Parse(a.Rules, in.Name)
	if err != nil {
		return nil, err
	}
	c, created, err := calendar.Put(ctx, a.Pool, spec)
	shown, err := a.showCalendar(ctx, c, err)
	return createdOr(created, shown), err
}

func (a *api) getCalendar(ctx context.Context, in *pathName) (*reply[storedCalendar], error) {
	c, err := calendar.Get(ctx, a.Pool, in.Name)
	shown, err := a.showCalendar(ctx, c, err)
	return ok(shown), err
}

func (a *api) deleteCalendar(ctx context.Context, in *pathName) (*reply[storedCalendar], error) {
	c, err := calendar.Delete(ctx, a.Pool, in.Name)
	shown, err := a.showCalendar(ctx, c, err)
	return ok(shown), err
}

type calendarPage struct {
	Items      []storedCalendar `json:"items" nullable:"false"`
	NextCursor *string          `json:"next_cursor" doc:"Null on the last page."`
}

func (a *api) listCalendars(ctx context.Context, in *pageQuery) (*reply[calendarPage], error) {
	found, next, err := calendar.List(ctx, a.Pool, jobs.Page{Limit: in.Limit, Cursor: in.Cursor})
	if err != nil {
		return nil, err
	}
	now, err := jobs.Now(ctx, a.Pool)
	items := listOf(found, func(c calendar.Calendar) storedCalendar { return calendarOf(c, now) }).Items
	return ok(calendarPage{items, orNull(next)}), err
}
