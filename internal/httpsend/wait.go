package httpsend

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// maxWait keeps one wrong header from stopping a queue for long.
const maxWait = time.Hour

// resetHeaders pairs each header that tells when a limit resets with the one that
// tells whether it is used up. Many providers send them with every answer.
var resetHeaders = [][2]string{
	{"X-RateLimit-Reset-After", "X-RateLimit-Remaining"},
	{"X-RateLimit-Reset", "X-RateLimit-Remaining"},
	{"X-Rate-Limit-Reset", "X-Rate-Limit-Remaining"},
	{"RateLimit-Reset", "RateLimit-Remaining"},
	{"X-RateLimit-Reset-Requests", "X-RateLimit-Remaining-Requests"},
	{"X-RateLimit-Reset-Tokens", "X-RateLimit-Remaining-Tokens"},
}

// usedUp finds `remaining=0, reset=30` or `;r=0;t=30` in a RateLimit header.
var usedUp = regexp.MustCompile(`(?:;\s*r=0\s*;\s*t|\bremaining=0\s*,\s*reset)=(\d+)`)

// Wait returns how long the provider asked to be left alone, if it did.
func (a Answer) Wait(now time.Time) (wait time.Duration, named bool) {
	if sent, err := http.ParseTime(a.Header.Get("Date")); err == nil && now.Sub(sent).Abs() > 2*time.Second {
		now = sent // its times are by its own clock
	}
	consider := func(text string) bool {
		d, ok := parseWait(strings.TrimSpace(text), now)
		wait, named = min(max(wait, d), maxWait), named || ok
		return ok
	}
	if consider(a.Header.Get("Retry-After")) {
		return wait, true
	}
	for _, match := range usedUp.FindAllStringSubmatch(strings.Join(a.Header.Values("RateLimit"), ","), -1) {
		consider(match[1])
	}
	for _, pair := range resetHeaders {
		remaining := strings.Split(a.Header.Get(pair[1]), ",")
		for i, reset := range strings.Split(a.Header.Get(pair[0]), ",") {
			left := strings.TrimSpace(remaining[min(i, len(remaining)-1)])
			if left == "0" || (left == "" && a.Status == http.StatusTooManyRequests) {
				consider(reset)
			}
		}
	}
	return wait, named
}

// parseWait reads seconds, a Unix time in seconds or milliseconds, a duration such
// as 6m0s, or a date.
func parseWait(text string, now time.Time) (time.Duration, bool) {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n >= 0 {
		if n > 1e12 {
			n /= 1000
		}
		if n > 1e9 {
			n -= float64(now.UnixMilli()) / 1000
		}
		return time.Duration(min(n, maxWait.Seconds()) * float64(time.Second)), true
	}
	if d, err := time.ParseDuration(text); err == nil {
		return d, true
	}
	t, err := http.ParseTime(text)
	if err != nil {
		t, err = time.Parse(time.RFC3339, text)
	}
	return t.Sub(now), err == nil
}
