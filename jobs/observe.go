package jobs

import (
	"context"
	"log/slog"
	"time"

	"github.com/duetime/duetime/internal/attempt"
	"github.com/duetime/duetime/jobs/internal/store"
)

// Observe has f told of each attempt that ends on this node, once that is
// stored. It gets the task as it was claimed, and must be quick.
func (r *Runner) Observe(f func(Info, Attempt)) { r.observers = append(r.observers, f) }

// observe logs an attempt's end, and tells the observers.
func (r *Runner) observe(ctx context.Context, logger *slog.Logger, id string, t *store.Task, o store.Outcome, took time.Duration) {
	outcome, level := Outcome(o.Ending), slog.LevelWarn
	switch o.Ending {
	case attempt.Detached:
		return
	case attempt.Fatal:
		outcome = OutcomeFailed
	case attempt.Unready:
		outcome = OutcomePostponed
	case attempt.Succeeded, attempt.Postponed:
		level = slog.LevelDebug
	}
	attempt := Attempt{
		Number: t.Attempts, Node: id, Outcome: outcome, Error: o.Error, Status: o.Status, Version: o.Version,
		DueAt: t.RunAt.UTC(), StartedAt: o.StartedAt, FinishedAt: o.StartedAt.Add(took),
	}
	if level == slog.LevelWarn && !r.failures.admit(failureKind{logger, t.Executor, t.Lane, outcome}, t.Key, o.Error) {
		level = slog.LevelDebug
	}
	if logger.Enabled(ctx, level) {
		logger.Log(ctx, level, "attempt ended", "outcome", outcome, "key", t.Key, "executor", t.Executor,
			"attempt", t.Attempts, "late", attempt.Lateness(), "took", took, "error", o.Error)
	}
	if len(r.observers) > 0 {
		info := view(ctx, t)
		for _, observe := range r.observers {
			observe(info, attempt)
		}
	}
}
