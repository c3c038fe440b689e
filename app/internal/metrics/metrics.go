// Package metrics is a node's Prometheus endpoint. Its labels are executors,
// queues and outcomes, which nodes register: no request can add a series.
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
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), newCluster(pool))
	add := promauto.With(registry)
	observeAttempts(add, runner)
	observePool(add, pool)
	return &guard{tokens: store, next: promhttp.HandlerFor(registry, promhttp.HandlerOpts{})}
}

func observeAttempts(add promauto.Factory, runner *jobs.Runner) {
	seconds := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 3600}
	outcomes := add.NewCounterVec(prometheus.CounterOpts{
		Name: "duetime_attempts_total", Help: "Attempts that ended on this node.",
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

func observePool(add promauto.Factory, pool *pgxpool.Pool) {
	api := prometheus.Labels{"pool": "api"}
	gauge := func(name, help string, read func(*pgxpool.Stat) int32) {
		add.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: api}, func() float64 { return float64(read(pool.Stat())) })
	}
	gauge("duetime_pool_connections_in_use", "Connections that are taken.", (*pgxpool.Stat).AcquiredConns)
	gauge("duetime_pool_connections_idle", "Connections that are open and free.", (*pgxpool.Stat).IdleConns)
	gauge("duetime_pool_connections_max", "The pool's size.", (*pgxpool.Stat).MaxConns)
	add.NewCounterFunc(prometheus.CounterOpts{Name: "duetime_pool_wait_seconds_total", Help: "Time spent waiting for a connection.", ConstLabels: api},
		func() float64 { return pool.Stat().EmptyAcquireWaitTime().Seconds() })
}
