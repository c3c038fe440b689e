package app_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/internal/testing/xxlexecutor"
)

func TestXXLJobOneOffTasksShareABoundedPoolOfIDsAndAKillEndsOnlyOne(t *testing.T) {
	const pool, tasks = 32, 40
	x, e := startWithExecutor(t)
	for i := range tasks {
		x.add(fmt.Sprint("task", i), "slow")
	}
	x.awaitSQL(fmt.Sprintf(`(SELECT count(*) FROM duetime.xxl_job_wait) = %d`, tasks-pool))
	check.Eventually(t, "a full pool", func() bool { return len(e.Runs()) == pool })
	x.add("other", "quick")
	x.await("other", "state", "succeeded")

	byAPI, byRiver := e.Runs()[0].Param, e.Runs()[1].Param
	x.call("DELETE /v1/tasks/"+byAPI, "")
	// This is all that River UI's cancel does to a running job.
	x.value(`UPDATE duetime.river_job SET metadata = metadata || jsonb_build_object('cancel_attempted_at', now()) WHERE key = $1`,
		byRiver)
	x.await(byAPI, "state", "cancelled").says("kill job")
	x.await(byRiver, "state", "cancelled").says("kill job")

	ids := map[int32]bool{}
	for i := range tasks {
		x.release(fmt.Sprint("task", i))
	}
	for i := range tasks {
		key := fmt.Sprint("task", i)
		if ids[x.awaitRun(e, key).JobID] = true; key != byAPI && key != byRiver {
			x.await(key, "state", "succeeded").is(200, "attempts", "1")
		}
	}
	check.Equal(t, "the jobIds used", len(ids), pool)
	check.Equal(t, "another handler shares a jobId", ids[x.awaitRun(e, "other").JobID], false)
}

func TestXXLJobBlockStrategiesDecideWhatBecomesOfASecondRun(t *testing.T) {
	t.Parallel()
	begin := func(t *testing.T, block string) (xxlAdmin, *xxlexecutor.Executor) {
		x, e := startWithExecutor(t)
		x.add("first", "slow", `"block": "`+block+`"`)
		check.Equal(t, "the strategy that is sent", x.awaitRun(e, "first").Block, block)
		x.add("second", "slow", `"block": "`+block+`"`)
		x.release("second")
		return x, e
	}
	t.Run("it waits, and those that are cancelled or moved meanwhile do not run", func(t *testing.T) {
		x, e := begin(t, "SERIAL_EXECUTION")
		x.add("moved", "slow", `"block": "SERIAL_EXECUTION"`)
		x.add("last", "slow", `"block": "SERIAL_EXECUTION"`)
		x.awaitSQL(`(SELECT count(*) FROM duetime.xxl_job_wait) = 3`)
		x.call("DELETE /v1/tasks/second", "").is(200, "state", "cancelled")
		x.call("PATCH /v1/tasks/moved", `{"delay": "1h"}`).is(200).says("an earlier run has yet to end")
		x.release("first")
		x.release("last")
		x.await("first", "state", "succeeded")
		x.awaitSQL(`NOT EXISTS (SELECT FROM duetime.river_job WHERE key = 'last' AND scheduled_at > now())`)
		x.await("last", "state", "succeeded")
		check.Equal(t, "runs", len(e.Runs()), 2)
	})
	t.Run("it is discarded", func(t *testing.T) {
		x, _ := begin(t, "DISCARD_LATER")
		x.await("second", "state", "failed").says("discarded")
		x.release("first")
		x.await("first", "state", "succeeded")
	})
	t.Run("it takes the first one's place", func(t *testing.T) {
		x, _ := begin(t, "COVER_EARLY")
		x.await("second", "state", "succeeded")
		x.get("/v1/tasks/first").is(200, "state", "cancelled")
	})
}

