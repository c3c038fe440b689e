package when_test

import (
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/when"
)

const day = 24 * time.Hour

func TestDurationsAreReadAsPeopleTypeThem(t *testing.T) {
	for want, texts := range map[time.Duration][]string{
		0:                      {"0s", "PT0S", "-0s"},
		500 * time.Millisecond: {"500ms", "500MS", ".5s", "PT0,5S"},
		90 * time.Second:       {"90s", "090s", "+90s", "1M30S", "1.5 Minutes"},
		90 * time.Minute:       {"1h30m", "1.5h", " 1 h\u00a030 m\n", "1H30M", "pt1h30m", "PT90M"},
		36 * time.Hour:         {"1d12h", "1 day 12 hours", "P1DT12H", "1.5D"},
		7 * day:                {"7d", "1w", "P7D", "P1W", "P0Y0M7DT0H0M0S"},
		3653 * day:             {"3653d"},
	} {
		for _, text := range texts {
			check.Equal(t, text, check.Must(when.ParseDuration(text)), want)
		}
	}
}

func TestABadDurationSaysWhy(t *testing.T) {
	for cause, texts := range map[string][]string{
		"no unit":           {"30", "0", "1.5"},
		"months or years":   {"1mo", "2 months", "1y", "P1M", "P1Y"},
		"minutes or months": {"1M", "1M2d"},
		"negative":          {"-1s", "-PT1S"},
		"ten years":         {"3654d", "3653d1ns", "99999999999999999999999h", "18446744073709551617ns"},
		"unknown unit":      {"3 fortnights"},
		"not a duration":    {"", "h", "P", "PT", "P1DT", "1h30", "1h-5m", "--1s", "1,500s", "1 5s"},
		"too long":          {strings.Repeat("1s", 1000)},
	} {
		for _, text := range texts {
			_, err := when.ParseDuration(text)
			check.ErrorContains(t, err, cause)
		}
	}
}

func TestFormattedDurationsAreShortAndReadBack(t *testing.T) {
	for want, d := range map[string]time.Duration{
		"0s": 0, "7d": 7 * day, "1h30m": 90 * time.Minute, "-1d12h": -36 * time.Hour,
		"500ms": 500 * time.Millisecond, "1m1.5s": 61500 * time.Millisecond, "1d1ns": day + 1,
	} {
		check.Equal(t, "the text of "+d.String(), when.FormatDuration(d), want)
		check.Equal(t, want, check.Must(when.ParseShift(want)), d)
	}
}

func FuzzParseShift(f *testing.F) {
	for _, seed := range []string{"1h30m", "-1.5d", "P1DT0.5S", "1M", "3µs"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := when.ParseShift(text)
		if err != nil {
			return
		}
		if back, err := when.ParseShift(when.FormatDuration(d)); err != nil || back != d {
			t.Fatalf("%q = %v, which reads back as %v, %v", text, d, back, err)
		}
		if std, err := time.ParseDuration(text); err == nil && (std-d).Abs() > time.Microsecond {
			t.Fatalf("%q = %v, but %v to package time", text, d, std)
		}
	})
}
