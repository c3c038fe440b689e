package apply

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/calendar"
)

func calendarKind(rules request.Rules) kind[calendar.Calendar, request.Calendar] {
	return kind[calendar.Calendar, request.Calendar]{
		name: "calendars",
		list: func(ctx context.Context, db jobs.DB) (map[string]calendar.Calendar, error) {
			return everyPage(func(page jobs.Page) ([]calendar.Calendar, string, error) { return calendar.List(ctx, db, page) },
				func(c calendar.Calendar) string { return c.Name })
		},
		show: request.CalendarOf,
		put: func(ctx context.Context, tx pgx.Tx, name string, body request.Calendar, _ calendar.Calendar) (now calendar.Calendar, _ []string, _ error) {
			spec, err := body.Parse(rules, name)
			if err == nil {
				now, _, err = calendar.Put(ctx, tx, spec)
			}
			return now, nil, err
		},
		remove: func(ctx context.Context, tx pgx.Tx, old calendar.Calendar) error {
			_, err := calendar.Delete(ctx, tx, old.Name)
			return err
		},
	}
}
