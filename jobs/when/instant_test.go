package when_test

import (
	"errors"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/when"
)

func TestInstantsAreReadAsPeopleWriteThem(t *testing.T) {
	shanghai := check.Must(when.Zone(" Asia/Shanghai "))
	for want, texts := range map[string][]string{
		"2027-01-05T01:30:00.000Z": {
			"2027-01-05T01:30:00Z", "2027-01-05t01:30z", " 2027-01-05 09:30+0800 ", "2027-01-05 09:30:00+08",
			"2027-01-04T22:00:00-03:30", "2027-01-05 01:30:00 UTC", "2027-01-05 09:30", "2027/1/5 9:30",
			"2027.1.5 9:30 am", "1799112600", "1799112600000",
		},
		"2027-01-05T01:30:00.250Z": {"2027-01-05T01:30:00.2509999999Z", "1799112600.25", "1799112600250"},
		"2027-12-25T10:00:00.000Z": {"25.12.2027 18:00", "12/25/2027, 6:00:00\u202fPM"},
		"2027-02-01T16:00:00.000Z": {"2027-02-02", "02/02/2027", "2027-02-02 12:00 AM"},
	} {
		for _, text := range texts {
			check.Equal(t, text, when.FormatInstant(check.Must(when.ParseInstant(text, shanghai))), want)
		}
	}
}

func TestABadInstantSaysWhy(t *testing.T) {
	newYork := check.Must(when.Zone("America/New_York"))
	for cause, texts := range map[string][]string{
		"ambiguous":                          {"01/02/2027", "1.2.2027 9:30"},
		"does not exist in America/New_York": {"2027-03-14 02:30", "2027-03-14 02:00"},
		"write 2027-11-07T01:30:00-04:00 or": {"2027-11-07 01:30"},
		"yyyyMMddHHmmss":                     {"20270105093000"},
		"no plausible Unix time":             {"0", "3600", "20270105", "202701050930", "46392.5", ".5", "1799112600000000"},
		"rounded":                            {"1.79911E+12"},
		"date that does not exist":           {"2027-02-29T00:00Z", "2027-13-01", "13/13/2027"},
		"time of day":                        {"2027-01-05 24:00", "2027-01-05 13:00 PM"},
		"offset":                             {"2027-01-05 09:30+25:00"},
		"outside the years":                  {"9999-12-31T23:00-05:00"},
		"not a time":                         {"", "tomorrow", "1/2/27", "2027-01-05 09:30 CST"},
	} {
		for _, text := range texts {
			_, err := when.ParseInstant(text, newYork)
			check.ErrorContains(t, err, cause)
		}
	}
}

func TestOnlyALocalTimeNeedsAZone(t *testing.T) {
	for text, needs := range map[string]bool{"2027-01-05 09:30": true, "2027-01-05 09:30Z": false, "1799112600": false} {
		if _, err := when.ParseInstant(text, nil); errors.Is(err, when.ErrNoZone) != needs || (err != nil) != needs {
			t.Errorf("%q: error is %v", text, err)
		}
	}
	_, err := when.ParseCompact("20270105093000", nil)
	check.ErrorIs(t, err, when.ErrNoZone)
}

func TestCompactTimesAreLocalToTheirZone(t *testing.T) {
	newYork := check.Must(when.Zone("America/New_York"))
	check.Equal(t, "the instant", when.FormatInstant(check.Must(when.ParseCompact("20270314030000", newYork))), "2027-03-14T07:00:00.000Z")
	for text, cause := range map[string]string{
		"202701050930": "14 digits", "20270230000000": "no real date", "20270314023000": "skips", "20271107013000": "repeats",
	} {
		_, err := when.ParseCompact(text, newYork)
		check.ErrorContains(t, err, cause)
	}
}

func TestTheHostsZoneAndUnknownZonesAreRefused(t *testing.T) {
	for _, name := range []string{"", " ", "Local", "localtime", "Mars/Olympus", "+08:00"} {
		_, err := when.Zone(name)
		check.ErrorContains(t, err, "IANA")
	}
}

func FuzzParseInstant(f *testing.F) {
	for _, seed := range []string{"2027-01-05T09:30:00.5+08:00", "25/12/2027 6:00 PM", "1799112600", "20270314023000"} {
		f.Add(seed)
	}
	newYork := check.Must(when.Zone("America/New_York"))
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := when.ParseCompact(text, newYork); err == nil && len(text) == 14 && got.In(newYork).Format("20060102150405") != text {
			t.Fatalf("compact %q = %v", text, got)
		}
		got, err := when.ParseInstant(text, newYork)
		if err != nil {
			return
		}
		if back, err := when.ParseInstant(when.FormatInstant(got), nil); err != nil || !back.Equal(got.Truncate(time.Millisecond)) {
			t.Fatalf("%q = %v, which reads back as %v, %v", text, got, back, err)
		}
		if std, err := time.Parse(time.RFC3339, text); err == nil && !std.Equal(got) {
			t.Fatalf("%q = %v, but %v to package time", text, got, std)
		}
	})
}
