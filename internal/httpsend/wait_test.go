package httpsend

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
)

func TestWaitReadsWhatProvidersSend(t *testing.T) {
	t.Parallel()
	now := time.Unix(2_000_000_000, 0)
	const none = -1
	for lines, want := range map[string]time.Duration{
		"Retry-After: 10":                            10 * time.Second,
		"Retry-After: 2.5":                           2500 * time.Millisecond,
		"Retry-After: 86400":                         time.Hour,
		"Retry-After: soon":                          none,
		"Retry-After: NaN":                           none,
		"Retry-After: Wed, 18 May 2033 03:33:50 GMT": 30 * time.Second,
		"Retry-After: Wed, 18 May 2033 05:00:20 GMT|Date: Wed, 18 May 2033 05:00:00 GMT": 20 * time.Second,
		"Retry-After: 1|RateLimit-Remaining: 0|RateLimit-Reset: 50":                      time.Second,
		"X-RateLimit-Remaining: 0|X-RateLimit-Reset: 2000000060":                         time.Minute,
		"X-RateLimit-Remaining: 0|X-RateLimit-Reset: 2000000060000":                      time.Minute,
		"X-RateLimit-Remaining: 7|X-RateLimit-Reset: 2000000060":                         none,
		"X-RateLimit-Remaining: 0, 900|X-RateLimit-Reset: 1, 1419704":                    time.Second,
		"X-RateLimit-Remaining-Tokens: 0|X-RateLimit-Reset-Tokens: 6m0s":                 6 * time.Minute,
		`RateLimit: "day";r=5;t=999, "burst";r=0;t=30`:                                   30 * time.Second,
		"RateLimit: limit=100, remaining=0, reset=7":                                     7 * time.Second,
	} {
		answer := Answer{Status: http.StatusForbidden, Header: http.Header{}}
		for line := range strings.SplitSeq(lines, "|") {
			name, value, _ := strings.Cut(line, ": ")
			answer.Header.Set(name, value)
		}
		got, named := answer.Wait(now)
		if !named {
			got = none
		}
		expect.Equal(t, lines, got, want)
	}
}
