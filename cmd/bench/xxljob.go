package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/duetime/duetime/internal/testing/xxlexecutor"
)

// xxlJob has 1,000 schedules fire in one second, on five new databases.
func (b *bench) xxlJob() {
	var last samples
	for range 5 {
		last = append(last, slices.Max(b.xxlJobBurst(b.n(1000))))
	}
	row("1,000 xxl-job schedules that fire in one second, round robin over three executors",
		"the last arrived after %s; in the worst of five runs, %s", show(last.p50()), show(slices.Max(last)))
}

// xxlJobBurst returns how late each handler began. Callbacks and logs compete with the later runs, as they would.
func (b *bench) xxlJobBurst(count int) (lateness samples) {
	s := b.duetime("DUETIME_XXL_JOB_TOKEN=" + token)
	defer s.stop()
	var (
		mu       sync.Mutex
		arrivals []time.Time
	)
	settle := func(context.Context, *xxlexecutor.Run) (string, error) {
		mu.Lock()
		defer mu.Unlock()
		arrivals = append(arrivals, time.Now())
		return "", nil
	}
	for range 3 {
		executor := xxlexecutor.Start(xxlexecutor.Config{App: "shop", Token: token, Handlers: map[string]xxlexecutor.Handler{"settle": settle}})
		defer executor.Close()
		executor.PointAt("http://" + s.address + "/xxl-job-admin")
		check(executor.Register())
	}

	due := ahead(max(b.period(15*time.Second), 3*time.Second)).Truncate(time.Second).UTC()
	for i := range count {
		// This is what an import declares.
		s.send(fmt.Sprint("PUT /v1/schedules/xxl-job:", i), `{"cron": "%d %d %d * * ?", "dialect": "quartz", "timezone": "UTC", "misfire": "skip", "overlap": "queue",
			"task": {"executor": "xxl-job", "retry": {"max_attempts": 1}, "payload": {"app": "shop", "handler": "settle", "route": "ROUND", "block": "SERIAL_EXECUTION"}}}`,
			due.Second(), due.Minute(), due.Hour())
	}
	if time.Until(due) < 0 {
		log.Panicf("the schedules were declared %s too late", time.Since(due))
	}
	time.Sleep(time.Until(due.Add(2 * time.Second)))
	b.await(time.Minute, func() bool {
		return value[int](b, s.Pool, `SELECT count(*) FROM duetime.river_job WHERE state = 'completed'`) == count
	})

	mu.Lock()
	defer mu.Unlock()
	if succeeded := value[int](b, s.Pool, `SELECT count(*) FROM duetime.attempt WHERE outcome = 'succeeded'`); succeeded != count || len(arrivals) != count {
		log.Panicf("of %d firings, %d arrived and %d succeeded", count, len(arrivals), succeeded)
	}
	for _, at := range arrivals {
		lateness = append(lateness, at.Sub(due))
	}
	return lateness
}
