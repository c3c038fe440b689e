// Package registry knows where the executors of each xxl-job app are.
package registry

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
)

// Executor names the executor of duetime's that hands tasks to xxl-job's executors.
const Executor = "xxl-job"

// An App is a group of executors that have the same handlers.
type App struct {
	Name string
	// Listed means that an admin has given the addresses, and that registrations are not used.
	Listed bool
	// Live are the addresses to which runs may go, sorted as text.
	Live []string
	// Refused are those that the address policy rules out.
	Refused []Refusal
	// Lapsed counts those that have stopped registering.
	Lapsed int
}

// A Refusal says why runs may not go to an address.
type Refusal struct {
	Address string `json:"address"`
	Cause   string `json:"cause"`
}

const selectApps = `
	SELECT DISTINCT ON (app) app, listed,
	       coalesce(array_agg(address ORDER BY address) FILTER (WHERE fresh AND refusal IS NULL), '{}'),
	       coalesce(jsonb_agg(jsonb_build_object('address', address, 'cause', refusal) ORDER BY address) FILTER (WHERE fresh AND refusal IS NOT NULL), '[]'),
	       count(*) FILTER (WHERE NOT fresh)
	FROM duetime.xxl_job_address, LATERAL (SELECT duetime.xxl_job_fresh(listed, heard_at) AS fresh) AS f
	%s GROUP BY app, listed ORDER BY app, listed DESC`

// Apps returns the apps that have listed addresses, or whose executors have registered lately.
func Apps(ctx context.Context, db postgres.DB) ([]App, error) {
	apps, err := postgres.All(ctx, db, pgx.RowToStructByPos[App], fmt.Sprintf(selectApps, ""))
	if err != nil {
		return nil, fmt.Errorf("list the xxl-job apps: %w", err)
	}
	return apps, nil
}

// Get returns an app. An unknown one has no addresses.
func Get(ctx context.Context, db postgres.DB, name string) (App, error) {
	apps, err := postgres.All(ctx, db, pgx.RowToStructByPos[App], fmt.Sprintf(selectApps, "WHERE app = $1"), name)
	if err != nil {
		return App{}, fmt.Errorf("read the addresses of the xxl-job app %q: %w", name, err)
	} else if len(apps) == 0 {
		return App{Name: name, Live: []string{}, Refused: []Refusal{}}, nil
	}
	return apps[0], nil
}
