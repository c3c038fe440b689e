package stats

import (
	"math"
	"time"
)

// bucketsPerDoubling is as in duetime.tally, and so is part of the stored format.
const bucketsPerDoubling = 8

// stored is the figures of one row of duetime.stats.
type stored struct {
	succeeded, failed, retried int64
	latest                     int64 // microseconds
	buckets                    []int16
	counts                     []int64
}

// A tally adds rows up. Unlike percentiles, histograms can be.
type tally struct {
	Figures
	histogram []int64
}

func (t *tally) add(s stored) {
	t.Succeeded += s.succeeded
	t.Failed += s.failed
	t.Retried += s.retried
	t.Max = max(t.Max, time.Duration(s.latest)*time.Microsecond)
	for i, bucket := range s.buckets {
		if short := int(bucket) + 1 - len(t.histogram); short > 0 {
			t.histogram = append(t.histogram, make([]int64, short)...)
		}
		t.histogram[bucket] += s.counts[i]
		t.Attempts += s.counts[i]
	}
}

func (t *tally) figures() Figures {
	f := t.Figures
	f.P50, f.P90, f.P99 = t.percentile(50), t.percentile(90), t.percentile(99)
	return f
}

// percentile returns the upper edge of the bucket that holds the nearest rank.
func (t *tally) percentile(p int64) time.Duration {
	var seen int64
	for bucket, n := range t.histogram {
		if seen += n; seen*100 >= t.Attempts*p {
			return min(time.Duration(math.Exp2(float64(bucket)/bucketsPerDoubling))*time.Microsecond, t.Max)
		}
	}
	return 0
}
