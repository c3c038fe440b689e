package apply

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
	"github.com/duetime/duetime/jobs/webhook"
)

func scheduleKind(rules request.Rules) kind[schedule.Info, request.Schedule] {
	return kind[schedule.Info, request.Schedule]{
		name: "schedules", list: listSchedules, settle: settleSchedule, uses: usedBy,
		show: func(s schedule.Info) request.Schedule { return request.ScheduleOf(s.Spec) },
		put: func(ctx context.Context, tx pgx.Tx, name string, body request.Schedule, old schedule.Info) (now schedule.Info, secrets []string, err error) {
			spec, err := body.Amend(ctx, rules, name, old.Spec)
			if err != nil {
				return now, nil, err
			}
			now, _, err = schedule.Put(ctx, tx, spec)
			if secrets = changedSecrets("task", old.Task, now.Task); old.Then != nil && now.Then != nil {
				secrets = append(secrets, changedSecrets("then", *old.Then, *now.Then)...)
			}
			return now, secrets, err
		},
		remove: func(ctx context.Context, tx pgx.Tx, old schedule.Info) error {
			if old.CreatedBy == "" {
				return keep("a program has declared it, with no token")
			}
			_, err := schedule.Delete(ctx, tx, old.Name)
			return err
		},
		sealed: func(s schedule.Info) bool { return s.Sealed },
	}
}

func listSchedules(ctx context.Context, db jobs.DB) (map[string]schedule.Info, error) {
	return everyPage(func(page jobs.Page) ([]schedule.Info, string, error) { return schedule.List(ctx, db, "", page) },
		func(s schedule.Info) string { return s.Name })
}

func settleSchedule(body *request.Schedule, old schedule.Info) (note string) {
	if body.Task != nil {
		keepBytes(&body.Task.Payload, old.Task.RawPayload)
	}
	if body.Then != nil && old.Then != nil {
		keepBytes(&body.Then.Payload, old.Then.RawPayload)
	}
	switch {
	case old.Paused && !body.Paused:
		note = "it stays paused until it is resumed"
	case body.Paused && !old.Paused:
		note = "it is not paused: paused counts only when a schedule is created"
	}
	body.Paused = old.Paused
	return note
}

func usedBy(s request.Schedule) []reference {
	used := []reference{{"calendars", s.Calendar}}
	for _, t := range []*request.Template{cmp.Or(s.Task, new(request.Template)), &cmp.Or(s.Then, new(request.FollowUp)).Template} {
		used = append(used, reference{"calendars", t.Calendar}, reference{"endpoints", t.Endpoint}, reference{"queues", t.Queue}, reference{"functions", t.Executor})
	}
	for _, child := range s.Children.List() {
		used = append(used, reference{"schedules", child})
	}
	return slices.DeleteFunc(used, func(r reference) bool { return r.name == "" })
}

// changedSecrets returns the fields of a task that are hidden both before and after, and have another value.
func changedSecrets(task string, before, after jobs.Spec) (fields []string) {
	old, oldErr := webhook.Read(before.Content)
	now, nowErr := webhook.Read(after.Content)
	if oldErr != nil || nowErr != nil {
		return nil
	}
	if from, to := passwordOf(old.URL), passwordOf(now.URL); from != nil && to != nil && *from != *to {
		fields = append(fields, task+".url")
	}
	for _, name := range slices.Sorted(maps.Keys(now.Headers)) {
		if value, had := old.Headers[name]; had && value != now.Headers[name] {
			fields = append(fields, task+".headers."+name)
		}
	}
	return fields
}

// passwordOf returns nil for a URL that has none.
func passwordOf(address string) *string {
	if u, err := url.Parse(address); err == nil {
		if password, has := u.User.Password(); has {
			return &password
		}
	}
	return nil
}
