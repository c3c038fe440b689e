package cron_test

import (
	"cmp"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/schedule/internal/cron"
	"github.com/duetime/duetime/jobs/when"
)

const newYork = "America/New_York"

func TestExpressionsFireWhenTheirDialectSays(t *testing.T) {
	for _, c := range []struct {
		expr       string
		dialect    cron.Dialect
		zone, from string // UTC and 2027-01-01 unless given
		want       string // the start of each firing in UTC; "end" when there are no more
	}{
		{expr: "30 2 * * *", zone: newYork, from: "2027-03-14", want: "2027-03-14T07:00:00 2027-03-15T06:30"},
		{expr: "0,30 2,3 * * *", zone: newYork, from: "2027-03-14", want: "2027-03-14T07:00 2027-03-14T07:30 2027-03-15T06:00"},
		{expr: "30 1 * * *", zone: newYork, from: "2027-11-07", want: "2027-11-07T05:30 2027-11-08T06:30"},
		{expr: "30 1 * * *", zone: newYork, from: "2027-11-07 06:10", want: "2027-11-08T06:30"},
		{expr: "30 * * * *", zone: newYork, from: "2027-11-07 05:00", want: "2027-11-07T05:30 2027-11-07T06:30 2027-11-07T07:30"},
		{expr: "30 * * * *", zone: newYork, from: "2027-03-14 06:00", want: "2027-03-14T06:30 2027-03-14T07:30"},
		{expr: "0 * 1 1 *", zone: newYork, from: "2040-12-30", want: "2041-01-01T05:00"},
		{expr: "0 12 30 12 *", zone: "Pacific/Apia", from: "2011-12-01", want: "2011-12-30T10:00"},
		{expr: "0 0/1 * * * ? *", zone: "Asia/Shanghai", want: "2027-01-01T00:01:00 2027-01-01T00:02:00"},
		{expr: "0 0 9 1W * ?", from: "2027-04-15", want: "2027-05-03T09 2027-06-01 2027-07-01 2027-08-02"},
		{expr: "0 0 9 31W * ?", want: "2027-01-29 2027-03-31 2027-05-31 2027-07-30"},
		{expr: "0 0 9 L * ?", want: "2027-01-31T09 2027-02-28 2027-03-31"},
		{expr: "0 0 9 L-3 * ?", want: "2027-01-28 2027-02-25"},
		{expr: "0 0 9 lw * ?", want: "2027-01-29 2027-02-26 2027-03-31"},
		{expr: "0 0 8 ? * 2#3", dialect: cron.Quartz, want: "2027-01-18T08"},
		{expr: "0 0 8 ? * 2#3", dialect: cron.Spring, want: "2027-01-19T08"},
		{expr: "0 0 8 ? * 2#3 *", want: "2027-01-18T08"},
		{expr: "0 0 8 ? * MON#5", want: "2027-03-29T08"},
		{expr: "0 0 8 ? feb Monday#5", want: "2044-02-29"},
		{expr: "0 0 8 ? * 5L", dialect: cron.Quartz, want: "2027-01-28"},
		{expr: "0 0 8 ? * 5L", dialect: cron.Spring, want: "2027-01-29"},
		{expr: "0 0 8 ? * L", want: "2027-01-02 2027-01-09"},
		{expr: "0 0 8 * * 0", want: "2027-01-03"},
		{expr: "0 0 8 * * */2", dialect: cron.Spring, want: "2027-01-01 2027-01-03 2027-01-04 2027-01-06"},
		{expr: "0 0 8 * * SUN/2", dialect: cron.Spring, want: "2027-01-03 2027-01-10"},
		{expr: "0 0 8 * * SUN-THU/2", dialect: cron.Spring, want: "2027-01-03 2027-01-05 2027-01-07 2027-01-10"},
		{expr: "0 8 * * */2", want: "2027-01-02 2027-01-03 2027-01-05"},
		{expr: "0 8 * * 6-7", want: "2027-01-02 2027-01-03 2027-01-09"},
		{expr: "0 8 * * sat-mon", want: "2027-01-02 2027-01-03 2027-01-04 2027-01-09"},
		{expr: "0 22-2/2 * * *", want: "2027-01-01T02 2027-01-01T22 2027-01-02T00"},
		{expr: "0 6 1 * 2", want: "2027-01-01T06 2027-01-05 2027-01-12"},
		{expr: "0 6 */2 * 2", want: "2027-01-05 2027-01-19"},
		{expr: "0 0 6 1 * TUE", want: "2027-06-01"},
		{expr: " 5/20\t*  * * * ? ", want: "2027-01-01T00:00:05 2027-01-01T00:00:25"},
		{expr: "0 0 0 29 2 ? 2027-2032", want: "2028-02-29 2032-02-29 end"},
		{expr: "0 0 * * * ? 2020", zone: newYork, want: "end"},
		{expr: "@daily", dialect: cron.Quartz, want: "2027-01-02T00:00"},
		{expr: "@Weekly", want: "2027-01-03T00:00"},
		{expr: "@hourly", want: "2027-01-01T01:00"},
		{expr: "@monthly", want: "2027-02-01T00:00"},
		{expr: "@yearly", want: "2028-01-01T00:00"},
	} {
		t.Run(c.expr, func(t *testing.T) {
			e := check.Must(cron.Parse(c.expr, c.dialect, check.Must(when.Zone(cmp.Or(c.zone, "UTC")))))
			at := check.Must(when.ParseInstant(cmp.Or(c.from, "2027-01-01"), time.UTC))
			for want := range strings.FieldsSeq(c.want) {
				got := "end"
				if next, ok := e.Next(at); ok {
					at, got = next, next.Format(time.RFC3339)
				}
				if !strings.HasPrefix(got, want) {
					t.Fatalf("got %s, want %s", got, want)
				}
			}
		})
	}
}

