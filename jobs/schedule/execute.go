package schedule

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

// executeOrBisect executes plans. If that fails it tries their halves apart, so that only the one at fault waits.
func executeOrBisect(ctx context.Context, tx pgx.Tx, plans []plan) error {
	if len(plans) == 0 {
		return nil
	}
	attempt, err := tx.Begin(ctx)
	if err != nil {
		return err
	}
	_, failure := execute(ctx, attempt, plans)
	if failure == nil {
		return attempt.Commit(ctx)
	}
	if attempt.Rollback(ctx) != nil || len(plans) == 1 && plans[0].failure != "" {
		return failure
	}
	if len(plans) == 1 {
		plans[0].failure = failure.Error()
		return executeOrBisect(ctx, tx, plans)
	}
	if err := executeOrBisect(ctx, tx, plans[:len(plans)/2]); err != nil {
		return err
	}
	return executeOrBisect(ctx, tx, plans[len(plans)/2:])
}

// advance is a schedule's new position, as the statement in execute reads it.
type advance struct {
	Name   string    `json:"name"`
	NextAt time.Time `json:"next_at,omitzero"`
	LookAt time.Time `json:"look_at,omitzero"`
	LastAt time.Time `json:"last_at,omitzero"`
	MadeAt time.Time `json:"made_at,omitzero"`
	Runs   []int64   `json:"runs"`
	Error  string    `json:"error,omitempty"`
}

// execute adds the plans' tasks, moves their schedules on and records what they skip. A plan that has failed only records why.
func execute(ctx context.Context, tx pgx.Tx, plans []plan) ([]jobs.Scheduled, error) {
	added, err := addTasks(ctx, tx, plans)
	if err != nil {
		return nil, err
	}
	var skips []skip
	advances, rest := make([]advance, len(plans)), added
	for i, p := range plans {
		if p.failure != "" {
			advances[i] = advance{Name: p.name, LookAt: p.now.Add(failureWait), Error: p.failure}
			continue
		}
		runs := []int64{}
		for _, run := range p.runs {
			runs = append(runs, run.ID)
		}
		for _, f := range p.firings {
			made := rest[:len(f.tasks)]
			for _, task := range made {
				runs = append(runs, task.ID)
			}
			if err := p.awaitFiring(ctx, tx, made); err != nil {
				return nil, err
			}
			rest = rest[len(made):]
		}
		skips = append(skips, p.skips...)
		advances[i] = advance{Name: p.name, NextAt: p.nextAt, LookAt: p.lookAt, LastAt: p.lastAt, MadeAt: p.madeAt, Runs: runs}
	}
	// Not prepared: a plan cached while there were few schedules would scan them all.
	err = postgres.Exec(ctx, tx, `
		UPDATE duetime.schedule s SET
			look_at = a.look_at, error = a.error, next_at = CASE WHEN a.error IS NULL THEN a.next_at ELSE s.next_at END,
			last_at = coalesce(a.last_at, s.last_at), made_at = coalesce(a.made_at, s.made_at), runs = coalesce(a.runs, s.runs)
		FROM jsonb_to_recordset($1) AS a (name text, next_at timestamptz, look_at timestamptz, last_at timestamptz,
		                                  made_at timestamptz, runs bigint[], error text)
		WHERE s.name = a.name`, pgx.QueryExecModeExec, encode(advances))
	if err != nil {
		return nil, err
	}
	return added, recordSkips(ctx, tx, skips)
}

func addTasks(ctx context.Context, tx pgx.Tx, plans []plan) (added []jobs.Scheduled, err error) {
	var specs []jobs.Spec
	for _, p := range plans {
		if p.failure != "" {
			continue
		}
		if err := giveUp(ctx, tx, p.givenUp); err != nil {
			return nil, err
		}
		// Newest first, so that none is released by the end of one that it waits for.
		for _, run := range slices.Backward(p.cancel) {
			_, err := jobs.Cancel(ctx, tx, run.Key)
			if ended := errors.Is(err, jobs.ErrConflict) || notFound(err); err != nil && !ended {
				return nil, err
			}
		}
		specs = append(specs, p.tasks()...)
	}
	for batch := range slices.Chunk(specs, jobs.MaxBatch) {
		tasks, err := jobs.AddMany(ctx, tx, batch)
		if err != nil {
			return nil, err
		}
		added = append(added, tasks...)
	}
	return added, nil
}
