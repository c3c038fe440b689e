package schedule_test

import (
	"fmt"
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
		advice := fmt.Sprintf("as in %q", c.right)
		w.wantRefused(schedule.Spec{Name: "new", Cron: c.given}, "cron", advice)
		w.wantRefused(schedule.Spec{Name: "stored", Cron: c.given}, "cron", advice)
		_, err := schedule.Spec{Cron: c.given}.Times(newYear, 1)
		check.ErrorContains(t, err, advice)
		check.Equal(t, "the field", fieldOf(err), "cron")
		first := check.Must(schedule.Spec{Cron: c.right}.Times(newYear, 1))[0]
		check.Equal(t, "the first of "+c.right, first.Format(time.DateTime), c.first)
	}
	_, err := schedule.Spec{Cron: "rate(5 minutes)"}.Times(newYear, 1)
	check.ErrorContains(t, err, "give every")
	for _, expression := range []string{"0 12 * * * ?", "0 12 * ? * *", "0 12 * * * *", "0 12 * * ?"} {
		check.Must(schedule.Spec{Cron: expression}.Times(newYear, 1)) // It is not in AWS's form.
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
		check.Equal(t, "the first of "+spec.Cron, check.Must(spec.Times(newYear, 1))[0], newYear.Add(23*hour))
		if info := w.put(spec); info.Cron != "0 9 * * *" || info.Timezone != "Asia/Tokyo" || !info.ModifiedAt.IsZero() {
			t.Errorf("%q is stored as %q in %s, modified at %s", spec.Cron, info.Cron, info.Timezone, info.ModifiedAt)
		}
	}
	w.wantRefused(schedule.Spec{Cron: "CRON_TZ=Asia/Tokyo @daily", Timezone: "UTC"}, "timezone", `is "UTC", but cron names Asia/Tokyo`)
	w.wantRefused(schedule.Spec{Cron: "TZ=Tokyo @daily"}, "cron", `"Tokyo" is not a known time zone`)
}
