package store

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// A column is an expression on a job row named j, and where its value goes.
type column struct {
	sql  string
	into any
}

// columnsOf is how a row becomes a [Task]. It keeps to types that database/sql can scan too.
func columnsOf(t *Task, metadata *string) [24]column {
	return [...]column{
		{`j.id`, &t.ID},
		{`coalesce(j.key, '')`, &t.Key},
		{`coalesce(j.task_group, '')`, &t.Group},
		{`coalesce(j.lane, '')`, &t.Lane},
		{`coalesce(j.args ->> 'payload', '')`, &t.Payload},
		{`coalesce(j.envelope, '')`, &t.Envelope},
		{`CASE WHEN j.state = 'completed' THEN coalesce(j.result, '') ELSE '' END`, &t.Result},
		{`j.kind`, &t.Executor},
		{`j.queue`, &t.Queue},
		{`duetime.task_state(j.state)`, &t.State},
		{`j.state = 'pending'`, &t.Waiting},
		{`j.state = 'running' AND j.metadata ? 'cancel_attempted_at'`, &t.Stopping},
		{`duetime.poison(j.lost)`, &t.Poison},
		{`duetime.large_size(j.size, j.args)`, &t.LargeSize},
		{`j.priority`, &t.Priority},
		{`j.attempt`, &t.Attempts},
		{`j.max_attempts`, &t.MaxAttempts},
		{`coalesce(j.errors[pg_catalog.cardinality(j.errors)] ->> 'error', '')`, &t.LastError},
		{`j.scheduled_at`, &t.RunAt},
		{`coalesce(j.due_at, j.scheduled_at)`, &t.DueAt},
		{`j.created_at`, &t.CreatedAt},
		{`j.attempted_at`, &t.StartedAt},
		{`j.finalized_at`, &t.FinishedAt},
		{`CASE WHEN j.format IS NULL THEN j.metadata ELSE duetime.annotated(j.metadata, j.state, j.gate, j.scheduled_at, j.inherited) END::text`, metadata},
	}
}

// taskColumns selects a task's columns, and taskJSON selects them as one JSON array.
var taskColumns, taskJSON = selections()

func selections() (columns, array string) {
	var plain, inJSON []string
	for _, c := range columnsOf(new(Task), nil) {
		plain = append(plain, c.sql)
		switch c.into.(type) {
		case *time.Time, **time.Time:
			c.sql = "duetime.instant(" + c.sql + ")"
		case *[]byte:
			c.sql = "encode(convert_to(" + c.sql + ", 'UTF8'), 'base64')"
		}
		inJSON = append(inJSON, c.sql)
	}
	return strings.Join(plain, ", "), "json_build_array(" + strings.Join(inJSON, ", ") + ")::text"
}

// readTask has read fill in the leading destinations, and then one for each of a task's columns.
func readTask(read func(destinations ...any) error, leading ...any) (*Task, error) {
	t, metadata := new(Task), ""
	columns := columnsOf(t, &metadata)
	destinations := append(make([]any, 0, len(leading)+len(columns)), leading...)
	for _, c := range columns {
		destinations = append(destinations, c.into)
	}
	if err := read(destinations...); err != nil {
		return nil, err
	}
	// An error here would fail the whole claim or list that the task is part of.
	if err := json.Unmarshal([]byte(metadata), &t.Metadata); err != nil {
		t.Unreadable = fmt.Errorf("the task's stored options cannot be read: %w", err)
	}
	return t, nil
}

func scanTask(row pgx.CollectableRow) (*Task, error) { return readTask(row.Scan) }
