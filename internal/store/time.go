package store

import "time"

// forever is the scripts' FOREVER, in milliseconds.
const forever = 9999999999999

// Millis is a time as the scripts store it. Zero is no time.
type Millis int64

// At converts a time, rounding up so that nothing happens early.
func At(t time.Time) Millis {
	if t.IsZero() {
		return 0
	}
	return Millis(min(max(1, t.Add(time.Millisecond-1).UnixMilli()), forever-1))
}

// Time returns the zero time for no time and for never.
func (m Millis) Time() time.Time {
	if m == 0 || m >= forever {
		return time.Time{}
	}
	return time.UnixMilli(int64(m)).UTC()
}

// Span converts a duration to the scripts' milliseconds.
func Span(d time.Duration) float64 {
	return float64(d) / float64(time.Millisecond)
}

// Duration is the inverse of Span.
func Duration(ms float64) time.Duration {
	return time.Duration(ms * float64(time.Millisecond))
}
