// Package metrics is a node's Prometheus endpoint. Its labels are executors,
// queues, pools and outcomes, which nodes register: no request can add a series.
package metrics

import (
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/duetime/duetime/app/tokens"
	"github.com/duetime/duetime/jobs"
)

// Handler serves the metrics of runner, which has not started yet, to tokens that may read the cluster.
func Handler(runner *jobs.Runner, pool *pgxpool.Pool, store *tokens.Store) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		cluster{pool}, pools{runner, pool})
	observeAttempts(promauto.With(registry), runner)
	return &guard{tokens: store, next: promhttp.HandlerFor(registry, promhttp.HandlerOpts{})}
}

func observeAttempts(add promauto.Factory, runner *jobs.Runner) {
	seconds := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 3600}
	outcomes := add.NewCounterVec(prometheus.CounterOpts{
		Name: "duetime_attempts_total", Help: "Attempts that this node ran to their end: not those of a node that died, nor those that an async receiver took over.",
	}, []string{"executor", "outcome"})
	lateness := add.NewHistogramVec(prometheus.HistogramOpts{
		Name: "duetime_attempt_lateness_seconds", Help: "How long after its due time an attempt started.", Buckets: seconds,
	}, []string{"executor"})
	duration := add.NewHistogramVec(prometheus.HistogramOpts{
		Name: "duetime_attempt_duration_seconds", Help: "How long an attempt ran.", Buckets: seconds,
	}, []string{"executor"})

	runner.Observe(func(task jobs.Info, attempt jobs.Attempt) {
		outcomes.WithLabelValues(task.Executor, string(attempt.Outcome)).Inc()
		lateness.WithLabelValues(task.Executor).Observe(attempt.Lateness().Seconds())
		duration.WithLabelValues(task.Executor).Observe(attempt.FinishedAt.Sub(attempt.StartedAt).Seconds())
	})
}
