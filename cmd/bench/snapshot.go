package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/webhook"
)

// snapshot measures a database in which nothing can be vacuumed, as during a pg_dump.
// The control is another database, which the snapshot does not hold back.
func (b *bench) snapshot() {
	s := b.duetime()
	defer b.holdSnapshot(s.database)()
	listening := b.openStragglers(s.with("notified", ""), ahead(5*time.Second)) // too far off to be announced
	finished, took := b.finishMany(s, b.n(1_000_000), time.Hour)
	row("Behind an open snapshot, 1,000,000 callbacks are scheduled and sent in", "%s; %d finished", show(took), finished)
	listening.measure(s, "with LISTEN")

	control := b.duetime()
	defer control.stop()
	var late [2]samples
	var rates [2][]float64
	for turn := range 3 {
		for i, side := range []*duetime{control, s} {
			late[i] = append(late[i], b.steadyLoad(side.with(fmt.Sprint("steady", turn, "-"), ""), b.n(700))...)
			rates[i] = append(rates[i], b.callbackBurst(side.with(fmt.Sprint("burst", turn, "-"), ""), 4*time.Second).rate())
		}
	}
	row("The steady load after them", "%s; with no snapshot, p50 %s, p99 %s", late[1], show(late[0].p50()), show(late[0].p99()))
	row("20,000 callbacks due at once after them", "median %.0f/s; with no snapshot, %.0f/s: %.2f times",
		median(rates[1]), median(rates[0]), median(rates[1])/median(rates[0]))

	s.send("POST /v1/queues/webhook/pause", "")
	polling := b.openStragglers(s.with("polled", ""), ahead(-time.Hour))
	s.halt()
	must(jobs.ResumeQueue(b.ctx, s.Pool, webhook.Name))
	cold := timed(func() {
		s = b.duetimeOn(s.database, "DUETIME_DATABASE_LISTEN_URL=off")
		b.finishMany(s.with("cold", ""), 1, time.Hour)
	})
	row("A node that starts after them sends its first callback in", "%s", show(cold))
	polling.measure(s, "without LISTEN")
	s.halt()
	defer s.drop()

	b.riverBehindSnapshot()
}

// riverBehindSnapshot gives River a minute, since it slows as it goes and would not get to a million.
func (b *bench) riverBehindSnapshot() {
	p := b.startPeer(tunedRiver)
	defer p.stop()
	defer b.holdSnapshot(p.database)()
	finished, took := b.finishMany(p, b.n(1_000_000), b.period(time.Minute))
	b.poll(time.Minute, func() bool { // The next row uses these ids again.
		must(p.Exec(b.ctx, `DELETE FROM river_job WHERE (args -> 'id')::integer < 1000 AND state = 'completed'`))
		return value[bool](b, p.Pool, `SELECT count(*) = 0 FROM river_job WHERE (args -> 'id')::integer < 1000`)
	})
	after := b.steadyLoad(p, b.n(1000))
	row("… "+tunedRiver.title, "after %d, which took %s: %s", finished, show(took), after)
}

// begin opens a transaction on a connection of its own, with no time limits.
func (b *bench) begin(d database, level pgx.TxIsoLevel) pgx.Tx {
	return must(must(pgx.Connect(b.ctx, d.url)).BeginTx(b.ctx, pgx.TxOptions{IsoLevel: level}))
}

func (b *bench) holdSnapshot(d database) (release func()) {
	tx := b.begin(d, pgx.RepeatableRead)
	must(tx.Exec(b.ctx, `SELECT count(*) FROM pg_class`))
	return func() { _ = tx.Conn().Close(b.ctx) } // Its database may have been dropped.
}

// finishMany has a system send callbacks, with up to 20,000 waiting at a time, until there are enough or the time is over.
func (b *bench) finishMany(s system, count int, limit time.Duration) (finished int, took time.Duration) {
	r, began := listen(), time.Now()
	defer r.close()
	for finished < count && time.Since(began) < limit {
		next := min(count-finished, 5000)
		s.schedule(r.url+"/", finished, next, ahead(0))
		finished += next
		b.poll(3*time.Minute, func() bool { return r.count() >= finished-15_000 })
	}
	b.poll(3*time.Minute, func() bool { return r.count() >= finished })
	return r.count(), time.Since(began)
}

// stragglers are two transactions that stay open until claims are past their tasks, and past the dead rows. One has added
// tasks and will commit. The other has cancelled tasks, and so locks them, and will roll back.
type stragglers struct {
	prefix         string
	adding, locker pgx.Tx
	added, locked  *receiver
}

const stragglerCount = 100

func (b *bench) openStragglers(s *duetime, due time.Time) stragglers {
	o := stragglers{s.prefix, b.begin(s.database, pgx.ReadCommitted), b.begin(s.database, pgx.ReadCommitted), listen(), listen()}
	s.schedule(o.locked.url+"/", 0, stragglerCount, due)
	for id := range stragglerCount {
		must(jobs.Cancel(b.ctx, o.locker, fmt.Sprint(s.prefix, id)))
		must(webhook.Schedule(b.ctx, o.adding, webhook.Request{URL: o.added.url + "/", Payload: fmt.Appendf(nil, `{"id": %d}`, id)}, jobs.At(due)))
	}
	return o
}

// measure counts lateness from when each task could first be claimed.
func (o stragglers) measure(s *duetime, how string) {
	since := func(r *receiver, end func() error) time.Duration {
		defer r.close()
		ended := time.Now()
		check(end())
		return s.lateness(r, slices.Repeat([]time.Time{ended}, stragglerCount)).quantile(1)
	}
	committed := since(o.added, func() error { return o.adding.Commit(s.ctx) })
	unlocked := since(o.locked, func() error { return o.locker.Rollback(s.ctx) })

	r, written := listen(), make([]time.Time, s.n(500))
	defer r.close()
	repeat(len(written), func(id int) {
		written[id] = time.Now()
		s.with(o.prefix+"-overdue", "").schedule(r.url+"/", id, 1, ahead(-time.Hour))
	})
	overdue := s.lateness(r, written).quantile(1)
	row("Tasks that appear behind them, "+how,
		"none missed; at worst, %s if written an hour overdue, %s if committed late, %s if unlocked by a rollback", show(overdue), show(committed), show(unlocked))
}
