package jobs_test

import (
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
)

func TestForecastIsExactInASmallTableAndEstimatesABurstInALargeOne(t *testing.T) {
	pool, start := jobstest.Database(t), time.Now().Add(time.Hour).Truncate(time.Second)
	var spans []jobs.Span
	for i := range time.Duration(3) {
		spans = append(spans, jobs.Span{From: start.Add(i * time.Hour), To: start.Add((i + 1) * time.Hour)})
	}
	add := func(n int, state string, span int) {
		check.Must(pool.Exec(t.Context(), `
			INSERT INTO duetime.river_job (kind, args, max_attempts, state, scheduled_at)
			SELECT 'webhook', jsonb_build_object('payload', repeat('x', 500)), 1, $2::text::duetime.river_job_state, $3
			FROM generate_series(1, $1::integer)`, n, state, spans[span].From))
	}
	add(3, "scheduled", 0)
	add(2, "retryable", 0)
	add(7, "running", 0)
	add(600, "scheduled", 1)
	want := []jobs.Load{{Span: spans[0], Tasks: 5}, {Span: spans[1], Tasks: 600}, {Span: spans[2]}}
	check.Equal(t, "the forecast", check.Must(jobs.Forecast(t.Context(), pool, spans)), want)

	add(20_000, "scheduled", 2)
	got, err := jobs.Forecast(t.Context(), pool, spans)
	if err != nil || got[0] != want[0] || !got[2].Estimated || got[2].Tasks < 17_000 || got[2].Tasks > 23_000 {
		t.Errorf("got %v, %v; want 5 exactly, and about 20,000 in the last span", got, err)
	}

	confined := jobs.WithCaller(t.Context(), jobs.Caller{KeyPrefix: "a:"})
	_, err = jobs.Forecast(confined, pool, spans)
	check.ErrorIs(t, err, jobs.ErrForbidden)
}
