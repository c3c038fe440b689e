package web

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

// A draft is a schedule in the editor's terms.
type draft struct {
	stored         schedule.Info // zero for a new one
	asked          request.Schedule
	ruleType, rule string // stand for its cron, every, after_each and manual
	task           request.Template
}

// scheduleDraft returns the schedule that the page's URL names, or a new one. Its times are in its own zone, or else in the page's.
func (s *site) scheduleDraft(v *visit) (d *draft, err error) {
	d = &draft{ruleType: "cron", rule: "0 9 * * MON-FRI", asked: request.Schedule{Timezone: v.pageZone().String()}}
	if v.param("name") == "" {
		return d, nil
	}
	if d.stored, err = schedule.Get(v.Context(), s.Pool, v.param("name")); err != nil {
		return nil, err
	} else if d.stored.Sealed {
		return nil, &jobs.Error{Kind: jobs.ErrConflict, Detail: v.t("It is encrypted with a key that this server lacks.")}
	}
	zone, _ := s.Rules.ZoneOf(cmp.Or(d.stored.Timezone, d.asked.Timezone)) // Both have been checked.
	d.asked, d.task = asTyped(d.stored.Spec, cmp.Or(zone, time.UTC)), request.TemplateOf(d.stored.Task)
	switch d.rule = cmp.Or(d.asked.Cron, string(d.asked.Every), string(d.asked.AfterEach)); {
	case d.asked.Every != "":
		d.ruleType = "every"
	case d.asked.AfterEach != "":
		d.ruleType = "after_each"
	case d.asked.Manual:
		d.ruleType = "manual"
	}
	return d, nil
}

// asTyped is the inverse of [request.Schedule.Around].
func asTyped(spec schedule.Spec, zone *time.Location) request.Schedule {
	instant := func(t time.Time) request.Instant {
		if t.IsZero() {
			return ""
		}
		return request.Instant(t.In(zone).Format(time.RFC3339Nano))
	}
	typed := request.ScheduleOf(spec)
	typed.Timezone, typed.StartAt, typed.EndAt = zone.String(), instant(spec.StartAt), instant(spec.EndAt)
	typed.Paused, typed.Task, typed.Then = false, nil, nil
	return typed
}

// timing binds all of the editor but the task.
func (d *draft) timing() bindings {
	a := &d.asked
	a.Misfire, a.Overlap, a.WhenClosed = cmp.Or(a.Misfire, schedule.MisfireOnce), cmp.Or(a.Overlap, schedule.OverlapSkip), cmp.Or(a.WhenClosed, schedule.ClosedSkip)
	return bindings{
		bindText("kind", &d.ruleType), bindText("rule", &d.rule), bindText("timezone", &a.Timezone), bindText("dialect", &a.Dialect),
		bindText("start_at", &a.StartAt), bindText("initial_delay", &a.InitialDelay), bindText("end_at", &a.EndAt),
		bindText("misfire", &a.Misfire), bindText("overlap", &a.Overlap), bindText("shards", &a.Shards),
		bindText("schedule_calendar", &a.Calendar), bindText("when_closed", &a.WhenClosed),
		bindText("description", &a.Description), bindLines("children", &a.Children), bindText("alert_email", &a.AlertEmail),
	}
}

func (d *draft) values() url.Values { return slices.Concat(d.timing(), bindTemplate(&d.task)).values() }

// withTiming applies a form's timing, and returns the schedule with its stored tasks.
func (s *site) withTiming(v *visit, d *draft, form url.Values) (schedule.Spec, error) {
	if _, err := d.timing().apply(form); err != nil {
		return schedule.Spec{}, err
	}
	asked := d.asked
	asked.Cron, asked.Dialect, asked.Every, asked.AfterEach, asked.Manual = "", "", "", "", d.ruleType == "manual"
	switch {
	case asked.Manual:
	case d.rule == "":
		return schedule.Spec{}, jobs.Invalid("rule", "is missing")
	case d.ruleType == "every":
		asked.Every = request.Duration(d.rule)
	case d.ruleType == "after_each":
		asked.AfterEach = request.Duration(d.rule)
	default:
		asked.Cron, asked.Dialect = d.rule, d.asked.Dialect
	}
	if asked.Calendar == "" {
		asked.WhenClosed = ""
	}
	return asked.Around(v.Context(), s.Rules, d.stored.Spec)
}

// A preview is the firings that saving would lead to.
type preview struct {
	Firings []time.Time
	AtOnce  bool
	Paused  bool
	Problem string
}

func (s *site) preview(v *visit, d draft, form url.Values) preview {
	p := preview{Paused: d.stored.Paused}
	spec, err := s.withTiming(v, &d, form)
	if err == nil {
		p.Firings, err = schedule.Preview(v.Context(), s.Pool, spec, v.now, firingsShown)
	}
	if refusal, is := errors.AsType[*jobs.Error](s.shownIfAny(v, err)); is {
		refusal.Field = "" // The preview stands beside no field.
		p.Problem = v.explain(refusal, noLabels)
	}
	p.AtOnce = len(p.Firings) > 0 && !p.Firings[0].After(v.now)
	return p
}

func (s *site) showPreview(v *visit) (view, error) {
	d, err := s.scheduleDraft(v)
	if err != nil {
		return view{}, err
	}
	return view{template: "preview", Data: s.preview(v, *d, v.Form)}, nil
}

type editor struct {
	schedule.Info
	FollowUp  *work
	Executors []string
	Preview   preview
}

func (s *site) showEditor(v *visit) (view, error) {
	d, err := s.scheduleDraft(v)
	if err != nil {
		return view{}, err
	}
	e := editor{Info: d.stored, FollowUp: followUpOf(d.stored), Preview: s.preview(v, *d, v.edited())}
	page := view{template: "editor", Section: "schedules", Title: v.t("New schedule"), Data: &e, values: d.values()}
	if e.Name != "" {
		page.Title, page.Facts = v.t("Edit %s", e.Name), page.values
	}
	e.Executors, err = s.executorsFor(v)
	return page, err
}

func (s *site) saveSchedule(v *visit) (view, error) {
	ctx := v.Context()
	d, err := s.scheduleDraft(v)
	if err != nil {
		return view{}, err
	} else if err := v.unchanged(d.values()); err != nil {
		return view{}, err
	}
	spec, err := s.withTiming(v, d, v.PostForm)
	if err != nil {
		return view{}, err
	}
	if spec.Name == "" {
		spec.Name = v.field("new_name")
		if _, err := schedule.Get(ctx, s.Pool, spec.Name); !errors.Is(err, jobs.ErrNotFound) {
			return view{}, cmp.Or(err, nameTaken(v))
		}
	}
	if spec.Task, err = s.editedTask(v, d); err == nil {
		_, _, err = schedule.Put(ctx, s.Pool, spec)
	}
	return redirect("/schedule", "name", spec.Name), err
}

// editedTask keeps the stored task whole unless the form has changed it.
func (s *site) editedTask(v *visit, d *draft) (jobs.Spec, error) {
	changed, err := editTemplate(&d.task, v.PostForm)
	if err != nil || !changed && d.stored.Name != "" {
		return d.stored.Task, err
	}
	spec, err := d.task.Amend(v.Context(), s.Rules, d.stored.Task)
	return spec, jobs.Within("task", err)
}
