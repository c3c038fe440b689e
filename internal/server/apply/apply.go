// Package apply makes the stored queues, endpoints, calendars, functions and
// schedules match a document, in one transaction, and writes such a document.
//
// It has no rules of its own about any of them. Each is put by the function
// that its route calls, under a savepoint, and is then compared with what it
// was. If it was refused, or has come out the same, the savepoint is rolled
// back. A dry run does all of this too, and rolls back the transaction.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/internal/server/strictjson"
	"github.com/duetime/duetime/jobs"
)

// lockKey follows those of gates and of xxl-job's runs.
const lockKey = 1685415286

// Applier works on behalf of one caller.
type Applier struct {
	Pool  *pgxpool.Pool
	Rules request.Rules
	// Allow refuses a route, such as "PUT /v1/queues/{name}", that is not open to the caller.
	Allow func(route string) error
}

// A run is one call of [Applier.Apply].
type run struct {
	Applier
	tx       pgx.Tx
	steps    []Step
	refusals Refusals
	refused  map[reference]bool
}

// A reference names a thing of some kind.
type reference struct{ kind, name string }

// errUndo rolls back work in which nothing has gone wrong.
var errUndo = errors.New("undo")

// Apply changes all or nothing. If the request is at fault, the error is [Refusals].
func (a Applier) Apply(ctx context.Context, in Request) (Plan, error) {
	r := &run{Applier: a, steps: []Step{}, refused: map[reference]bool{}}
	err := postgres.Transact(ctx, a.Pool, func(tx pgx.Tx) error {
		r.tx = tx
		// One at a time, or two documents could deadlock, or each prune by a list that the other has outdated.
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1, 0)`, lockKey); err != nil {
			return fmt.Errorf("wait for another apply: %w", err)
		}
		switch err := r.carryOut(ctx, in); {
		case err != nil:
			return err
		case len(r.refusals) > 0:
			return r.refusals
		case in.DryRun:
			return errUndo
		}
		return nil
	})
	if errors.Is(err, errUndo) {
		err = nil
	}
	return Plan{r.steps}, err
}

// carryOut puts what is used before what uses it, and prunes in the other order.
// Functions come first, so that no queue or endpoint is locked while they compile.
func (r *run) carryOut(ctx context.Context, in Request) error {
	var (
		functions = listed(functionKind(), in.Functions)
		calendars = listed(calendarKind(r.Rules), in.Calendars)
		endpoints = listed(endpointKind(), in.Endpoints)
		queues    = listed(queueKind(), in.Queues)
		schedules = listed(scheduleKind(r.Rules), in.Schedules)
	)
	stages := []func(context.Context, *run) error{functions.putAll, calendars.putAll, endpoints.putAll, queues.putAll, schedules.putAll}
	if in.Prune {
		// A function's own queue cannot be deleted until the function has been.
		stages = append(stages, schedules.prune, functions.prune, queues.prune, endpoints.prune, calendars.prune)
	}
	for _, stage := range stages {
		if err := stage(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// attempt undoes f's work if that fails. pgx's own savepoints are not released
// after a rollback, so a long document would nest thousands of them.
func (r *run) attempt(ctx context.Context, f func() error) error {
	if _, err := r.tx.Exec(ctx, `SAVEPOINT thing`); err != nil {
		return err
	}
	failure, end := f(), `RELEASE thing`
	if failure != nil {
		end = `ROLLBACK TO thing; RELEASE thing`
	}
	_, err := r.tx.Exec(ctx, end)
	return cmp.Or(err, failure)
}

// refuse records an error that is the request's fault, and returns any other.
func (r *run) refuse(what reference, err error) error {
	if malformed, ok := errors.AsType[strictjson.Malformed](err); ok {
		err = jobs.Invalid("", "%s", malformed)
	}
	cause, ok := errors.AsType[*jobs.Error](err)
	if !ok {
		return err
	}
	r.refused[what] = true
	r.refusals = append(r.refusals, Refusal{what.kind, what.name, cause.Field, cause.Code, cause.Detail, cause})
	return nil
}

// Dump returns all that the caller may see, with each secret as REDACTED. Applying it changes nothing.
func (a Applier) Dump(ctx context.Context) (d Document, err error) {
	var errs [5]error
	d.Queues, errs[0] = queueKind().dump(ctx, a)
	d.Endpoints, errs[1] = endpointKind().dump(ctx, a)
	d.Calendars, errs[2] = calendarKind(a.Rules).dump(ctx, a)
	d.Functions, errs[3] = functionKind().dump(ctx, a)
	d.Schedules, errs[4] = scheduleKind(a.Rules).dump(ctx, a)
	return d, cmp.Or(errs[:]...)
}
