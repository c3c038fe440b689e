package cron

import (
	"math/bits"
	"time"
)

// Count returns how many firings are no earlier than from and earlier than
// until, and the last of them. Its cost grows with the hours in that span, not with the firings.
func (e *Expression) Count(from, until time.Time) (count int64, last time.Time) {
	perHour := bits.OnesCount64(uint64(e.minutes)) * bits.OnesCount64(uint64(e.seconds))
	span := e.minutes.highest()*time.Minute + e.seconds.highest()*time.Second
	for t, ok := e.Next(from.Add(-time.Nanosecond)); ok && t.Before(until); t, ok = e.Next(last) {
		offset := e.offsetAt(t)
		hour := t.Add(offset).Truncate(time.Hour).Add(-offset)
		// An hour is counted at once if all of it is in the span, and no clock change is near.
		whole := !hour.Before(from) && hour.After(last) && hour.Add(span).Before(until)
		if whole && e.offsetAt(hour.Add(-3*time.Hour)) == offset && e.offsetAt(hour.Add(3*time.Hour)) == offset {
			count, last = count+int64(perHour), hour.Add(span)
		} else {
			count, last = count+1, t
		}
	}
	return count, last
}

func (s set) highest() time.Duration { return time.Duration(bits.Len64(uint64(s)) - 1) }
