// Package tasklog stores what a task logs and how far it has come, so that it
// can be watched from any node.
//
//	tasklog.Keep(runner, pool)
//
//	// In an executor:
//	tasklog.Logger(ctx).Info("exported", "rows", n)
//	tasklog.SetProgress(ctx, tasklog.Progress{Percent: 40})
//
// With [Handler] in the program's logger, slog.InfoContext(ctx, …) is stored too.
// A task keeps its newest 1,000 lines, of up to 4 KiB each, and they are deleted with it.
package tasklog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

// The bounds of a log.
const (
	maxLines = 1000    // of a task; older ones are dropped
	maxText  = 4 << 10 // bytes of a line or a message; a longer one is cut, and ends with …
)

// Line is one line of a task's log.
type Line struct {
	// Number counts the task's lines from 1, and is the cursor for those after it. [Append] sets it.
	Number int64 `json:"-"`
	// Attempt is the attempt that logged it. [Append] sets it.
	Attempt int `json:"attempt"`
	// At is by the clock of whoever logged it; now, if zero.
	At    time.Time  `json:"at"`
	Level slog.Level `json:"level"`
	Text  string     `json:"text"`
}

// Progress is how far a task has come.
type Progress struct {
	Percent float64 `json:"percent"` // 0 to 100
	Message string  `json:"message,omitempty"`
}

// Validate refuses a percentage that is none. [Append] calls it.
func (p Progress) Validate() error {
	if within := p.Percent >= 0 && p.Percent <= 100; !within {
		return jobs.Invalid("progress", "%g is not a percentage from 0 to 100", p.Percent)
	}
	return nil
}

// Append adds lines to a task's log and, unless progress is nil, sets its
// progress. It is for work that reports from elsewhere; an executor uses [Logger].
func Append(ctx context.Context, db jobs.DB, task jobs.Info, lines []Line, progress *Progress) error {
	if err := jobs.CallerFrom(ctx).Allow("key", task.Key); err != nil {
		return err
	}
	return write(ctx, db, task, 0, lines, progress)
}

// write is Append for lines that follow some that were dropped.
func write(ctx context.Context, db jobs.DB, task jobs.Info, dropped int, lines []Line, progress *Progress) error {
	if len(lines) == 0 && progress == nil {
		return nil
	}
	var sealedProgress string
	if progress != nil {
		err := progress.Validate()
		if err == nil {
			sealedProgress, err = seal(ctx, task, Progress{progress.Percent, cut(progress.Message)})
		}
		if err != nil {
			return err
		}
	}
	excess := max(len(lines)-maxLines, 0)
	sealed := make([]string, len(lines)-excess)
	for i, line := range lines[excess:] {
		line.Attempt, line.At, line.Text = task.Attempts, cmp.Or(line.At, time.Now()).UTC(), cut(line.Text)
		var err error
		if sealed[i], err = seal(ctx, task, line); err != nil {
			return err
		}
	}
	err := postgres.Exec(ctx, db, `SELECT duetime.append_log($1, $2, $3, nullif($4, ''), $5)`,
		task.ID, dropped+excess, sealed, sealedProgress, maxLines)
	if err != nil {
		return fmt.Errorf("store the log of task %q: %w", task.Key, err)
	}
	return nil
}

func cut(text string) string {
	const ellipsis = "…"
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText-len(ellipsis)], "") + ellipsis
}

func seal[T Line | Progress](ctx context.Context, task jobs.Info, value T) (string, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return "", jobs.Invalid("log", "%v", err)
	}
	return jobs.KeyringFrom(ctx).Seal(text, aadOf(task)), nil
}

func open[T Line | Progress](ctx context.Context, task jobs.Info, stored string) (value T, err error) {
	text, err := jobs.KeyringFrom(ctx).Open(stored, aadOf(task))
	if err != nil {
		return value, err
	}
	return value, json.Unmarshal(text, &value)
}

func aadOf(task jobs.Info) string { return "log " + task.Key }
