package main

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/duetime/duetime/jobs"
)

// beforeGates is the last commit that has no endpoints, serials, limits or history.
const beforeGates = "643f3de"

// unused compares tasks that use none of those with that commit's.
func (b *bench) unused() {
	programs := [2]string{filepath.Join(b.dir, "duetime"), b.build(beforeGates)}
	report := func(work string, rates [2][]float64) {
		ratio := medianRatio(rates[0], rates[1])
		row(work, "0.97 times", ratio >= 0.97, "median %.0f/s; before, %.0f/s: %.2f times", median(rates[0]), median(rates[1]), ratio)
	}

	var bursts [2][]float64
	for turn := range 9 {
		for _, i := range [2]int{turn % 2, 1 - turn%2} {
			s := b.serve(programs[i], b.database())
			bursts[i] = append(bursts[i], b.callbackBurst(s, 4*time.Second).rate())
			s.stop()
		}
	}
	report("20,000 plain callbacks due at once, beside a build without these features", bursts)

	servers := [2]*duetime{b.serve(programs[0], b.database()), b.serve(programs[1], b.database())}
	due := ahead(time.Hour)
	for _, request := range []struct {
		work         string
		calls, tasks int
		do           func(s *duetime, id int)
	}{
		{"… scheduling one", 5000, 1, func(s *duetime, id int) { s.schedule("http://127.0.0.1/", id, 1, due) }},
		{"… moving one", 5000, 1, func(s *duetime, id int) { s.move(id, due.Add(time.Hour)) }},
		{"… cancelling one", 5000, 1, func(s *duetime, id int) { check(s.try(fmt.Sprint("DELETE /v1/tasks/", id), "")) }},
		{"… scheduling in batches", 50, jobs.MaxBatch, func(s *duetime, id int) {
			s.with("batch", "").schedule("http://127.0.0.1/", id*jobs.MaxBatch, jobs.MaxBatch, due)
		}},
	} {
		var rates [2][]float64
		for id := range b.n(request.calls) {
			for _, i := range [2]int{id % 2, 1 - id%2} {
				rates[i] = append(rates[i], float64(request.tasks)/timed(func() { request.do(servers[i], id) }).Seconds())
			}
		}
		report(request.work, rates)
	}
	for _, s := range servers {
		s.stop()
	}
}
