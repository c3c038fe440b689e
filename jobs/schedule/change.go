package schedule

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/auditlog"
	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

// Delete deletes a schedule, and returns it as it was. Its pending tasks are cancelled.
// An attempt that is running goes on, but is not retried. One that is another's child is refused.
func Delete(ctx context.Context, db Beginner, name string) (info Info, err error) {
	err = postgres.Transact(ctx, db, func(tx pgx.Tx) error {
		r, err := one(ctx, tx, "delete", `DELETE FROM duetime.schedule WHERE name = $1 RETURNING `+columns, name)
		if err != nil {
			return err
		}
		if err := checkNoParent(ctx, tx, name); err != nil {
			return err
		}
		if err := auditlog.Record[outline, outline](ctx, tx, "deleted", subject(name), r.rule.outline(), nil); err != nil {
			return err
		}
		// A statement of its own, which sees a firing that the first had to wait for. With the
		// lock, an attempt either has failed and is cancelled below, or ends once the schedule is gone.
		pending := Runs(name)
		err = postgres.Exec(ctx, tx, `SELECT FROM duetime.river_job WHERE task_group = $1 AND starts_with(key, $2) IS TRUE AND finalized_at IS NULL
			ORDER BY id + 0 FOR NO KEY UPDATE`, pending.Group, pending.KeyPrefix)
		if err != nil {
			return fmt.Errorf("lock the tasks of schedule %q: %w", name, err)
		}
		info, pending.State = r.info(ctx), jobs.Pending
		_, err = jobs.Bulk{Filter: pending, Action: jobs.ActionCancel}.Apply(ctx, tx)
		return err
	})
	return info, err
}

// Pause stops a schedule from firing. Tasks that it has made already go on.
func Pause(ctx context.Context, db jobs.DB, name string) (Info, error) {
	err := postgres.Atomically(ctx, db, func(tx postgres.DB) error {
		_, err := one(ctx, tx, "pause", `
			UPDATE duetime.schedule SET paused = true, revision = revision + 1, modified_at = duetime.clock(), modified_by = $2
			WHERE name = $1 AND NOT paused RETURNING `+plannersColumns, name, jobs.CallerFrom(ctx).Name)
		if err != nil {
			return err
		}
		return auditlog.RecordAction(ctx, tx, "paused", subject(name))
	})
	if err != nil && !notFound(err) { // One that was not found is paused already, or is unknown.
		return Info{}, err
	}
	return Get(ctx, db, name)
}

// Resume undoes [Pause]. The schedule goes on in its old phase, and does not
// make up for the pause, whose firings are recorded as skipped.
func Resume(ctx context.Context, db jobs.DB, name string) (Info, error) {
	for {
		r, err := get(ctx, db, name)
		if err != nil {
			return Info{}, err
		} else if !r.paused {
			return r.info(ctx), nil
		}
		if err := r.info(ctx).allowQueues(ctx); err != nil {
			return Info{}, err
		}
		now, err := jobs.Now(ctx, db)
		if err != nil {
			return Info{}, err
		}
		instants, err := r.series()
		if err != nil {
			return Info{}, err
		}
		p := newPlan(r, instants, now)
		if !r.nextAt.IsZero() {
			p.skipUntil(now.Truncate(time.Millisecond), WasPaused)
		}
		err = postgres.Atomically(ctx, db, func(tx postgres.DB) error {
			_, err := one(ctx, tx, "resume", `
				UPDATE duetime.schedule SET paused = false, revision = revision + 1, next_at = $3,
					look_at = CASE WHEN look_at IS NOT NULL THEN $4::timestamptz END, modified_at = $4, modified_by = $5
				WHERE name = $1 AND revision = $2 RETURNING `+plannersColumns, name, r.revision, orNull(p.nextAt), now, jobs.CallerFrom(ctx).Name)
			if err != nil {
				return err
			}
			return cmp.Or(auditlog.RecordAction(ctx, tx, "resumed", subject(name)), recordSkips(ctx, tx, p.skips), jobs.Nudge(ctx, tx, dutyName))
		})
		if notFound(err) {
			continue // Another caller came between.
		} else if err != nil {
			return Info{}, err
		}
		return Get(ctx, db, name)
	}
}

// Beginner is a *pgxpool.Pool, a *pgx.Conn or a pgx.Tx.
type Beginner = postgres.Beginner
