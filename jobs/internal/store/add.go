package store

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/attempt"
	"github.com/duetime/duetime/internal/postgres"
)

// Spec is a task to add.
type Spec struct {
	Due
	Executor     string   `json:"executor"`
	Queue        string   `json:"queue"`
	Priority     int      `json:"priority,omitempty"`
	Args         Args     `json:"args"`
	Metadata     Metadata `json:"metadata"`
	Envelope     string   `json:"envelope,omitempty"`
	Node         string   `json:"node,omitempty"`
	OnConflict   string   `json:"on_conflict,omitempty"`
	Unregistered bool     `json:"unregistered,omitempty"`
	// Functions says that the caller knows of functions, and so has held a token to those that it may run.
	Functions bool `json:"functions,omitempty"`
}

// Add adds one task.
func Add(ctx context.Context, db DB, spec Spec) (Result, error) {
	if bearer, ok := db.(attempt.TicketTx); ok {
		return postgres.One(ctx, db, scanResult, `SELECT r.verdict, `+taskColumns+` FROM duetime.function_add($1, $2)`+expandJob, encode(spec), bearer.Ticket)
	}
	return postgres.One(ctx, db, scanResult, `SELECT r.verdict, `+taskColumns+` FROM duetime.add_task($1)`+expandJob, encode(spec))
}

// AddMany adds all of the tasks or none, and returns their results in order.
// Of a new task it reads only what the database chose: to send the rest back
// would be a good part of the cost. A key's holder comes whole, as JSON, as does a task that may be parked.
func AddMany(ctx context.Context, db DB, specs []Spec) ([]Result, error) {
	results := make([]Result, len(specs))
	scan := func(row pgx.CollectableRow) (_ struct{}, err error) {
		var (
			i       int
			verdict string
			holder  []byte
			t       = &Task{State: "pending"}
		)
		if err := row.Scan(&i, &verdict, &holder, &t.ID, &t.Priority, &t.MaxAttempts, &t.Waiting, &t.CreatedAt, &t.RunAt); err != nil {
			return struct{}{}, err
		}
		if s := &specs[i]; holder == nil {
			t.Key, t.Group, t.Lane, t.Payload = s.Args.Key, s.Args.Group, s.Args.Lane, []byte(s.Args.Payload)
			t.Envelope, t.Executor, t.Queue, t.Metadata, t.DueAt = s.Envelope, s.Executor, s.Queue, s.Metadata, t.RunAt
		} else {
			t, err = readTask(func(columns ...any) error { return json.Unmarshal(holder, &columns) })
		}
		results[i] = Result{Verdict(verdict), t}
		return struct{}{}, err
	}
	_, err := postgres.All(ctx, db, scan, `
		SELECT r.n - 1, r.verdict, CASE WHEN r.verdict <> 'created' OR j.format IS NOT NULL AND j.state = 'pending' THEN `+taskJSON+` END,
		       j.id, j.priority, j.max_attempts, j.state = 'pending', j.created_at, j.scheduled_at
		FROM duetime.add_tasks($1)`+expandJob, encode(specs))
	return results, err
}