func TestXXLJobScheduleKeepsItsIDAndReplacingARunSparesTheNext(t *testing.T) {
	x, e := startWithExecutor(t)
	fire := func(name, handler, param string) xxlexecutor.Run {
		x.call("PUT /v1/schedules/"+name, `{"cron": "@yearly", "overlap": "replace",
			"task": {"executor": "xxl-job", "payload": {"app": "shop", "handler": %q, "param": %q}}}`, handler, param)
		x.call("POST /v1/schedules/"+name+"/run", "")
		return x.awaitRun(e, param)
	}
	first, other, second := fire("a", "deaf", "first"), fire("b", "deaf", "other"), fire("a", "slow", "second")
	check.Equal(t, "the jobId of the next firing", second.JobID, first.JobID)
	check.Equal(t, "two schedules share a jobId", other.JobID == first.JobID, false)
	x.release("second")
	x.release("other")
	x.awaitSQL(`(SELECT string_agg(state || ' ' || attempt, ', ' ORDER BY id) FROM duetime.river_job) = 'cancelled 1, completed 1, completed 1'`)
}

func TestXXLJobRoutesChooseAmongTheLiveAddresses(t *testing.T) {
	x := startXXL(t, app.Config{})
	all := x.executors(3)
	added := 0
	// spread runs tasks one after another, and returns which executor had each.
	spread := func(route, handler string, n int) (order string) {
		for range n {
			added++
			key := fmt.Sprint("task", added)
			x.add(key, handler, `"route": "`+route+`"`)
			has := func(e *xxlexecutor.Executor) bool { return len(runsOf(e, key)) > 0 }
			check.Eventually(t, "the run of "+key, func() bool { return slices.ContainsFunc(all, has) })
			order += fmt.Sprint(slices.IndexFunc(all, has))
		}
		return order
	}
	check.Equal(t, "the default", spread("", "quick", 2), "00")
	check.Equal(t, "LAST", spread("last", "quick", 2), "22")
	order := spread("ROUND", "quick", 4)
	check.True(t, slices.Contains([]string{"0120", "1201", "2012"}, order), "ROUND went %s", order)
	// The first of those has now had two, and the second is the least recent.
	check.Equal(t, "LEAST_RECENTLY_USED", spread("LEAST_RECENTLY_USED", "quick", 1), order[1:2])
	check.Equal(t, "LEAST_FREQUENTLY_USED", spread("LEAST_FREQUENTLY_USED", "quick", 1), order[2:3])
	hashed := spread("CONSISTENT_HASH", "quick", 3)
	check.Equal(t, "CONSISTENT_HASH", hashed, strings.Repeat(hashed[:1], 3))
	random := spread("RANDOM", "quick", 20)
	check.Equal(t, "RANDOM keeps to one address", random == strings.Repeat(random[:1], 20), false)

	for i, e := range all {
		x.add(fmt.Sprint("busy", i), "slow", `"route": "BUSYOVER", "block": "SERIAL_EXECUTION"`)
		x.awaitRun(e, fmt.Sprint("busy", i))
	}
	x.add("nowhere", "slow", `"route": "BUSYOVER", "block": "SERIAL_EXECUTION"`)
	x.await("nowhere", "state", "failed").says(all[2].Address + " is busy")

	all[0].Close()
	check.Equal(t, "FAILOVER", spread("FAILOVER", "quick", 1), "1")
	check.Equal(t, "FIRST, when that refuses connections", spread("FIRST", "quick", 1), "1")
}

func TestXXLJobBroadcastSendsEachShardToItsOwnAddress(t *testing.T) {
	x := startXXL(t, app.Config{})
	all := x.executors(3)
	x.call("PUT /v1/schedules/sweep", `{"every": "1h", "shards": "instances",
		"task": {"executor": "xxl-job", "payload": {"app": "shop", "handler": "quick", "param": "sweep"}}}`).is(201)
	for i, e := range all {
		run := x.awaitRun(e, "sweep")
		check.Equal(t, "the shard", fmt.Sprint(run.Index, run.Total), fmt.Sprint(i, 3))
	}
	x.add("alone", "quick", `"route": "SHARDING_BROADCAST"`)
	x.await("alone", "state", "failed").says("instances")
}
