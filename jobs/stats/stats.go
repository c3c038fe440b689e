// Package stats reports how many attempts ended, how, and how late they had
// started: by executor, and by hour or minute. The figures outlast the tasks.
//
// Have the nodes [Keep] them, and [Read] them anywhere. They are exact up to the
// present moment, and running a task writes nothing for them.
package stats

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

// Keep has the runner roll attempts up every five seconds, which while none ends is one statement. Every node may do so.
func Keep(runner *jobs.Runner) {
	const every, limit = 5 * time.Second, 50_000
	runner.Duty("stats", func(ctx context.Context, pool *pgxpool.Pool) (time.Duration, error) {
		behind, err := postgres.One(ctx, pool, pgx.RowTo[bool], `
			SELECT NOT EXISTS (SELECT FROM duetime.stats_cursor WHERE (until < (SELECT max(finished_at) FROM duetime.attempt)) IS NOT TRUE)`)
		if err != nil || !behind {
			return every, err
		}
		var more bool
		err = postgres.Transact(ctx, pool, func(tx pgx.Tx) error {
			return tx.QueryRow(ctx, `SELECT duetime.roll_up_stats($1)`, limit).Scan(&more)
		}, "idle_in_transaction_session_timeout = '2s'") // A frozen node must not keep the cursor's lock.
		if err != nil || more {
			return 0, err
		}
		return every, nil
	})
}

// Period is the time that a row covers. Periods start on the minute or the hour of UTC.
type Period string

// The periods.
const (
	Hour   Period = "hour"   // kept for good
	Minute Period = "minute" // kept for a day
)

// Query selects figures. The zero value is the last 24 hours, by hour and executor.
type Query struct {
	By Period
	// From is rounded down to a period's start. It defaults to 24 hours before To, or by minute to one.
	From time.Time
	// To leaves out the periods that start at it or later. It defaults to now.
	To time.Time
	// Executor, if set, leaves out all others.
	Executor string
	// Together adds the executors up, into one row for each period.
	Together bool
}

// Figures describe the attempts that ended in some time.
type Figures struct {
	// Attempts also counts those that were postponed or cancelled.
	Attempts  int64
	Succeeded int64
	Failed    int64 // for good
	Retried   int64 // failed, lost or interrupted, and to be tried again
	// The percentiles of lateness are at most 9.1% over the true ones, and never under. Max is exact.
	P50, P90, P99, Max time.Duration
}

// Row is the figures of one period.
type Row struct {
	Start    time.Time
	Executor string // empty if the executors are together
	Figures
}

// Report answers a [Query].
type Report struct {
	// Query has the defaults filled in.
	Query
	// Rows are in order of start and executor. A period with no attempt has none.
	Rows  []Row
	Total Figures
}

// Read returns figures of the whole cluster, so a caller with a key prefix is refused.
func Read(ctx context.Context, pool *pgxpool.Pool, query Query) (Report, error) {
	if err := jobs.CallerFrom(ctx).AllowAll("see statistics"); err != nil {
		return Report{}, err
	}
	now, err := jobs.Now(ctx, pool)
	if err != nil {
		return Report{}, err
	}
	if query, err = query.complete(now); err != nil {
		return Report{}, err
	}

	type rowKey struct {
		start    time.Time
		executor string
	}
	var (
		total   tally
		tallies map[rowKey]*tally
		at      rowKey
		part    stored
	)
	// One statement, so one snapshot: each attempt is on one side of the cursor.
	const sql = `
		SELECT start, executor, succeeded, failed, retried, latest_us, buckets, counts FROM (
			SELECT * FROM duetime.stats WHERE period = $1 AND start >= $2
			UNION ALL
			SELECT * FROM duetime.tally($1, ARRAY(
				SELECT (finished_at, executor, task_state, started_at - due_at)::duetime.ending FROM duetime.attempt
				WHERE finished_at > coalesce((SELECT until FROM duetime.stats_cursor), '-infinity')
				  AND finished_at >= $2 AND finished_at < $3::timestamptz + interval '1 hour'))
		) AS s WHERE start < $3 AND $4 IN ('', executor)`
	scans := []any{&at.start, &at.executor, &part.succeeded, &part.failed, &part.retried, &part.latest, &part.buckets, &part.counts}
	err = postgres.Run(ctx, pool, func(db postgres.DB) error {
		total, tallies = tally{}, make(map[rowKey]*tally)
		rows, _ := db.Query(ctx, sql, string(query.By), query.From, query.To, query.Executor)
		_, err := pgx.ForEachRow(rows, scans, func() error {
			if at.start = at.start.UTC(); query.Together {
				at.executor = ""
			}
			if tallies[at] == nil {
				tallies[at] = &tally{}
			}
			tallies[at].add(part)
			total.add(part)
			return nil
		})
		return err
	})
	if err != nil {
		return Report{}, fmt.Errorf("read statistics: %w", err)
	}

	report := Report{Query: query, Total: total.figures()}
	inOrder := func(a, b rowKey) int {
		return cmp.Or(a.start.Compare(b.start), strings.Compare(a.executor, b.executor))
	}
	for _, at := range slices.SortedFunc(maps.Keys(tallies), inOrder) {
		report.Rows = append(report.Rows, Row{at.start, at.executor, tallies[at].figures()})
	}
	return report, nil
}

func (q Query) complete(now time.Time) (Query, error) {
	const day = 24 * time.Hour
	length, span := time.Hour, day
	switch q.By = cmp.Or(q.By, Hour); q.By {
	case Hour:
	case Minute:
		length, span = time.Minute, time.Hour
	default:
		return q, jobs.Invalid("by", "%.80q is not one of hour and minute", q.By)
	}
	q.To = cmp.Or(q.To, now).UTC()
	q.From = cmp.Or(q.From, q.To.Add(-span)).Truncate(length).UTC()
	switch {
	case !q.From.Before(q.To):
		return q, jobs.Invalid("from", "must be before to")
	case q.To.Sub(q.From) > 367*day:
		return q, jobs.Invalid("from", "is more than a year before to")
	case q.By == Minute && now.Sub(q.From) > day+time.Hour:
		return q, jobs.Invalid("from", "is more than a day past, and only hours are kept for longer")
	case q.Executor != "":
		return q, jobs.CheckKey("executor", q.Executor)
	}
	return q, nil
}
