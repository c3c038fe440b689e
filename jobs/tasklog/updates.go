package tasklog

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

// linesPerPoll bounds the memory of one poll. The logs that would exceed it wait for their next.
const linesPerPoll = 5 * maxLines

// A position is how much of a task's log a follower has seen.
type position struct {
	task    int64
	line    int64
	version string
}

// An update is what follows a position, as it is stored.
type update struct {
	// version is the id of the transaction that last wrote the log. Unlike the
	// number of lines, it changes with the progress too. It is empty until there is a log.
	version  string
	lines    []storedLine
	progress string
	ended    bool
	state    jobs.State
}

type storedLine struct {
	number int64
	text   string
}

// Both statements look each task up by its primary key, which OFFSET 0 holds the
// planner to. They are not prepared, or a plan made for small tables would outlive them.
const (
	changedLogs = `
		SELECT p.i - 1, coalesce(log.version, ''), coalesce(log.lines, 0),
		       duetime.current_progress(log.progress, log.progress_of, task.attempted_at), task.ended IS NOT FALSE,
		       coalesce(CASE WHEN task.ended THEN duetime.task_state(task.state) END, '')
		FROM unnest($1::bigint[], $2::text[]) WITH ORDINALITY AS p (task, version, i)
		LEFT JOIN LATERAL (
			SELECT finalized_at IS NOT NULL AS ended, state, attempted_at FROM duetime.river_job WHERE id = p.task OFFSET 0) AS task ON true
		LEFT JOIN LATERAL (
			SELECT xmin::text AS version, lines, progress, progress_of FROM duetime.task_log WHERE task_id = p.task OFFSET 0) AS log ON true
		WHERE task.ended IS NOT FALSE OR log.version <> p.version
		ORDER BY p.i`
	newLines = `
		SELECT p.i, l.number, l.line
		FROM unnest($1::integer[], $2::bigint[], $3::bigint[]) AS p (i, task, line),
		LATERAL (SELECT number, line FROM duetime.task_log_line WHERE task_id = p.task AND number > p.line OFFSET 0) AS l
		ORDER BY p.i, l.number`
)

// readUpdates returns the updates of those positions that have one, by index. Lines are read
// second, so a task that is seen to have ended is seen with its last line.
func readUpdates(ctx context.Context, db jobs.DB, positions []position) (map[int]*update, error) {
	type changed struct {
		update
		index int
		total int64 // lines ever logged
	}
	tasks, versions := make([]int64, len(positions)), make([]string, len(positions))
	for i, p := range positions {
		tasks[i], versions[i] = p.task, p.version
	}
	logs, err := postgres.All(ctx, db, func(row pgx.CollectableRow) (c changed, err error) {
		err = row.Scan(&c.index, &c.version, &c.total, &c.progress, &c.ended, &c.state)
		return c, err
	}, changedLogs, pgx.QueryExecModeExec, tasks, versions)
	if err != nil {
		return nil, err
	}

	found, budget := make(map[int]*update, len(logs)), int64(linesPerPoll)
	var behind []int
	for _, c := range logs {
		unseen := min(c.total-positions[c.index].line, maxLines)
		if unseen > budget {
			continue
		}
		found[c.index] = &c.update
		if unseen > 0 {
			behind, budget = append(behind, c.index), budget-unseen
		}
	}
	if err := readLines(ctx, db, positions, behind, found); err != nil {
		return nil, err
	}
	return found, nil
}

// readLines adds to found the lines that follow the positions whose indexes are in behind.
func readLines(ctx context.Context, db jobs.DB, positions []position, behind []int, found map[int]*update) error {
	if len(behind) == 0 {
		return nil
	}
	tasks, after := make([]int64, len(behind)), make([]int64, len(behind))
	for i, index := range behind {
		tasks[i], after[i] = positions[index].task, positions[index].line
	}
	lines, err := postgres.All(ctx, db, pgx.RowToStructByPos[struct {
		Index  int
		Number int64
		Text   string
	}], newLines, pgx.QueryExecModeExec, behind, tasks, after)
	for _, l := range lines {
		found[l.Index].lines = append(found[l.Index].lines, storedLine{l.Number, l.Text})
	}
	return err
}

// open decodes the update with the context's keyring, for a reader who has seen the lines up to after.
func (n update) open(ctx context.Context, task jobs.Info, after int64) Log {
	log := Log{Ended: n.ended, State: n.state}
	for _, l := range n.lines {
		log.Lines = append(log.Lines, openLine(ctx, task, l.number, l.text))
	}
	if len(log.Lines) > 0 {
		log.Dropped = log.Lines[0].Number - max(after, 0) - 1
	}
	if n.progress != "" {
		opened, err := open[Progress](ctx, task, n.progress)
		if err != nil {
			opened.Message = "(" + err.Error() + ")"
		}
		log.Progress = &opened
	}
	return log
}
