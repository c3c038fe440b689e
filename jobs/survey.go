package jobs

import (
	"context"

	"github.com/duetime/duetime/jobs/internal/store"
)

// MaxSurvey is the most tasks that [Count] counts, and that [Survey] reads.
const MaxSurvey = 10_000

// Count returns how many tasks a filter has, at a cost that does not grow with the table. If more
// is true, it has stopped early and there may be others. That needs over [MaxSurvey] stored tasks.
func Count(ctx context.Context, db DB, filter Filter) (count int, more bool, err error) {
	stored, err := filter.stored(ctx)
	if err != nil || stored == nil {
		return 0, false, err
	}
	if count, more, err = store.Count(ctx, db, *stored, MaxSurvey); err != nil {
		return 0, false, explain(err, "count tasks")
	}
	return count, more, nil
}

// Survey returns a filter's latest tasks, for grouping them, and whether there may be more.
// Each has only its Executor, Lane, Endpoint and the first 500 characters of its LastError.
func Survey(ctx context.Context, db DB, filter Filter) (tasks []Info, more bool, err error) {
	stored, err := filter.stored(ctx)
	if err != nil || stored == nil {
		return nil, false, err
	}
	rows, stopped, err := store.Survey(ctx, db, *stored, MaxSurvey+1)
	if err != nil {
		return nil, false, explain(err, "survey tasks")
	}
	tasks = make([]Info, min(len(rows), MaxSurvey))
	for i := range tasks {
		tasks[i].Executor, tasks[i].Lane, tasks[i].Endpoint, tasks[i].LastError = rows[i].Executor, rows[i].Lane, rows[i].Metadata.Endpoint, rows[i].LastError
	}
	return tasks, stopped != nil || len(rows) > MaxSurvey, nil
}
