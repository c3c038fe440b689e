package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/duetime/duetime/jobs"
)

// releasedCommit is the first release, which is the control for large callbacks.
const releasedCommit = "76a4b47"

// build builds a commit from the repository's history, and returns the program.
func (b *bench) build(commit string) string {
	source, program := filepath.Join(b.dir, commit), filepath.Join(b.dir, "duetime-"+commit)
	// River UI gets the same plumbing as in this build.
	const script = `mkdir "$1"; git -C ../.. archive "$2" | tar -x -C "$1"
		go mod edit -replace="github.com/riverqueue/apiframe=$4" "$1/go.mod"
		go build -C "$1" -o "$3" ./cmd/duetime`
	build := exec.CommandContext(b.ctx, "sh", "-ec", script, "sh", source, commit, program, must(filepath.Abs("../../web/internal/apiframe")))
	build.Stderr = os.Stderr
	check(build.Run())
	return program
}

// large sends callbacks of the greatest size to sixteen receivers: first they answer at once, and then after 2 s.
func (b *bench) large() {
	released, ours := b.sendLarge(b.build(releasedCommit)), b.sendLarge(filepath.Join(b.dir, "duetime"))
	row("5,000 callbacks of 256 KiB, to 16 hosts", "twice the first release's rate", ours.rate >= 2*released.rate,
		"%.0f/s; the first release, %.0f/s: %.2f times", ours.rate, released.rate, ours.rate/released.rate)
	row("… to receivers that take 2 s", "under 600 MB", ours.megabytes < 600,
		"%.0f MB resident at the peak; the first release, %.0f MB", ours.megabytes, released.megabytes)
}

type largeFigures struct{ rate, megabytes float64 }

func (b *bench) sendLarge(program string) (f largeFigures) {
	s, count := b.serve(program, b.database()), b.n(5000)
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
		if !b.until(3*time.Minute, func() bool {
			arrived := 0
			for _, r := range receivers {
				arrived += r.count()
			}
			return arrived >= total
		}) {
			log.Panic("not all large callbacks arrived")
		}
	}
	f.rate = float64(count) / timed(func() {
		s.send("POST /v1/queues/webhook/resume", "")
		await(count)
	}).Seconds()
	s.halt()

	// The same tasks run again, since storing them takes a minute.
	must(s.Exec(b.ctx, `UPDATE duetime.river_job SET state = 'scheduled', finalized_at = NULL, envelope = replace(envelope, '/large', '/large?2s')`))
	s = b.serve(program, s.database)
	defer s.stop()
	await(2 * count)
	f.megabytes = s.megabytes("VmHWM")
	return f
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
