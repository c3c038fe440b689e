package main

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// samples are measured durations.
type samples []time.Duration

// quantile is by nearest rank: the smallest sample that a share q of all do not exceed.
func (s samples) quantile(q float64) time.Duration {
	if len(s) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(s))[max(int(math.Ceil(q*float64(len(s))))-1, 0)]
}

func (s samples) p50() time.Duration { return s.quantile(0.5) }
func (s samples) p99() time.Duration { return s.quantile(0.99) }

func (s samples) early() (n int) {
	for _, lateness := range s {
		if lateness < 0 {
			n++
		}
	}
	return n
}

func (s samples) quantiles() string {
	return fmt.Sprintf("p50 %s, p99 %s, max %s", show(s.p50()), show(s.p99()), show(s.quantile(1)))
}

// String describes samples of lateness.
func (s samples) String() string {
	return fmt.Sprintf("%s; %d of %d early", s.quantiles(), s.early(), len(s))
}

func show(d time.Duration) string {
	switch ms := d.Seconds() * 1000; {
	case ms < 1:
		return fmt.Sprintf("%.2f ms", ms)
	case ms < 1000:
		return fmt.Sprintf("%.1f ms", ms)
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// medianRatio returns the median of the ratios of runs that took turns.
func medianRatio(ours, theirs []float64) float64 {
	ratios := make([]float64, len(ours))
	for i := range ratios {
		ratios[i] = ours[i] / theirs[i]
	}
	return median(ratios)
}

func spread(rates []float64) string {
	return fmt.Sprintf("median %.0f/s, from %.0f to %.0f/s", median(rates), slices.Min(rates), slices.Max(rates))
}

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

// openLoop calls do 100 times a second, on time however long earlier calls take, until done.
func openLoop(done func(i int) bool, do func(i int, planned time.Time)) {
	var calls sync.WaitGroup
	for i, began := 0, time.Now(); !done(i); i++ {
		planned := began.Add(time.Duration(i) * 10 * time.Millisecond)
		time.Sleep(time.Until(planned))
		calls.Go(func() { do(i, planned) })
	}
	calls.Wait()
}

// repeat runs an open loop of so many calls.
func repeat(count int, do func(i int)) {
	openLoop(func(i int) bool { return i == count }, func(i int, _ time.Time) { do(i) })
}

// inBackground starts disturb, and returns the condition that ends an open loop when that has returned.
func inBackground(disturb func()) (done func(int) bool) {
	var finished atomic.Bool
	go func() {
		disturb()
		finished.Store(true)
	}()
	return func(int) bool { return finished.Load() }
}
