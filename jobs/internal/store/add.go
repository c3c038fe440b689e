package store

import (
	"context"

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
}

// Add adds one task.
func Add(ctx context.Context, db DB, spec Spec) (Result, error) {
	if tx, ok := db.(attempt.TicketTx); ok {
		return postgres.One(ctx, db, scanResult,
			`SELECT r.verdict, `+taskColumns+` FROM duetime.function_add($1, $2) r, duetime.info(r.job) i`, encode(spec), tx.Ticket)
	}
	return postgres.One(ctx, db, scanResult, `SELECT r.verdict, `+taskColumns+` FROM duetime.library_add($1)`+expandTask, encode(spec))
}

// AddMany adds all of the tasks or none, and returns their results in order.
// It takes a new task's content from its spec: to send that back would be a good part of the cost.
func AddMany(ctx context.Context, db DB, specs []Spec) ([]Result, error) {
	results := make([]Result, len(specs))
	scan := func(row pgx.CollectableRow) (_ struct{}, err error) {
		var (
			i       int
			verdict string
		)
		t, err := readTask(row, &i, &verdict)
		if err == nil && t.withoutContent {
			t.Payload, t.Envelope, t.Metadata = []byte(specs[i].Args.Payload), specs[i].Envelope, specs[i].Metadata
		}
		results[i] = Result{Verdict(verdict), t}
		return struct{}{}, err
	}
	_, err := postgres.All(ctx, db, scan, `SELECT r.n - 1, r.verdict, `+taskColumns+` FROM duetime.library_add_many($1)`+expandTask, encode(specs))
	return results, err
}
