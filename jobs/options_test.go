package jobs_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

func TestOptionsAreStoredUnderTheNamesThatSQLReads(t *testing.T) {
	const stored = `{"retry":{"max_attempts":3,"backoff":"fixed","delay_us":1000000,"max_delay_us":2000000},"timeout_us":3000000,"expires_after_us":4000000}`
	options := jobs.Spec{
		Retry:   jobs.Retry{MaxAttempts: 3, Backoff: jobs.Fixed, Delay: time.Second, MaxDelay: 2 * time.Second},
		Timeout: 3 * time.Second, ExpiresAfter: 4 * time.Second,
	}.Options()

	w := newWorld(t)
	w.add("k", options)
	check.Equal(w, "the tasks with that metadata",
		w.count(`SELECT count(*) FROM duetime.river_job WHERE metadata @> $1::text::jsonb`, stored), 1)
	check.Equal(w, "the task's options", w.get("k").Options(), options)

	text := check.Must(json.Marshal(options))
	check.Equal(w, "the JSON", string(text), stored)
	var read jobs.Options
	check.OK(w, json.Unmarshal(text, &read))
	check.Equal(w, "the options that were read", read, options)
}
