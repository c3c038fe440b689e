package main

import (
	"slices"
	"testing"
	"time"

	assert "github.com/duetime/duetime/internal/testing/check" // This package has a check of its own.
)

func TestTheP99OfAHundredIgnoresOneSlowSampleAndNotTwo(t *testing.T) {
	s := slices.Repeat(samples{time.Millisecond}, 100)
	s[0] = time.Second
	assert.Equal(t, "one slow", s.String(), "p50 1.0 ms, p99 1.0 ms, max 1.00 s; 0 of 100 early")
	s[1] = time.Second
	assert.Equal(t, "two slow", s.String(), "p50 1.0 ms, p99 1.00 s, max 1.00 s; 0 of 100 early")
	s[1] = -time.Microsecond
	assert.Equal(t, "one early", s.String(), "p50 1.0 ms, p99 1.0 ms, max 1.00 s; 1 of 100 early")
}
