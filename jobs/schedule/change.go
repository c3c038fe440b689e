package schedule

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/session"
	"github.com/duetime/duetime/jobs"
)

// Delete deletes a schedule, and returns it as it was. Its pending tasks are
// cancelled, and those that are running finish.
func Delete(ctx context.Context, db Beginner, name string) (info Info, err error) {
	err = session.Transact(ctx, db, func(tx pgx.Tx) error {
		r, err := one(ctx, tx, "delete", `DELETE FROM duetime.schedule WHERE name = $1 AND duetime.act_as($2) RETURNING `+columns,
			name, jobs.CallerFrom(ctx).Name)
		if err != nil {
			return err
		}
		// A statement of its own, which sees a firing that the first had to wait for.
		pending := Runs(name)
		info, pending.State = r.info(ctx), jobs.Pending
		_, err = jobs.Bulk{Filter: pending, Action: jobs.ActionCancel}.Apply(ctx, tx)
		return err
	})
	return info, err
}

// Pause stops a schedule from firing. Tasks that it has made already go on.
func Pause(ctx context.Context, db jobs.DB, name string) (Info, error) {
	r, err := one(ctx, db, "pause", `
		UPDATE duetime.schedule SET paused = true, revision = revision + 1, modified_at = duetime.clock(), modified_by = $2
		WHERE name = $1 RETURNING `+columns, name, jobs.CallerFrom(ctx).Name)
	if err != nil {
		return Info{}, err
	}
	return r.info(ctx), nil
}

// Resume undoes [Pause]. The schedule goes on in its old phase, and does not make up for the pause.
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
		instants, err := r.rule.series(r.anchor)
		if err != nil {
			return Info{}, err
		}
		if !r.nextAt.IsZero() {
			r.nextAt = instants.from(later(r.nextAt, now.Truncate(time.Millisecond)))
		}
		r, err = one(ctx, db, "resume", `
			UPDATE duetime.schedule SET paused = false, revision = revision + 1, next_at = $3,
				look_at = CASE WHEN look_at IS NOT NULL THEN $4::timestamptz END, modified_at = $4, modified_by = $5
			WHERE name = $1 AND revision = $2 RETURNING `+columns, name, r.revision, orNull(r.nextAt), now, jobs.CallerFrom(ctx).Name)
		if missed(err) {
			continue // Another caller came between.
		} else if err != nil {
			return Info{}, err
		}
		return r.info(ctx), jobs.Nudge(ctx, db, dutyName)
	}
}

// Beginner is a *pgxpool.Pool, a *pgx.Conn or a pgx.Tx.
type Beginner interface {
	Begin(ctx context.Context) (pgx.Tx, error)
}

// RunNow fires a schedule once more, even a paused or ended one, and returns
// the tasks. The phase stays, except that AfterEach counts from this run's end.
// Where [OverlapSkip] would drop the firing, it waits its turn.
func RunNow(ctx context.Context, db Beginner, name string) (tasks []jobs.Scheduled, err error) {
	err = session.Transact(ctx, db, func(tx pgx.Tx) error {
		// Read after the lock is held, or the runs of a firing that it waited for would be invisible.
		if _, err := one(ctx, tx, "run", `SELECT `+columns+` FROM duetime.schedule WHERE name = $1 FOR NO KEY UPDATE`, name); err != nil {
			return err
		}
		r, err := get(ctx, tx, name)
		if err != nil {
			return err
		}
		now, err := jobs.Now(ctx, tx)
		if err != nil {
			return err
		}
		t, err := r.open(ctx)
		if err != nil {
			return &jobs.Error{Kind: jobs.ErrConflict, Code: "schedule_sealed", Detail: fmt.Sprintf("cannot run schedule %q: %v", name, err)}
		}
		if err := r.info(ctx).allowQueues(ctx); err != nil {
			return err
		}
		nodes, err := jobs.Nodes(ctx, tx)
		if err != nil {
			return err
		}
		p := newPlan(r, now)
		p.fireByHand()
		p.build(t, nodes)
		if tasks, err = carryOut(ctx, tx, []plan{p}); err != nil {
			return err
		}
		if err := session.Exec(ctx, tx, `SELECT duetime.record_audit($1, 'run', $2)`, jobs.CallerFrom(ctx).Name, "schedule:"+name); err != nil {
			return fmt.Errorf("record the run of schedule %q: %w", name, err)
		}
		return jobs.Nudge(ctx, tx, dutyName)
	})
	return tasks, err
}
