package tasklog

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

// Log is the part of a task's log that follows a cursor.
type Log struct {
	// Dropped counts the lines between the cursor and Lines that are no longer kept.
	Dropped int64
	Lines   []Line
	// Progress is the latest, or nil if the task's last attempt has reported none.
	Progress *Progress
	// Ended means that the task has, so no more is to come.
	Ended bool
	// State is how it ended. Only a [Poller] sets it, and not if the task is gone.
	State jobs.State
}

// Read returns the lines of a task that follow the one numbered after; with 0, all.
// A line that the context's keyring cannot open says so in place of its text.
func Read(ctx context.Context, db jobs.DB, task jobs.Info, after int64) (Log, error) {
	if err := jobs.CallerFrom(ctx).Allow("key", task.Key); err != nil {
		return Log{}, err
	}
	var found update
	scan := func(row pgx.CollectableRow) (l storedLine, err error) {
		err = row.Scan(&found.ended, &found.progress, &l.number, &l.text)
		return l, err
	}
	// One statement, so one snapshot: a task that is seen to have ended is seen with its last line.
	lines, err := postgres.All(ctx, db, scan, `
		SELECT task.ended, duetime.current_progress(log.progress, log.progress_of, (SELECT attempted_at FROM duetime.river_job WHERE id = $1)),
		       coalesce(l.number, 0), coalesce(l.line, '')
		FROM duetime.task_ended($1) AS task (ended)
		LEFT JOIN duetime.task_log log ON log.task_id = $1
		LEFT JOIN duetime.task_log_line l ON l.task_id = $1 AND l.number > $2
		ORDER BY l.number`, task.ID, after)
	if err != nil {
		return Log{}, fmt.Errorf("read the log of task %q: %w", task.Key, err)
	}
	if lines[0].number > 0 { // A log with no new line has one row, without a line.
		found.lines = lines
	}
	return found.open(ctx, task, after), nil
}

func openLine(ctx context.Context, task jobs.Info, number int64, stored string) Line {
	line, err := open[Line](ctx, task, stored)
	if err != nil {
		line = Line{Level: slog.LevelWarn, Text: "(" + err.Error() + ")"}
	}
	line.Number = number
	return line
}
