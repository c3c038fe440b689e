package workers

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

// Workers returns the workers that have called in the last hour, the living first, in the form of nodes.
func Workers(ctx context.Context, db postgres.DB) ([]jobs.Node, error) {
	scan := func(row pgx.CollectableRow) (n jobs.Node, err error) {
		err = row.Scan(&n.ID, &n.Executors, &n.Queues, &n.Running, &n.Alive, &n.StartedAt, &n.HeartbeatAt)
		return n, err
	}
	workers, err := postgres.All(ctx, db, scan, `
		WITH worker AS (SELECT * FROM duetime.workers()),
		worked AS (SELECT name, array_agg(DISTINCT queue ORDER BY queue) AS queues FROM worker, unnest(queues) AS queue GROUP BY name)
		SELECT name, array_agg(executor ORDER BY executor), worked.queues, sum(running)::bigint, bool_or(alive), min(started_at), max(heard_at)
		FROM worker JOIN worked USING (name) GROUP BY name, worked.queues ORDER BY bool_or(alive) DESC, name`)
	return workers, explain(err, "read the workers")
}
