package metrics

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

// A scrape's two waits, for its token and for the cluster, fit in Prometheus's default limit of 10 s.
const (
	// databaseTimeout bounds the first, and the time in which the database must answer to count as up.
	databaseTimeout = 3 * time.Second
	// countTimeout bounds the second. An old snapshot makes the queues' counts slow.
	countTimeout = 6500 * time.Millisecond
)

// cluster reads the database at each scrape, so a node that nobody scrapes sends no statement for it.
type cluster struct {
	pool *pgxpool.Pool

	up, nodes, skipped, pending, overdue, oldest, running, concurrency, workers, paused *prometheus.Desc
}

func newCluster(pool *pgxpool.Pool) *cluster {
	perQueue := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"queue"}, nil)
	}
	return &cluster{
		pool:        pool,
		up:          prometheus.NewDesc("duetime_database_up", "1 if the database answered this scrape.", nil, nil),
		nodes:       prometheus.NewDesc("duetime_nodes", "Nodes that are alive, or that died in the last hour.", []string{"state"}, nil),
		skipped:     prometheus.NewDesc("duetime_schedule_skipped_firings", "Firings that the present schedules have ever skipped or missed.", []string{"reason"}, nil),
		pending:     perQueue("duetime_queue_pending_tasks", "Pending tasks, counted up to 100,000."),
		overdue:     perQueue("duetime_queue_overdue_tasks", "Pending tasks that are due, counted up to 100,000."),
		oldest:      perQueue("duetime_queue_oldest_overdue_seconds", "How long the oldest of them has been due."),
		running:     perQueue("duetime_queue_running_tasks", "Running tasks."),
		concurrency: perQueue("duetime_queue_concurrency", "How many tasks the living nodes can run at once."),
		workers:     perQueue("duetime_queue_workers", "Living workers that take the queue's tasks over SQL or HTTP."),
		paused:      perQueue("duetime_queue_paused", "1 while the queue is paused."),
	}
}

func (c *cluster) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.up, c.nodes, c.skipped, c.pending, c.overdue, c.oldest, c.running, c.concurrency, c.workers, c.paused} {
		out <- desc
	}
}

func (c *cluster) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), countTimeout)
	defer cancel()
	first, cancelFirst := context.WithTimeout(ctx, databaseTimeout)
	defer cancelFirst()
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}

	nodes, err := jobs.Nodes(first, c.pool)
	gauge(c.up, oneIf(err == nil))
	if err != nil {
		return
	}
	var alive float64
	for _, node := range nodes {
		alive += oneIf(node.Alive)
	}
	gauge(c.nodes, alive, "alive")
	gauge(c.nodes, float64(len(nodes))-alive, "dead")

	var (
		reason  string
		skipped float64
	)
	rows, _ := c.pool.Query(first, `
		SELECT reason, (SELECT coalesce(sum(count), 0) FROM duetime.skip_total t WHERE t.reason = all_reasons.reason)::float8
		FROM unnest($1::text[]) AS all_reasons (reason)`,
		[]string{string(schedule.Overlapped), string(schedule.Missed), string(schedule.WasClosed), string(schedule.WasPaused), string(schedule.ParentFailed)})
	_, _ = pgx.ForEachRow(rows, []any{&reason, &skipped}, func() error { // A failure leaves a gap.
		gauge(c.skipped, skipped, reason)
		return nil
	})

	// A count that is too slow leaves a gap, which unlike a zero is not mistaken for health.
	queues, err := jobs.Queues(ctx, c.pool)
	if err != nil {
		return
	}
	now, err := jobs.Now(ctx, c.pool)
	if err != nil {
		return
	}
	for _, q := range queues {
		var oldest time.Duration
		if !q.OldestOverdue.IsZero() {
			oldest = now.Sub(q.OldestOverdue)
		}
		gauge(c.pending, float64(q.Pending), q.Name)
		gauge(c.overdue, float64(q.Overdue), q.Name)
		gauge(c.oldest, oldest.Seconds(), q.Name)
		gauge(c.running, float64(q.Running), q.Name)
		gauge(c.concurrency, float64(q.Concurrency), q.Name)
		gauge(c.workers, float64(q.Workers), q.Name)
		gauge(c.paused, oneIf(q.Paused), q.Name)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
