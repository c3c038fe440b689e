package main

import (
	"fmt"
	"time"
)

// pending runs 500 tasks a second and bursts on a large table, where vacuum comes late and takes long.
func (b *bench) pending() {
	small := b.duetime()
	control := b.fiveHundred(small, 0)
	small.stop()

	s := b.duetime()
	s.send("POST /v1/tasks", `{"key": "order:#:expire", "group": "order:#", "url": "http://127.0.0.1/", "payload": {"id": 1}, "delay": "1h"}`)
	s.halt()
	b.load(s.database, clones{"order:#:expire", b.n(10_000_000), 2 * time.Hour, 7 * day})
	row("10,000,000 pending take", "%s", b.size(s.database, "duetime.river_job"))
	s = b.duetimeOn(s.database)
	defer s.stop()

	var p50s []float64
	for round := range 6 {
		b.callbackBurst(s.with(fmt.Sprint("burst", round, "-"), ""), 12*time.Second)
		p50s = append(p50s, b.fiveHundred(s, round).p50().Seconds()*1000)
	}
	row("500 tasks/s beside them, after each of six bursts of 20,000", "p50 %.1f ms; on an empty table, %s", p50s, show(control.p50()))
}

// fiveHundred returns the lateness of a task every 2 ms for 10 s, which are scheduled five at a time, 4 s ahead.
func (b *bench) fiveHundred(s *duetime, round int) samples {
	r, requests := listen(), b.n(1000)
	defer r.close()
	s = s.with(fmt.Sprint("steady", round, "-"), "")
	due := make([]time.Time, 5*requests)
	openLoop(func(i int) bool { return i == requests }, func(i int, planned time.Time) {
		var tasks []string
		for id := 5 * i; id < 5*(i+1); id++ {
			due[id] = time.UnixMilli(planned.UnixMilli() + 4000 + int64(id%5*2))
			tasks = append(tasks, s.task(r.url+"/", id, due[id]))
		}
		s.sendBatches(tasks)
	})
	return b.lateness(r, due)
}
