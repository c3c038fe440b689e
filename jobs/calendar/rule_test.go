package calendar_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/calendar"
	"github.com/duetime/duetime/jobs/jobstest"
)

func TestACalendarSaysWhenItOpensAndCloses(t *testing.T) {
	t.Parallel()
	pool := jobstest.Database(t)
	office := calendar.Spec{
		Timezone: "Asia/Shanghai", Weekdays: workweek, Hours: "09:00-12:00,13:30-18:00",
		Closed: []string{"2027-02-08..2027-02-12", "*-01-01"}, Open: []string{"2027-02-14"},
	}
	nights := calendar.Spec{Weekdays: workweek, Hours: "22:00-06:00"}
	newYork := func(hours string) calendar.Spec { return calendar.Spec{Timezone: "America/New_York", Hours: hours} }
	for _, c := range []struct {
		what              string
		spec              calendar.Spec
		at, opens, closes string // closes is the end of the span that opens
	}{
		{"in open time", office, "2027-02-05T10:00+08:00", "2027-02-05T10:00+08:00", "2027-02-05T12:00+08:00"},
		{"at the end of a span", office, "2027-02-05T12:00+08:00", "2027-02-05T13:30+08:00", "2027-02-05T18:00+08:00"},
		{"before a holiday and a make-up day", office, "2027-02-05T18:00+08:00", "2027-02-14T09:00+08:00", "2027-02-14T12:00+08:00"},
		{"on a yearly holiday", office, "2030-01-01T10:00+08:00", "2030-01-02T09:00+08:00", "2030-01-02T12:00+08:00"},
		{"in Friday's night", nights, "2027-02-06T05:00Z", "2027-02-06T05:00Z", "2027-02-06T06:00Z"},
		{"in Sunday's night", nights, "2027-02-08T05:00Z", "2027-02-08T22:00Z", "2027-02-09T06:00Z"},
		{"on whole days", calendar.Spec{Weekdays: workweek}, "2027-02-06T05:00Z", "2027-02-08T00:00Z", "2027-02-13T00:00Z"},
		{"up to 24:00", calendar.Spec{Hours: "20:00-24:00"}, "2027-02-06T00:00Z", "2027-02-06T20:00Z", "2027-02-07T00:00Z"},
		{"always", calendar.Spec{}, "2027-02-06T00:00Z", "2027-02-06T00:00Z", ""},
		{"on leap days", calendar.Spec{Weekdays: []time.Weekday{}, Open: []string{"*-02-29"}}, "2028-03-01T00:00Z", "2032-02-29T00:00Z", "2032-03-01T00:00Z"},
		{"on a date against a monthly rule", calendar.Spec{Closed: []string{"*-*-01"}, Open: []string{"2027-03-01"}}, "2027-02-01T00:00Z", "2027-02-02T00:00Z", "2027-04-01T00:00Z"},
		{"from a time that is skipped", newYork("02:30-04:00"), "2027-03-14T00:00-05:00", "2027-03-14T03:00-04:00", "2027-03-14T04:00-04:00"},
		{"wholly in skipped time", newYork("02:00-03:00"), "2027-03-14T00:00-05:00", "2027-03-15T02:00-04:00", "2027-03-15T03:00-04:00"},
		{"in time that is repeated", newYork("01:00-01:30"), "2027-11-07T01:45-04:00", "2027-11-07T01:00-05:00", "2027-11-07T01:30-05:00"},
		{"until the clocks go back", newYork("01:30-05:00"), "2027-11-07T00:00-04:00", "2027-11-07T01:30-04:00", "2027-11-07T01:00-05:00"},
	} {
		c.spec.Name = c.what
		stored, _, err := calendar.Put(t.Context(), pool, c.spec)
		check.OK(t, err)
		at := instant(c.at)
		opens := stored.NextOpen(at)
		check.Equal(t, c.what, []time.Time{opens, stored.OpenUntil(opens)}, []time.Time{instant(c.opens), instant(c.closes)})
		if !opens.Equal(at) && !stored.OpenUntil(at).IsZero() {
			t.Errorf("%s: closed time is in a span that ends at %s", c.what, stored.OpenUntil(at))
		}
	}
}

// The zones change their clocks at 02:00, at midnight and by half an hour. The instants are near
// changes of the past, about which Go's and PostgreSQL's zone data cannot differ by their age.
func TestGoAndSQLAgreeOnWhenACalendarIsOpen(t *testing.T) {
	t.Parallel()
	pool, random := jobstest.Database(t), rand.New(rand.NewPCG(24, 1))
	zones := []string{"America/New_York", "Europe/Dublin", "America/Sao_Paulo", "America/Havana", "Australia/Lord_Howe", "Pacific/Apia", "Asia/Kathmandu", "UTC"}
	conn := check.Must(pool.Acquire(t.Context()))
	defer conn.Release()
	check.Must(conn.Exec(t.Context(), `SET timezone = 'Pacific/Chatham'`))

	for range 150 {
		spec := calendar.Spec{Name: "random", Timezone: zones[random.IntN(len(zones))], Weekdays: []time.Weekday{time.Weekday(random.IntN(7))}}
		near := time.Date(2011, time.Month(1+random.IntN(24)), 1, 0, 0, 0, 0, check.Must(time.LoadLocation(spec.Timezone)))
		if _, change := near.ZoneBounds(); !change.IsZero() {
			near = change
		}
		day := func() time.Time { return near.AddDate(0, 0, random.IntN(7)-3) }
		for range random.IntN(12) {
			spec.Weekdays = append(spec.Weekdays, time.Weekday(random.IntN(7)))
		}
		spec.Closed, spec.Open = []string{day().Format("*-01-02")}, []string{day().Format(time.DateOnly), day().Format("*-*-02")}
		var spans []string
		for range 1 + random.IntN(3) {
			from := (22*4 + random.IntN(6*4)) * 15
			to := from + 15*(1+random.IntN(1<<random.IntN(7)))
			spans = append(spans, fmt.Sprintf("%d:%02d-%d:%02d", from/60%24, from%60, to/60%24, to%60))
		}
		spec.Hours = strings.Join(spans, ",")
		stored, _, err := calendar.Put(t.Context(), pool, spec)
		check.OK(t, err)

		for range 10 {
			at := near.Add(time.Duration(random.IntN(400)-300)*5*time.Minute + time.Duration(random.IntN(3)-1)*time.Microsecond)
			var opens, closes time.Time
			err := conn.QueryRow(t.Context(), `
				SELECT opens, duetime.first_when(c, false, opens, 'infinity')
				FROM (SELECT duetime.calendar_named('random') AS c) AS named, duetime.next_open(c, $1) AS opens`, at).Scan(&opens, &closes)
			if err != nil || !opens.Equal(stored.NextOpen(at)) || !closes.Equal(stored.OpenUntil(opens)) {
				t.Fatalf("%+v at %s: to SQL it is open from %s to %s (%v), and to Go from %s to %s",
					spec, at, opens.UTC(), closes.UTC(), err, stored.NextOpen(at), stored.OpenUntil(opens))
			}
		}
	}
}
