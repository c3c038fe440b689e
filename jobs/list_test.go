package jobs_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

// wantRead bounds the table rows and index entries, dead ones too, that f reads in the schema.
func (w *world) wantRead(what string, least, most int, f func(pgx.Tx)) {
	w.Helper()
	tx := w.begin(`SET LOCAL max_parallel_workers_per_gather = 0`) // A worker's reads would not be counted here.
	read := func() (n int) {
		check.OK(w, tx.QueryRow(w.ctx, `
			SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace = 'duetime'::regnamespace`).Scan(&n))
		return n
	}
	before := read()
	f(tx)
	n := read() - before
	check.OK(w, tx.Commit(w.ctx))
	check.True(w, least <= n && n <= most, "%s read %d rows, want %d to %d", what, n, least, most)
}

// keep stores count finished tasks, three to each second of the past. The
// middle tenth has an executor, a queue, a group and a prefix of its own, and one in a hundred has failed.
func (w *world) keep(count int) {
	w.exec(`
		INSERT INTO duetime.river_job (kind, queue, key, task_group, args, state, max_attempts, scheduled_at, finalized_at)
		SELECT name, CASE WHEN n % 1000 = 0 THEN 'rare' ELSE name END, name || ':' || n, name, '{}',
		       CASE WHEN n % 100 = 1 THEN 'discarded' ELSE 'completed' END::duetime.river_job_state, 1, at, at
		FROM generate_series(1, $1::integer) AS n, LATERAL (
			SELECT CASE WHEN n * 10 / $1 = 5 THEN 'sale' ELSE 'usual' END AS name, now() - n / 3 * interval '1 second' AS at) AS made`, count)
	w.exec(`ANALYZE duetime.river_job`)
}

func TestPagesOfAListHoldEveryTaskOfItsFilterInOrder(t *testing.T) {
	w := newWorld(t)
	w.keep(25_000)
	w.addMany(numbered("sale:pending", 5), jobs.Group("sale"), inAnHour)
	hourAgo := time.Now().Add(-time.Hour)

	for condition, filter := range map[string]jobs.Filter{
		`kind = 'sale'`:                                 {Executor: "sale"},
		`queue = 'rare'`:                                {Queue: "rare"},
		`kind = 'sale' AND queue = 'rare'`:              {Executor: "sale", Queue: "rare"},
		`kind = 'usual' AND state = 'discarded'`:        {Executor: "usual", State: jobs.Failed},
		`task_group = 'sale'`:                           {Group: "sale"},
		`key LIKE 'sale:%'`:                             {KeyPrefix: "sale:"},
		`key LIKE 'usual:2%'`:                           {KeyPrefix: "usual:2"},
		`key LIKE 'usual:%' AND queue = 'rare'`:         {KeyPrefix: "usual:", Queue: "rare"},
		`key LIKE 'usual:12%' AND task_group = 'usual'`: {KeyPrefix: "usual:12", Group: "usual"},
		`key LIKE 'sale:%' AND task_group = 'usual'`:    {KeyPrefix: "sale:", Group: "usual"},
		`key LIKE 'usual:1%' AND scheduled_at < $1`:     {KeyPrefix: "usual:1", DueBefore: hourAgo},
		`task_group = 'usual' AND scheduled_at >= $1`:   {Group: "usual", DueAfter: hourAgo},
	} {
		rows, _ := w.pool.Query(w.ctx, `SELECT id FROM duetime.river_job WHERE $1::timestamptz IS NOT NULL AND `+condition+` ORDER BY scheduled_at, id`, hourAgo)
		wanted := check.Must(pgx.CollectRows(rows, pgx.RowTo[int64]))
		count, more, err := jobs.Count(w.ctx, w.pool, filter)
		check.OK(w, err)
		// Only a count among more than MaxSurvey tasks of a prefix or a group may stop short.
		mayStop := filter.KeyPrefix == "usual:" || filter.KeyPrefix == "usual:1" || filter.Group == "usual" && filter.KeyPrefix == ""
		check.Equal(w, fmt.Sprintf("%s: the count %d, with more %t, fits the %d stored", condition, count, more, len(wanted)),
			count == min(len(wanted), jobs.MaxSurvey) && more == (len(wanted) > jobs.MaxSurvey) || mayStop && more && count <= len(wanted), true)
		for _, descending := range []bool{false, true} {
			var listed []int64
			for _, task := range w.list(filter, jobs.Page{Limit: jobs.MaxPage, Descending: descending}) {
				listed = append(listed, task.ID)
			}
			if descending {
				slices.Reverse(listed)
			}
			check.Equal(w, fmt.Sprintf("%s, descending %t", condition, descending), slices.Equal(listed, wanted), true)
		}
	}
}

func TestListReadsFewOfTheTasksThatAreKept(t *testing.T) {
	const kept = 60_000
	w := newWorld(t)
	w.keep(kept)
	dayAgo := time.Now().Add(-24 * time.Hour)

	for filter, limit := range map[jobs.Filter]int{
		{}:                                    100,
		{Executor: "sale"}:                    100,
		{Executor: "none"}:                    100,
		{Queue: "sale"}:                       100,
		{Queue: "rare", State: jobs.Failed}:   100,
		{Executor: "usual", DueAfter: dayAgo}: 100,
		{KeyPrefix: "sale:3333"}:              100,
		{Group: "none"}:                       100,
		{KeyPrefix: "usual:"}:                 kept / 10,
		{Group: "usual"}:                      kept / 10,
		{Group: "sale"}:                       kept / 3,
		{KeyPrefix: "sale:"}:                  kept / 3,
	} {
		for _, descending := range []bool{false, true} {
			w.wantRead(fmt.Sprintf("%+v, descending %t", filter, descending), 0, limit, func(tx pgx.Tx) {
				_, _, err := jobs.List(w.ctx, tx, filter, jobs.Page{Limit: 10, Descending: descending})
				check.OK(w, err)
			})
		}
	}
}

func TestChangeByFilterReadsNoTaskThatHasSucceeded(t *testing.T) {
	w := newWorld(t)
	w.keep(10_000)
	w.add("usual:pending", inAnHour)
	for _, action := range []jobs.Action{jobs.ActionCancel, jobs.ActionRun} {
		w.wantRead(string(action), 0, 1000, func(tx pgx.Tx) {
			check.Must(jobs.Bulk{Filter: jobs.Filter{KeyPrefix: "usual:"}, Action: action, DryRun: true}.Apply(w.ctx, tx))
		})
	}
}

func TestPlanForAnEmptyTableFindsAStateWithoutTheIndexOfExecutors(t *testing.T) {
	w := newWorld(t)
	w.exec(`VACUUM ANALYZE duetime.river_job`)
	tx := w.begin(`SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off`)
	var plan string
	check.OK(w, tx.QueryRow(w.ctx, `EXPLAIN SELECT * FROM duetime.river_job WHERE state = 'running'`).Scan(&plan))
	check.Omits(t, "the plan, which a function would keep as the table grows,", plan, "task_by_executor")
}
