package stats_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
	"github.com/duetime/duetime/jobs/stats"
)

var work = jobs.Define[string]("work")

func setUp(t *testing.T) (*pgxpool.Pool, *jobs.Runner) {
	pool := jobstest.Database(t)
	runner := jobs.NewRunner(pool, jobs.Config{Lease: time.Minute, Logger: slog.New(slog.DiscardHandler)})
	stats.Keep(runner)
	work.Handle(runner, func(_ context.Context, t jobs.Task[string]) error {
		switch t.Payload {
		case "fail":
			return errors.New("broken")
		case "detach":
			return jobs.Detach()
		}
		return nil
	})
	return pool, runner
}

// wantCounts checks the attempts, and those that succeeded, failed and were retried.
func wantCounts(t *testing.T, pool *pgxpool.Pool, when string, want [4]int64) {
	t.Helper()
	for _, by := range []stats.Period{stats.Hour, stats.Minute} {
		f := check.Must(stats.Read(t.Context(), pool, stats.Query{By: by})).Total
		check.Equal(t, when+", by "+string(by), [4]int64{f.Attempts, f.Succeeded, f.Failed, f.Retried}, want)
	}
}

func TestEachAttemptCountsOnceWhetherRolledUpOrDeletedFirst(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	pool, runner := setUp(t)
	check.Must(work.Schedule(ctx, pool, ""))
	check.Must(work.Schedule(ctx, pool, "fail", jobs.Retry{MaxAttempts: 2, Delay: time.Microsecond}))
	jobstest.Advance(t, pool, runner, 0)
	wantCounts(t, pool, "at once", [4]int64{3, 1, 1, 1})
	jobstest.Advance(t, pool, runner, time.Minute)
	wantCounts(t, pool, "rolled up", [4]int64{3, 1, 1, 1})

	check.Must(work.Schedule(ctx, pool, ""))
	jobstest.Advance(t, pool, runner, 0)
	check.Must(pool.Exec(ctx, `DELETE FROM duetime.river_job`))
	wantCounts(t, pool, "deleted", [4]int64{4, 2, 1, 1})
	jobstest.Advance(t, pool, runner, time.Minute)
	wantCounts(t, pool, "later", [4]int64{4, 2, 1, 1})
}

func TestAnAttemptThatCommitsLateIsCounted(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	pool, runner := setUp(t)
	check.Must(work.Schedule(ctx, pool, "detach", jobs.Key("slow")))
	jobstest.Advance(t, pool, runner, 0)
	slow := check.Must(jobs.Get(ctx, pool, "slow"))

	tx := check.Must(pool.Begin(ctx))
	check.Must(jobs.Report{ID: slow.ID, StartedAt: slow.StartedAt, Done: true}.Send(ctx, tx))
	check.Must(work.Schedule(ctx, pool, ""))
	jobstest.Advance(t, pool, runner, time.Minute)
	check.OK(t, tx.Commit(ctx))
	jobstest.Advance(t, pool, runner, time.Minute)
	wantCounts(t, pool, "after the commit", [4]int64{2, 2, 0, 0})
}

func TestPercentilesMergeOverPeriodsAndExecutors(t *testing.T) {
	t.Parallel()
	pool, runner := setUp(t)
	// Two executors have 1,000 attempts each, spread over three hours. The ith of each was i ms late.
	check.Must(pool.Exec(t.Context(), `
		INSERT INTO duetime.attempt (task_id, started_at, due_at, finished_at, number, executor, node, outcome, task_state)
		SELECT e * 1000 + i, at, at - i * interval '1 ms', at, 1, 'e' || e, '', 'succeeded', 'completed'
		FROM generate_series(1, 2) AS e, generate_series(1, 1000) AS i, LATERAL (SELECT now() - i * interval '10.8 s' AS at) AS ended`))
	for _, when := range []string{"before the roll-up", "after it"} {
		report := check.Must(stats.Read(t.Context(), pool, stats.Query{}))
		f := report.Total
		for want, got := range map[time.Duration]time.Duration{500: f.P50, 900: f.P90, 990: f.P99} {
			if want *= time.Millisecond; got < want || got > want*1091/1000 {
				t.Errorf("%s: a percentile is %s, want %s", when, got, want)
			}
		}
		together := check.Must(stats.Read(t.Context(), pool, stats.Query{Together: true}))
		one := check.Must(stats.Read(t.Context(), pool, stats.Query{Executor: "e2"}))
		if f.Max != time.Second || f.Attempts != 2000 || one.Total.Attempts != 1000 || len(report.Rows) != 2*len(together.Rows) || len(one.Rows) < 3 {
			t.Errorf("%s: %+v", when, report)
		}
		jobstest.Advance(t, pool, runner, time.Minute)
	}
}

func TestABadQueryIsRefused(t *testing.T) {
	t.Parallel()
	pool, _ := setUp(t)
	for _, query := range []stats.Query{{By: "week"}, {From: time.Now().Add(48 * time.Hour)}, {By: stats.Minute, From: time.Now().Add(-48 * time.Hour)}} {
		if _, err := stats.Read(t.Context(), pool, query); !errors.Is(err, jobs.ErrInvalid) {
			t.Errorf("%+v: %v", query, err)
		}
	}
	_, err := stats.Read(jobs.WithCaller(t.Context(), jobs.Caller{KeyPrefix: "a:"}), pool, stats.Query{})
	check.ErrorIs(t, err, jobs.ErrForbidden)
}
