package main

import (
	"testing"
	"time"
)

func TestTwoSlowOrOneEarlyInAHundredMissTheTarget(t *testing.T) {
	s := make(samples, 100)
	for i := range s {
		s[i] = time.Millisecond
	}
	if s[0] = time.Second; !s.punctual() {
		t.Errorf("one slow in a hundred is within p99: %s", s)
	}
	if s[1] = time.Second; s.punctual() || s.p99() != time.Second {
		t.Errorf("two slow in a hundred are not: %s", s)
	}
	if s[1] = -time.Microsecond; s.punctual() {
		t.Errorf("none may be early: %s", s)
	}
}
