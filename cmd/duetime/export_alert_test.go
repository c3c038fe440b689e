package main

import (
	"strings"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

func TestAnExportHidesTheAlertURLAndItsRowCannotBeImported(t *testing.T) {
	s := newStation(t)
	alert := webhook.Request{URL: "http://127.0.0.1/hooks/s3cret?token=s3cret"}
	check.Must(webhook.Schedule(t.Context(), s.Pool(), alert, jobs.Key("duetime:alert:1"), jobs.After(time.Hour)))
	for _, file := range []string{"alerts.jsonl", "alerts.csv"} {
		s.run("task", "export", file, "--key-prefix", "duetime:alert").says("1 with secrets")
		check.Equal(t, "the presence of the URL in "+file, strings.Contains(s.read(file), "s3cret"), false)
		s.exits(exitFailed, "task", "import", file).says("1 refused", "url: must start with")
	}
}
