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

	due := ahead(time.Hour)
	requests := []struct {
		work         string
		calls, tasks int
		do           func(s *duetime, id int)
		rates        [2][]float64 // the median of each turn
	}{
		{work: "… scheduling one", calls: 1000, tasks: 1, do: func(s *duetime, id int) { s.schedule("http://127.0.0.1/", id, 1, due) }},
		{work: "… moving one", calls: 1000, tasks: 1, do: func(s *duetime, id int) { s.move(id, due.Add(time.Hour)) }},
		{work: "… cancelling one", calls: 1000, tasks: 1, do: func(s *duetime, id int) { check(s.try(fmt.Sprint("DELETE /v1/tasks/", id), "")) }},
		{work: "… scheduling in batches", calls: 20, tasks: jobs.MaxBatch, do: func(s *duetime, id int) {
			s.with("batch", "").schedule("http://127.0.0.1/", id*jobs.MaxBatch, jobs.MaxBatch, due)
		}},
	}
	// Two processes of one program can differ by several percent for as long as they live, so each turn has new ones.
	for turn := range 11 {
		var servers [2]*duetime
		for _, i := range [2]int{turn % 2, 1 - turn%2} {
			servers[i] = b.serve(programs[i], b.database())
		}
		for r, request := range requests {
			var rates [2][]float64
			for id := range b.n(request.calls) {
				for _, i := range [2]int{id % 2, 1 - id%2} {
					rates[i] = append(rates[i], float64(request.tasks)/timed(func() { request.do(servers[i], id) }).Seconds())
				}
			}
			for i := range rates {
				requests[r].rates[i] = append(requests[r].rates[i], median(rates[i]))
			}
		}
		for _, s := range servers {
			s.stop()
		}
	}
	for _, request := range requests {
		report(request.work, request.rates)
	}
}
