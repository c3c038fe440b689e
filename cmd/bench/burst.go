package main

import (
	"fmt"
	"log"
	"slices"
	"time"
)

// stallLimit is the lateness past which a peer's run is counted apart, as a stall.
const stallLimit = 15 * time.Second

// goodRun repeats a peer's run until it does not stall, up to three times, and says how often it did.
func goodRun[T any](run func() (result T, good bool)) (result T, stalls string) {
	for n := 1; n <= 3; n++ {
		var good bool
		if result, good = run(); good {
			break
		}
		stalls = fmt.Sprintf("; runs that stalled: %d", n)
	}
	return result, stalls
}

// loadThenWait has load schedule a burst, for an instant that is lead ahead, and waits for that instant.
func (b *bench) loadThenWait(lead time.Duration, load func(due time.Time)) time.Time {
	due := ahead(max(b.period(lead), 2*time.Second))
	load(due)
	if time.Until(due) < 0 {
		log.Panicf("the burst was loaded %s too late", time.Since(due))
	}
	time.Sleep(time.Until(due))
	return due
}

// callbackBurst returns the lateness of callbacks that are due at one instant.
func (b *bench) callbackBurst(s system, lead time.Duration) samples {
	r, count := listen(), b.n(20_000)
	defer r.close()
	due := b.loadThenWait(lead, func(due time.Time) { s.schedule(r.url+"/", 0, count, due) })
	return b.lateness(r, slices.Repeat([]time.Time{due}, count))
}

// rate counts from the due instant.
func (s samples) rate() float64 { return float64(len(s)) / slices.Max(s).Seconds() }

// peerRate counts from the first arrival, and so forgives a peer its late start.
func (s samples) peerRate() float64 {
	return float64(len(s)) / (slices.Max(s) - slices.Min(s)).Seconds()
}

// fiveTimes prints the row for a burst on five new databases, and returns the median rate.
func fiveTimes(work string, run func() samples) float64 {
	var rates []float64
	for range 5 {
		rates = append(rates, run().rate())
	}
	worst, best := slices.Min(rates), slices.Max(rates)
	row(work+", on five new databases", "each within 1.5 times the best", best <= 1.5*worst,
		"median %.0f/s, from %.0f to %.0f/s", median(rates), worst, best)
	return median(rates)
}

func (b *bench) burst() {
	var within2s []float64
	b.burstRate = fiveTimes("20,000 callbacks due at once", func() samples {
		s := b.duetime()
		defer s.stop()
		late := b.callbackBurst(s, 4*time.Second)
		within2s = append(within2s, float64(len(slices.DeleteFunc(slices.Clone(late), func(d time.Duration) bool { return d > 2*time.Second }))))
		return late
	})
	note("… of which arrived within 2 s", "median %.0f", median(within2s))
}

func (b *bench) burstPeers() {
	for _, kind := range b.peers() {
		late, stalls := goodRun(func() (samples, bool) {
			p := b.startPeer(kind)
			defer p.stop()
			late := b.callbackBurst(p, kind.lead)
			return late, slices.Min(late) < stallLimit
		})
		comparePeer(kind, late, stalls, b.burstRate, map[string]float64{riverStock: 4, riverTuned: 1}[kind.name])
	}
}

// comparePeer prints a peer's burst, which ours is to beat by a factor, if there is one.
func comparePeer(kind peerKind, late samples, stalls string, ours, factor float64) {
	result := fmt.Sprintf("%.0f/s, starting %s late%s", late.peerRate(), show(slices.Min(late)), stalls)
	if factor == 0 || ours == 0 {
		note("… "+kind.title, "%s", result)
		return
	}
	ratio := ours / late.peerRate()
	row("… "+kind.title, fmt.Sprintf("duetime %g times as fast", factor), ratio >= factor, "%s; duetime is %.2f times as fast", result, ratio)
}
