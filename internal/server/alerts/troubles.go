package alerts

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/jobs"
)

// settledFailures returns the instant up to which failures are now to be reported, or nil.
// It waits until they have stopped for a moment, so that a burst is one alert.
func (w *Watcher) settledFailures(ctx context.Context, tx pgx.Tx, m *memory) (settled *time.Time, err error) {
	if w.tooSoon(m) {
		return nil, nil
	}
	err = tx.QueryRow(ctx, `
		SELECT duetime.attempts_settled() FROM duetime.failures($1) WHERE NOT starts_with(key, $2) HAVING max(at) <= $3 OR min(at) <= $4`,
		m.Until, keyPrefix, m.Now.Add(-w.period()), m.Now.Add(-w.config.Every)).Scan(&settled)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	return settled, err
}

func (w *Watcher) failures(ctx context.Context, tx pgx.Tx, m *memory) ([]alert, error) {
	settled, err := w.settledFailures(ctx, tx, m)
	if settled == nil {
		return nil, err
	}
	rows, _ := tx.Query(ctx, `
		SELECT DISTINCT ON (executor) executor, count(*) OVER (PARTITION BY executor), key, left(error, 500)
		FROM duetime.failures($1) WHERE NOT starts_with(key, $2) AND at <= $3 ORDER BY executor, at DESC`, m.Until, keyPrefix, settled)
	failures, err := pgx.CollectRows(rows, pgx.RowToStructByPos[failure])
	if err != nil || len(failures) == 0 {
		return nil, err
	}
	m.Until = *settled
	return []alert{failuresAlert(m.Now, failures)}, nil
}

// backlogs leaves out a paused queue, which is behind on purpose.
func (w *Watcher) backlogs(ctx context.Context, tx pgx.Tx, m *memory) ([]alert, error) {
	queues, err := jobs.Queues(ctx, tx)
	queues = slices.DeleteFunc(queues, func(q jobs.Queue) bool {
		return q.Paused || q.OldestOverdue.IsZero() || m.Now.Sub(q.OldestOverdue) <= w.config.Behind
	})
	names := []string{}
	for _, q := range queues {
		names = append(names, q.Name)
	}
	if err != nil || len(w.news(m, names)) == 0 {
		return nil, err
	}
	return []alert{backlogsAlert(m.Now, queues)}, nil
}

// deaths goes by the cluster's verdict. A lease that has merely run out may be the database's own outage.
func (w *Watcher) deaths(ctx context.Context, tx pgx.Tx, m *memory) ([]alert, error) {
	rows, _ := tx.Query(ctx, `SELECT id FROM duetime.node WHERE died_at IS NOT NULL ORDER BY died_at, id`)
	dead, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return nil, err
	}
	if dead = w.news(m, dead); len(dead) == 0 {
		return nil, nil
	}
	return []alert{deathsAlert(m.Now, dead)}, nil
}

// news returns the troubled queues or nodes that are to be reported now, and remembers them until they recover.
func (w *Watcher) news(m *memory, troubled []string) (fresh []string) {
	var notified []string
	for _, name := range troubled {
		if slices.Contains(m.Notified, name) {
			notified = append(notified, name)
		} else if !w.tooSoon(m) {
			fresh = append(fresh, name)
		}
	}
	m.Notified = slices.Concat(notified, fresh)
	return fresh
}