func TestABadExpressionSaysWhy(t *testing.T) {
	for expr, cause := range map[string]string{
		"0 0 31 2 *":               "never fires",
		"0 0 0 29 2 ? 2027":        "never fires",
		"0 0 0 1 * MON#2":          "never fires",
		"":                         "has 0 fields",
		"* * * *":                  "has 4 fields",
		"@reboot":                  "@daily",
		"60 * * * *":               `minute "60"`,
		"1,,2 * * * *":             `minute ""`,
		"*/0 * * * *":              "minute step",
		"*/90 * * * *":             "minute step",
		"0 0 1-5W * *":             "day of month",
		"0 0 L-31 * *":             "offset from L",
		"0 0 * FOO *":              `month "FOO"`,
		"0 0 * * 8":                "day of week",
		"0 0 * * MON#6":            "after #",
		"0 0 * * 1-3#2":            "day of week",
		"0 0 0 ? * 0 *":            "from 1 to 7",
		"0 0 0 1 * MON *":          "not both",
		"0 0 0 1 JAN/3 ? *":        "ignores a step after a name, as in JAN/3",
		"0 0 0 ? * MON-FRI/2 *":    "ignores a step after a name, as in MON-FRI/2",
		"0 0 0 1 * ? 2030-2028":    "backwards",
		strings.Repeat("1,", 1000): "too long",
	} {
		_, err := cron.Parse(expr, "", nil)
		check.ErrorContains(t, err, cause)
	}
}

func TestADialectMustFitTheFields(t *testing.T) {
	for dialect, expr := range map[cron.Dialect]string{
		cron.Unix: "* * * * * *", cron.Spring: "* * * * * * *", cron.Quartz: "* * * * *", "jenkins": "* * * * *",
	} {
		if _, err := cron.Parse(expr, dialect, nil); err == nil {
			t.Errorf("%s took %q", dialect, expr)
		}
	}
}

func TestSixFieldsNeedADialectOnlyWhereTheReadingsDiffer(t *testing.T) {
	for weekdays, needs := range map[string]bool{
		"2#3": true, "1-5": true, "7": true, "5L": true, "*/2": true,
		"*": false, "1-7": false, "MON-FRI": false, "SAT-SUN": false, "FRIL": false, "SUN#1": false,
	} {
		if _, err := cron.Parse("0 0 8 ? * "+weekdays, "", nil); errors.Is(err, cron.ErrNeedsDialect) != needs || (err != nil) != needs {
			t.Errorf("%q: error is %v", weekdays, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"30 2 * * *", "0 0/5 22-2 L-3W JAN-MAR ? 2027/2", "* * * ? * FRI#5,SUNL", "@daily"} {
		f.Add(seed, uint32(1_805_007_000))
	}
	z := check.Must(when.Zone(newYork))
	f.Fuzz(func(t *testing.T, expr string, seconds uint32) {
		e, err := cron.Parse(expr, "", z)
		if err != nil {
			return
		}
		after := time.Unix(int64(seconds), 0)
		next, ok := e.Next(after)
		if !ok {
			return
		}
		if again, _ := e.Next(next.Add(-time.Millisecond)); !next.After(after) || !again.Equal(next) {
			t.Fatalf("%q after %v fires at %v, but from just before that at %v", expr, after, next, again)
		}
	})
}
