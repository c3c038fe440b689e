package jobs_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
)

// A promotion starts and ends on time, and can be moved or extended at any
// stage. Its row holds the times; the tasks only make the row's state catch up
// with them. So it does not matter if an old task runs, or both run late and together.

const promotionsTable = `
	CREATE TABLE promotions (
		id text PRIMARY KEY, starts_at timestamptz NOT NULL, ends_at timestamptz NOT NULL,
		state text NOT NULL DEFAULT 'planned')`

var switchPromotion = jobs.Define[string]("switch-promotion")

// planPromotion creates a promotion, or moves it.
func planPromotion(ctx context.Context, pool *pgxpool.Pool, id string, starts, ends time.Time) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `
			INSERT INTO promotions VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET starts_at = $2, ends_at = $3`, id, starts, ends)
		if err != nil {
			return err
		}
		// Replace, unlike jobs.Move, also works once the key's task has run.
		_, err = switchPromotion.Schedule(ctx, tx, id, jobs.Key("promotion:"+id+":start"), jobs.At(starts), jobs.Replace)
		if err != nil {
			return err
		}
		_, err = switchPromotion.Schedule(ctx, tx, id, jobs.Key("promotion:"+id+":end"), jobs.At(ends), jobs.Replace)
		if err != nil {
			return err
		}
		return catchUp(ctx, tx, id)
	})
}

func catchUp(ctx context.Context, tx pgx.Tx, id string) error {
	_, err := tx.Exec(ctx, `
		UPDATE promotions SET state = CASE
			WHEN duetime.clock() >= ends_at THEN 'over' WHEN duetime.clock() >= starts_at THEN 'live' ELSE 'planned' END
		WHERE id = $1`, id)
	return err
}

func handlePromotions(runner *jobs.Runner) {
	switchPromotion.HandleTx(runner, func(ctx context.Context, tx pgx.Tx, t jobs.Task[string]) error {
		return catchUp(ctx, tx, t.Payload)
	})
}

func TestRecipeAPromotionStartsEndsAndIsMoved(t *testing.T) {
	const day = 24 * time.Hour
	w := newWorld(t)
	w.exec(promotionsTable)
	runner := jobs.NewRunner(w.pool, jobs.Config{Lease: time.Minute})
	handlePromotions(runner)
	today := check.Must(jobs.Now(w.ctx, w.pool))

	plan := func(startDay, endDay time.Duration) {
		check.OK(w, planPromotion(w.ctx, w.pool, "spring", today.Add(startDay*day), today.Add(endDay*day)))
	}
	after := func(days time.Duration, state string) {
		t.Helper()
		jobstest.Advance(t, w.pool, runner, days*day)
		var got string
		check.OK(w, w.pool.QueryRow(w.ctx, `SELECT state FROM promotions`).Scan(&got))
		check.Equal(w, "the promotion", got, state)
	}

	plan(1, 3)
	plan(2, 4) // put off before it starts
	after(1, "planned")
	after(1, "live")
	plan(2, 6) // extended while it is live
	after(3, "live")
	after(1, "over")
	plan(8, 9) // held again
	after(1, "planned")
	jobstest.Jump(t, w.pool, 3*day) // An outage outlasts it.
	after(0, "over")
}
