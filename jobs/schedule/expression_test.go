package schedule_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/schedule"
)

var newYear = time.Date(2027, 1, 1, 1, 0, 0, 0, time.UTC) // a Friday

func TestAnExpressionForAWSIsRefusedWithTheFormThatMeansTheSame(t *testing.T) {
	w := newWorld(t)
	w.put(schedule.Spec{Name: "stored", Cron: "@daily"})
	for _, c := range []struct{ given, right, first string }{
		{"0 12 * * ? *", "0 0 12 * * ? *", "2027-01-01 12:00:00"},
		{"0 12 ? * 2 *", "0 0 12 ? * 2 *", "2027-01-04 12:00:00"},
		{"30 18 ? * MON-FRI *", "0 30 18 ? * MON-FRI *", "2027-01-01 18:30:00"},
		{"0 8 1 * ? 2099", "0 0 8 1 * ? 2099", "2099-01-01 08:00:00"},
		{"cron(0/15 * * * ? *)", "0 0/15 * * * ? *", "2027-01-01 01:15:00"},
		{"TZ=UTC 0 12 * * ? *", "0 0 12 * * ? *", "2027-01-01 12:00:00"},
	} {
		_, previewErr := schedule.Spec{Cron: c.given}.Times(newYear, 1)
		_, _, createErr := schedule.Put(w.ctx, w.pool, schedule.Spec{Name: "new", Cron: c.given, Task: check.Must(sweep.Spec(""))})
		_, _, changeErr := schedule.Put(w.ctx, w.pool, schedule.Spec{Name: "stored", Cron: c.given, Task: check.Must(sweep.Spec(""))})
		for _, err := range []error{previewErr, createErr, changeErr} {
			if fieldOf(err) != "cron" || !strings.Contains(err.Error(), fmt.Sprintf("as in %q", c.right)) {
				t.Errorf("%s: got %v, want a refusal that gives %q", c.given, err, c.right)
			}
		}
		if first := check.Must(schedule.Spec{Cron: c.right}.Times(newYear, 1))[0].Format(time.DateTime); first != c.first {
			t.Errorf("%s first fires at %s, want %s", c.right, first, c.first)
		}
	}
	if _, err := (schedule.Spec{Cron: "rate(5 minutes)"}).Times(newYear, 1); err == nil || !strings.Contains(err.Error(), "give every") {
		t.Errorf("a rate gives %v", err)
	}
	for _, expression := range []string{"0 12 * * * ?", "0 12 * ? * *", "0 12 * * * *", "0 12 * * ?"} {
		if _, err := (schedule.Spec{Cron: expression}).Times(newYear, 1); err != nil {
			t.Errorf("%s, which is not AWS's: %v", expression, err)
		}
	}
}

func TestAStoredExpressionForAWSGoesOnAndCanBeDeclaredAgain(t *testing.T) {
	w := newWorld(t)
	w.start = w.start.Truncate(hour).Add(hour)
	spec := schedule.Spec{Cron: "0 12 * * * *", StartAt: w.start}
	w.put(spec)
	spec.Cron = "0 12 * * ? *"
	w.exec(`UPDATE duetime.schedule SET rule = jsonb_set(rule, '{cron}', to_jsonb($1::text))`, spec.Cron)

	if info := w.put(spec); !info.ModifiedAt.IsZero() || len(info.Upcoming(3)) != 3 {
		t.Errorf("declared again, it is %+v", info)
	}
	spec.Task = check.Must(sweep.Spec("changed"))
	w.put(spec)
	w.advanceTo(2 * hour)
	w.wantFired("s", 12*time.Minute, hour+12*time.Minute)
}

func TestAZoneBeforeTheExpressionIsStoredAsTheTimezone(t *testing.T) {
	w := newWorld(t)
	for _, spec := range []schedule.Spec{
		{Cron: "CRON_TZ=Asia/Tokyo 0 9 * * *"},
		{Cron: "TZ=Asia/Tokyo  0 9 * * *"},
		{Cron: " CRON_TZ=\"Asia/Tokyo\"\r\n0 9 * * *"},
		{Cron: "cron_tz=Asia/Tokyo 0 9 * * *", Timezone: "Asia/Tokyo"},
		{Cron: "0 9 * * *", Timezone: "Asia/Tokyo"},
	} {
		if first := check.Must(spec.Times(newYear, 1))[0]; !first.Equal(newYear.Add(23 * hour)) {
			t.Errorf("%q first fires at %s", spec.Cron, first)
		}
		if info := w.put(spec); info.Cron != "0 9 * * *" || info.Timezone != "Asia/Tokyo" || !info.ModifiedAt.IsZero() {
			t.Errorf("%q is stored as %q in %s, modified at %s", spec.Cron, info.Cron, info.Timezone, info.ModifiedAt)
		}
	}
	for cause, spec := range map[string]schedule.Spec{
		`timezone: is "UTC", but cron names Asia/Tokyo`: {Cron: "CRON_TZ=Asia/Tokyo @daily", Timezone: "UTC"},
		`cron: "Tokyo" is not a known time zone`:        {Cron: "TZ=Tokyo @daily"},
	} {
		spec.Name, spec.Task = "s", check.Must(sweep.Spec(""))
		if _, _, err := schedule.Put(w.ctx, w.pool, spec); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %q", spec.Cron, err, cause)
		}
	}
}
