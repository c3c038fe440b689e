package store

import (
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// taskColumns selects from a duetime.task_info named i what readTask reads. They have types that database/sql can scan too.
const taskColumns = `i.id, i.key, i.task_group, i.lane, i.payload, i.envelope, i.result, i.executor, i.queue, i.state,
	i.waiting, i.stopping, i.poison, i.expired, i.large_size, i.priority, i.attempts, i.max_attempts,
	i.last_error, i.run_at, i.due_at, i.created_at, i.started_at, i.finished_at, i.metadata`

// readTask reads a row that has the leading columns, and then taskColumns.
func readTask(row pgx.CollectableRow, leading ...any) (*Task, error) {
	t, metadata := new(Task), []byte(nil)
	err := row.Scan(append(leading[:len(leading):len(leading)],
		&t.ID, &t.Key, &t.Group, &t.Lane, &t.Payload, &t.Envelope, &t.Result, &t.Executor, &t.Queue, &t.State,
		&t.Waiting, &t.Stopping, &t.Poison, &t.Expired, &t.LargeSize, &t.Priority, &t.Attempts, &t.MaxAttempts,
		&t.LastError, &t.RunAt, &t.DueAt, &t.CreatedAt, &t.StartedAt, &t.FinishedAt, &metadata)...)
	if err != nil {
		return nil, err
	}
	if t.withoutContent = len(metadata) == 0; t.withoutContent {
		return t, nil
	}
	// An error here would fail the whole claim or list that the task is part of.
	if err := json.Unmarshal(metadata, &t.Metadata); err != nil {
		t.Unreadable = fmt.Errorf("the task's stored options cannot be read: %w", err)
	}
	return t, nil
}

func scanTask(row pgx.CollectableRow) (*Task, error) { return readTask(row) }
