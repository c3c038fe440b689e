package registry

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/auditlog"
	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

// ReviewDuty names the duty that calls [Review].
const ReviewDuty = "xxl-job addresses"

const maxListed = 256

// Register records that an executor is alive and, unless refusal is empty, why it is given no runs.
func Register(ctx context.Context, db postgres.DB, app, address, refusal string) error {
	return postgres.Exec(ctx, db, `
		INSERT INTO duetime.xxl_job_address VALUES ($1, false, $2, duetime.clock(), nullif($3, ''))
		ON CONFLICT (app, listed, address) DO UPDATE SET heard_at = excluded.heard_at, refusal = excluded.refusal`, app, address, refusal)
}

// Remove ends a registration. The runs at that address are left to their callbacks.
func Remove(ctx context.Context, db postgres.DB, app, address string) error {
	return postgres.Exec(ctx, db, `DELETE FROM duetime.xxl_job_address WHERE app = $1 AND NOT listed AND address = $2`, app, address)
}

// SetListed replaces an app's listed addresses. With none, the app goes back to those that register.
func SetListed(ctx context.Context, db postgres.Beginner, name string, given []string) (app App, err error) {
	addresses, err := ParseList(given)
	if err = cmp.Or(err, CheckApp(name)); err != nil {
		return app, err
	}
	err = postgres.Transact(ctx, db, func(tx pgx.Tx) error {
		if err := postgres.Exec(ctx, tx, `SELECT duetime.xxl_job_lock('app:' || $1)`, name); err != nil {
			return err
		}
		type outline struct {
			Addresses []string `json:"addresses"`
		}
		old, err := postgres.One(ctx, tx, pgx.RowToStructByPos[outline], `
			WITH removed AS (DELETE FROM duetime.xxl_job_address WHERE app = $1 AND listed AND address <> ALL ($2::text[])),
			added AS (INSERT INTO duetime.xxl_job_address SELECT $1, true, unnest($2::text[]), duetime.clock() ON CONFLICT DO NOTHING)
			SELECT ARRAY(SELECT address FROM duetime.xxl_job_address WHERE app = $1 AND listed ORDER BY address)`, name, addresses)
		if err == nil && !slices.Equal(old.Addresses, addresses) {
			err = auditlog.Record(ctx, tx, "edited", "xxl-job-app:"+name, &old, &outline{addresses})
		}
		if err != nil {
			return fmt.Errorf("list the addresses of the xxl-job app %q: %w", name, err)
		}
		if app, err = Get(ctx, tx, name); err != nil {
			return err
		}
		return jobs.Nudge(ctx, tx, ReviewDuty)
	})
	return app, err
}

// ParseList returns listed addresses as they are stored: sorted, and each once.
func ParseList(given []string) ([]string, error) {
	if len(given) > maxListed {
		return nil, jobs.Invalid("addresses", "%d are over the limit of %d", len(given), maxListed)
	}
	addresses := make([]string, len(given))
	for i, address := range given {
		var err error
		if addresses[i], err = ParseAddress(fmt.Sprintf("addresses[%d]", i), address); err != nil {
			return nil, err
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses), nil
}

// Forget deletes the executors that have been silent for a day.
func Forget(ctx context.Context, db postgres.DB) error {
	return postgres.Exec(ctx, db, `DELETE FROM duetime.xxl_job_address WHERE NOT listed AND heard_at < duetime.clock() - interval '24 hours'`)
}

// Review holds the listed addresses to the policy, as a registration does for the others.
func Review(ctx context.Context, db postgres.DB, refusalOf func(ctx context.Context, address string) string) error {
	listed, err := postgres.All(ctx, db, pgx.RowTo[string], `SELECT DISTINCT address FROM duetime.xxl_job_address WHERE listed`)
	if err != nil {
		return err
	}
	for _, address := range listed {
		err := postgres.Exec(ctx, db, `
			UPDATE duetime.xxl_job_address SET refusal = nullif($2, '')
			WHERE listed AND address = $1 AND coalesce(refusal, '') <> $2`, address, refusalOf(ctx, address))
		if err != nil {
			return err
		}
	}
	return nil
}
