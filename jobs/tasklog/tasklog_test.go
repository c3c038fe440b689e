package tasklog_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
	"github.com/duetime/duetime/jobs/tasklog"
)

var export = jobs.Define[string]("export")

func setUp(t *testing.T) (*pgxpool.Pool, *jobs.Runner, jobs.Info) {
	t.Parallel()
	pool := jobstest.Database(t)
	runner := jobs.NewRunner(pool, jobs.Config{Lease: time.Minute, Logger: slog.New(slog.DiscardHandler)})
	tasklog.Keep(runner, pool)
	task := check.Must(export.Schedule(t.Context(), pool, "", jobs.Key("a:1"), jobs.Retry{MaxAttempts: 1}))
	return pool, runner, task.Info
}

func read(ctx context.Context, pool *pgxpool.Pool, task jobs.Info, after int64) (log tasklog.Log, texts []string) {
	log = check.Must(tasklog.Read(ctx, pool, task, after))
	for _, line := range log.Lines {
		texts = append(texts, line.Text)
	}
	return log, texts
}

func TestLinesOutliveARolledBackAttempt(t *testing.T) {
	pool, runner, task := setUp(t)
	logger := slog.New(tasklog.Handler(tasklog.Handler(slog.DiscardHandler)))
	export.HandleTx(runner, func(ctx context.Context, _ pgx.Tx, _ jobs.Task[string]) error {
		tasklog.Logger(ctx).With("file", "a b").WithGroup("rows").Info("began\x00", "n", 3)
		logger.WarnContext(ctx, "plain")
		logger.DebugContext(ctx, "too fine")
		logger.Info("of no task")
		tasklog.SetProgress(ctx, tasklog.Progress{Percent: 140, Message: "rows"})
		return errors.New("broken")
	})
	check.OK(t, runner.RunDue(t.Context()))

	log, texts := read(t.Context(), pool, task, 0)
	if !slices.Equal(texts, []string{"began\x00 file=\"a b\" rows.n=3", "plain"}) || log.Lines[1].Level != slog.LevelWarn || log.Lines[1].Attempt != 1 {
		t.Errorf("lines: %+v", log.Lines)
	}
	if !log.Ended || *log.Progress != (tasklog.Progress{Percent: 100, Message: "rows"}) {
		t.Errorf("ended %v with %+v", log.Ended, log.Progress)
	}
	_, texts = read(t.Context(), pool, task, 1)
	check.Equal(t, "the lines after the first", texts, []string{"plain"})
}

func TestAFloodKeepsItsNewestLinesAndCountsTheRest(t *testing.T) {
	pool, runner, task := setUp(t)
	logger := slog.New(tasklog.Handler(slog.DiscardHandler))
	export.Handle(runner, func(ctx context.Context, _ jobs.Task[string]) error {
		for i := range 5000 {
			logger.InfoContext(ctx, "row", "i", i)
		}
		logger.InfoContext(ctx, strings.Repeat("订", 4096))
		return nil
	})
	check.OK(t, runner.RunDue(t.Context()))

	log, texts := read(t.Context(), pool, task, 0)
	if len(texts) != 1000 || log.Dropped != 4001 || texts[0] != "row i=4001" {
		t.Fatalf("%d lines from %q, and %d dropped", len(texts), texts[0], log.Dropped)
	}
	if last := texts[len(texts)-1]; len(last) > 4096 || !strings.HasSuffix(last, "订…") {
		t.Errorf("the long line has %d bytes, and ends %q", len(last), last[len(last)-9:])
	}
}

func TestAFollowerSeesLinesWhileTheTaskRunsAndStopsAtItsEnd(t *testing.T) {
	pool, runner, task := setUp(t)
	seen := make(chan struct{})
	export.Handle(runner, func(ctx context.Context, _ jobs.Task[string]) error {
		tasklog.SetProgress(ctx, tasklog.Progress{Percent: 50})
		tasklog.Logger(ctx).Info("first")
		<-seen
		tasklog.Logger(ctx).Info("last")
		return nil
	})
	defer check.Must(runner.Start(t.Context()))()

	var texts []string
	progresses := 0
	for log, err := range tasklog.NewPoller(pool, nil).Follow(t.Context(), task, 0) {
		check.OK(t, err)
		if log.Progress != nil {
			progresses++
		}
		for _, line := range log.Lines {
			if texts = append(texts, line.Text); line.Text == "first" {
				close(seen)
			}
		}
	}
	check.Equal(t, "the lines", texts, []string{"first", "last"})
	check.Equal(t, "the changes of progress", progresses, 1)
}

func TestABatchLogsOnlyToTheTaskThatItNames(t *testing.T) {
	pool, runner, first := setUp(t)
	second := check.Must(export.Schedule(t.Context(), pool, "", jobs.Key("b:1")))
	export.HandleBatch(runner, func(ctx context.Context, _ pgx.Tx, tasks []jobs.Task[string]) error {
		if len(tasks) > 1 {
			tasklog.Logger(ctx).Info("of both")
		}
		for _, task := range tasks {
			tasklog.Logger(tasklog.For(ctx, task.Info)).Info(task.Key)
		}
		return nil
	})
	check.OK(t, runner.RunDue(t.Context()))
	for _, task := range []jobs.Info{first, second.Info} {
		_, texts := read(t.Context(), pool, task, 0)
		check.Equal(t, "the log of "+task.Key, texts, []string{task.Key})
	}
}

func TestALogIsSealedConfinedAndDeletedWithItsTask(t *testing.T) {
	pool, _, task := setUp(t)
	keys := check.Must(jobs.NewKeyring(strings.Repeat("ab", 32)))
	ctx, lines := jobs.WithKeyring(t.Context(), keys), []tasklog.Line{{Text: "secret"}}
	check.OK(t, tasklog.Append(ctx, pool, task, lines, &tasklog.Progress{Message: "secret"}))

	if log, texts := read(ctx, pool, task, 0); texts[0] != "secret" || log.Progress.Message != "secret" || log.Ended {
		t.Errorf("with the key: %+v", log)
	}
	log, texts := read(t.Context(), pool, task, 0)
	check.Contains(t, "a line without the key", texts[0], "lacks")
	check.Contains(t, "the progress without the key", log.Progress.Message, "lacks")
	_, err := tasklog.Read(jobs.WithCaller(ctx, jobs.Caller{KeyPrefix: "b:"}), pool, task, 0)
	check.ErrorIs(t, err, jobs.ErrForbidden)
	check.ErrorIs(t, tasklog.Append(ctx, pool, task, nil, &tasklog.Progress{Percent: 101}), jobs.ErrInvalid)

	check.Must(pool.Exec(ctx, `SELECT duetime.cancel(key) FROM duetime.river_job; DELETE FROM duetime.river_job`))
	check.OK(t, tasklog.Append(ctx, pool, task, lines, nil))
	if log, _ := read(ctx, pool, task, 0); len(log.Lines) > 0 || log.Progress != nil || !log.Ended {
		t.Errorf("after the task was deleted: %+v", log)
	}
}
