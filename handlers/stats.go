package handlers

import (
	"cmp"
	"context"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/server/rest"
	"github.com/duetime/duetime/jobs/stats"
)

type statsQuery struct {
	By       stats.Period    `query:"by" enum:"hour,minute" doc:"hour by default. Minutes are kept for a day."`
	From     request.Instant `query:"from" doc:"By default 24 hours before to, or by minute one."`
	To       request.Instant `query:"to" doc:"Now by default."`
	Timezone string          `query:"timezone" doc:"The IANA zone of a time that names none."`
	Executor string          `query:"executor"`
	Together bool            `query:"together" doc:"Adds the executors up."`
}

type statsReport struct {
	By    stats.Period `json:"by" enum:"hour,minute"`
	From  rest.Instant `json:"from"`
	To    rest.Instant `json:"to"`
	Items []statsRow   `json:"items" nullable:"false" doc:"A period with no attempt is left out."`
	Total statsRow     `json:"total"`
}

type statsRow struct {
	Start     rest.Instant `json:"start"`
	Executor  string       `json:"executor,omitempty"`
	Attempts  int64        `json:"attempts" doc:"That ended in the period, in any way."`
	Succeeded int64        `json:"succeeded"`
	Failed    int64        `json:"failed" doc:"For good."`
	Retried   int64        `json:"retried"`
	Lateness  lateness     `json:"lateness_ms" doc:"Percentiles are at most 9.1% over the true ones."`
}

type lateness struct {
	P50 float64 `json:"p50"`
	P90 float64 `json:"p90"`
	P99 float64 `json:"p99"`
	Max float64 `json:"max"`
}

func statsRowOf(r stats.Row) statsRow {
	return statsRow{
		Start: rest.InstantOf(r.Start), Executor: r.Executor, Attempts: r.Attempts, Succeeded: r.Succeeded, Failed: r.Failed,
		Retried:  r.Retried,
		Lateness: lateness{milliseconds(r.P50), milliseconds(r.P90), milliseconds(r.P99), milliseconds(r.Max)},
	}
}

func (a *api) getStats(ctx context.Context, in *statsQuery) (*rest.Reply[statsReport], error) {
	zone, zoneErr := a.Rules.ZoneOf(in.Timezone)
	from, fromErr := in.From.Parse("from", zone)
	to, toErr := in.To.Parse("to", zone)
	if err := cmp.Or(zoneErr, fromErr, toErr); err != nil {
		return nil, err
	}
	r, err := stats.Read(ctx, a.Pool, stats.Query{By: in.By, From: from, To: to, Executor: in.Executor, Together: in.Together})
	return rest.OK(statsReport{
		By: r.By, From: rest.InstantOf(r.From), To: rest.InstantOf(r.To),
		Items: rest.ListOf(r.Rows, statsRowOf).Items, Total: statsRowOf(stats.Row{Start: r.From, Figures: r.Total}),
	}), err
}
