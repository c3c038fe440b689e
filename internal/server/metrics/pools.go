package metrics

import (
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/duetime/duetime/jobs"
)

// pools reads the API's pool, and those that the runner has open.
type pools struct {
	runner *jobs.Runner
	api    *pgxpool.Pool

	inUse, idle, size, wait *prometheus.Desc
}

func newPools(runner *jobs.Runner, api *pgxpool.Pool) *pools {
	perPool := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"pool"}, nil)
	}
	return &pools{
		runner: runner,
		api:    api,
		inUse:  perPool("duetime_pool_connections_in_use", "Connections that are taken."),
		idle:   perPool("duetime_pool_connections_idle", "Connections that are open and free."),
		size:   perPool("duetime_pool_connections_max", "The pool's size."),
		wait:   perPool("duetime_pool_wait_seconds_total", "Time spent waiting for a connection."),
	}
}

func (p *pools) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(p, out) }

func (p *pools) Collect(out chan<- prometheus.Metric) {
	collect := func(name string, stat *pgxpool.Stat) {
		out <- prometheus.MustNewConstMetric(p.inUse, prometheus.GaugeValue, float64(stat.AcquiredConns()), name)
		out <- prometheus.MustNewConstMetric(p.idle, prometheus.GaugeValue, float64(stat.IdleConns()), name)
		out <- prometheus.MustNewConstMetric(p.size, prometheus.GaugeValue, float64(stat.MaxConns()), name)
		out <- prometheus.MustNewConstMetric(p.wait, prometheus.CounterValue, stat.EmptyAcquireWaitTime().Seconds(), name)
	}
	collect("api", p.api.Stat())
	for name, stat := range p.runner.Pools() {
		collect(name, stat)
	}
}
