package calendar_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

var workweek = []time.Weekday{time.Monday, time.Tuesday, time.Wednesday, time.Thursday, time.Friday}

// instant reads RFC 3339 without seconds. Empty is the zero time.
func instant(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	return check.Must(time.Parse("2006-01-02T15:04Z07:00", text)).UTC()
}

func wantRefusal(t *testing.T, err error, code, text string) {
	t.Helper()
	if refusal, ok := errors.AsType[*jobs.Error](err); !ok || refusal.Code != code || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a refusal with the code %s that says %q", err, code, text)
	}
}
