// Package check holds the assertions and the poll loop that all tests share.
// Each ends the test when it fails. The package imports nothing of duetime's,
// so that the tests of any package may use it.
package check

import (
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
)

// Timeout bounds every wait for something that must happen. It measures
// nothing, and is long so that the tests pass on a busy machine.
const Timeout = 2 * time.Minute

// T is the part of [testing.TB] that an assertion uses. A property test's state has it too.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// OK requires that err is nil.
func OK(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Must returns a call's value, and panics if the call failed.
func Must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// Equal requires that two values are equal by [cmp.Equal], in their unexported fields too.
func Equal[V any](t T, what string, got, want V) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
		t.Fatalf("%s differs (-want +got):\n%s", what, diff)
	}
}

// True requires a condition. The format and its arguments say what is wrong if it does not hold.
func True(t T, holds bool, format string, args ...any) {
	t.Helper()
	if !holds {
		t.Fatalf(format, args...)
	}
}

// Contains requires each of the phrases in a text.
func Contains(t T, what, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		True(t, strings.Contains(text, phrase), "%s lacks %q:\n%.3000s", what, phrase, text)
	}
}

// Omits requires that a text has none of the phrases.
func Omits(t T, what, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		True(t, !strings.Contains(text, phrase), "%s has %q:\n%.3000s", what, phrase, text)
	}
}

// ErrorContains requires an error whose message has each of the phrases.
func ErrorContains(t T, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one that says %q", phrases)
		return
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got the error %q, want one that says %q", err, phrase)
		}
	}
}

// ErrorIs requires an error that matches a target.
func ErrorIs(t T, err, target error) {
	t.Helper()
	True(t, errors.Is(err, target), "got the error %v, want %v", err, target)
}

// AtOnce calls f from n goroutines, and requires that every call succeeds.
func AtOnce(t T, n int, f func() error) {
	t.Helper()
	var calls errgroup.Group
	for range n {
		calls.Go(f)
	}
	OK(t, calls.Wait())
}

// Eventually requires that a condition comes to hold within [Timeout].
func Eventually(t T, what string, holds func() bool) {
	t.Helper()
	if !Poll(Timeout, holds) {
		t.Fatalf("timed out waiting: %s", what)
	}
}

// EventuallyContains requires that what read returns comes to have a phrase within [Timeout].
func EventuallyContains(t T, phrase string, read func() string) {
	t.Helper()
	var text string
	found := Poll(Timeout, func() bool {
		text = read()
		return strings.Contains(text, phrase)
	})
	True(t, found, "timed out waiting for %q in:\n%.3000s", phrase, text)
}

// Receive returns the next value of a channel, which must come within [Timeout].
func Receive[V any](t T, what string, from <-chan V) (value V) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Timeout):
		t.Fatalf("timed out waiting: %s", what)
	}
	return value
}

// Poll reports whether a condition came to hold within the limit. It asks less
// often as the wait grows, so that long waits leave the processor to other tests.
func Poll(limit time.Duration, holds func() bool) bool {
	for began := time.Now(); !holds(); {
		waited := time.Since(began)
		if waited > limit {
			return false
		}
		time.Sleep(min(10*time.Millisecond+waited/20, 50*time.Millisecond))
	}
	return true
}
