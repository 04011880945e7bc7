// Package expect holds the few assertions that our tests share.
package expect

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// OK ends the test at an error.
func OK(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Equal compares two values, unexported fields too.
func Equal[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got, cmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Near compares two numbers.
func Near[T int | float64 | time.Duration](tb testing.TB, what string, got, want, within T) {
	tb.Helper()
	if got < want-within || got > want+within {
		tb.Errorf("%s: got %v, want %v ± %v", what, got, want, within)
	}
}

// Error wants an error that holds text and, unless kind is nil, wraps kind.
func Error(tb testing.TB, err, kind error, text string) {
	tb.Helper()
	if err == nil || (kind != nil && !errors.Is(err, kind)) || !strings.Contains(err.Error(), text) {
		tb.Errorf("got error %v, want %v with %q", err, kind, text)
	}
}

// Contains wants text to hold each of parts.
func Contains(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// Lacks wants text to hold none of parts.
func Lacks(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			tb.Errorf("found %q in:\n%s", part, text)
		}
	}
}

// Receive waits for a signal, for longer than the slowest machine needs.
func Receive[T any](tb testing.TB, c <-chan T) (value T) {
	tb.Helper()
	select {
	case value = <-c:
	case <-time.After(time.Minute):
		tb.Fatal("nothing happened for a minute")
	}
	return value
}

// Eventually polls, for another process, which has no signal to give.
func Eventually(tb testing.TB, what string, limit time.Duration, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited %v for %s", limit, what)
		}
	}
}
