package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/duetime/duetime/jobs"
)

// large sends callbacks of the greatest size to sixteen receivers: first they answer at once, and then after 2 s.
func (b *bench) large() {
	s, count := b.duetime(), b.n(5000)
	s.send("POST /v1/queues/webhook/pause", "")
	receivers := make([]*receiver, 16)
	for i := range receivers {
		receivers[i] = listen()
		defer receivers[i].close()
	}
	payload := orderLines(jobs.MaxPayload)
	inParallel(count, func(i int) {
		s.send("POST /v1/tasks", `{"url": "%s/large", "payload": %s, "delay": "0s"}`, receivers[i%len(receivers)].url, payload)
	})
	must(s.Exec(b.ctx, `CHECKPOINT`))
	await := func(total int) {
		b.await(3*time.Minute, func() bool {
			arrived := 0
			for _, r := range receivers {
				arrived += r.count()
			}
			return arrived >= total
		})
	}
	rate := float64(count) / timed(func() {
		s.send("POST /v1/queues/webhook/resume", "")
		await(count)
	}).Seconds()
	row("5,000 callbacks of 256 KiB, to 16 hosts", "%.0f/s", rate)
	s.halt()

	// The same tasks run again, since storing them takes a minute.
	must(s.Exec(b.ctx, `UPDATE duetime.river_job SET state = 'scheduled', finalized_at = NULL, envelope = replace(envelope, '/large', '/large?2s')`))
	s = b.duetimeOn(s.database)
	defer s.stop()
	await(2 * count)
	row("… to receivers that take 2 s", "%.0f MB resident at the peak", s.megabytes("VmHWM"))
}

// orderLines returns JSON of nearly a size, which compresses as real records do.
func orderLines(size int) []byte {
	random := rand.New(rand.NewPCG(3, 0))
	var text strings.Builder
	for text.Len() < size-200 {
		fmt.Fprintf(&text, `{"sku":"%012x","quantity":%d,"price_cents":%d,"warehouse":"w%d"},`,
			random.Int64N(1<<48), random.IntN(10), random.IntN(100_000), random.IntN(20))
	}
	return []byte("[" + strings.TrimSuffix(text.String(), ",") + "]")
}
