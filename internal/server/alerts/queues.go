package alerts

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/email"
	"github.com/duetime/duetime/jobs/webhook"
)

// spareQueue is worked by every node that raises alerts, whatever its role and its queues.
// It is also the executor of chat messages.
const spareQueue = "duetime-alerts"

// divert moves to the spare queue each alert whose own queue is paused, or is
// worked by no living node that has its executor.
//
// It is a step apart from raising, since the last worker may die after an alert is raised.
func (w *Watcher) divert(ctx context.Context, pool *pgxpool.Pool) error {
	err := postgres.Exec(ctx, pool, `
		UPDATE duetime.river_job SET queue = $1 WHERE id = ANY (ARRAY(
			SELECT id FROM duetime.river_job j
			WHERE key >= $2 AND key < $3
			  -- IS TRUE keeps the planner to the index on key, away from those that hold every pending task.
			  AND (state IN ('available', 'scheduled', 'retryable') AND kind = ANY ($4)) IS TRUE
			  AND queue <> $1 AND metadata ->> 'created_by' = $5
			  AND NOT EXISTS (
				SELECT FROM duetime.river_queue q, duetime.node n
				WHERE q.name = j.queue AND q.paused_at IS NULL
				  AND n.died_at IS NULL AND n.expires_at > now()
				  AND j.kind = ANY (n.executors) AND n.queues @> jsonb_build_array(jsonb_build_object('name', q.name)))
			FOR NO KEY UPDATE SKIP LOCKED))`,
		spareQueue, keyPrefix, pastKeyPrefix, w.executors(), creator)
	if err != nil {
		return fmt.Errorf("move waiting alerts to the queue %s: %w", spareQueue, err)
	}
	return nil
}

// executors returns those that this node sends its alerts with, and so is sure to have.
func (w *Watcher) executors() (names []string) {
	if w.config.URL != "" {
		names = append(names, webhook.Name)
	}
	if w.config.Email != "" {
		names = append(names, email.Name)
	}
	return names
}

// WarnOfUnworkedQueues has the runner log which queues nobody works, as it starts and then daily.
func WarnOfUnworkedQueues(runner *jobs.Runner, logger *slog.Logger) {
	runner.Duty("unworked queues", func(ctx context.Context, pool *pgxpool.Pool) (time.Duration, error) {
		names, err := unworkedQueues(ctx, pool)
		if len(names) > 0 {
			logger.Warn("no living node or worker works these queues, so their tasks will wait: start a worker, or add them to its --queues",
				"queues", strings.Join(names, ","))
		}
		return 24 * time.Hour, err
	})
}

// unworkedQueues leaves out a queue that is no longer used: one that is empty, and is not a living executor's own.
func unworkedQueues(ctx context.Context, db jobs.DB) (names []string, err error) {
	queues, err := jobs.Queues(ctx, db)
	if err != nil {
		return nil, err
	}
	nodes, err := jobs.Nodes(ctx, db)
	if err != nil {
		return nil, err
	}
	for _, q := range queues {
		owned := slices.ContainsFunc(nodes, func(n jobs.Node) bool { return n.Alive && slices.Contains(n.Executors, q.Name) })
		if !q.Worked() && (q.Pending > 0 || owned) {
			names = append(names, q.Name)
		}
	}
	return names, nil
}
