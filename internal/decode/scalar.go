package decode

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Month is the length of a rolling month: a twelfth of 365 days.
const Month = 730 * time.Hour

var units = []struct {
	length time.Duration
	names  []string
}{
	{Month, []string{"month", "months", "mo"}},
	{7 * 24 * time.Hour, []string{"week", "weeks", "w"}},
	{24 * time.Hour, []string{"day", "days", "d"}},
	{time.Hour, []string{"h", "hr", "hrs", "hour", "hours"}},
	{time.Minute, []string{"min", "m", "mins", "minute", "minutes"}},
	{time.Second, []string{"s", "sec", "secs", "second", "seconds"}},
	{time.Millisecond, []string{"ms"}},
}

var numberAndUnit = regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?|\d{1,9})? ?([a-z]+)$`)

// Duration reads Go's form, "1h30m", and also "10min", "2 days" or just "day".
func Duration(text string) (time.Duration, error) {
	plain := strings.ToLower(strings.TrimSpace(text))
	d, _ := time.ParseDuration(plain) // what it cannot read stays 0
	if match := numberAndUnit.FindStringSubmatch(plain); match != nil && d == 0 {
		count, err := strconv.ParseFloat(match[1], 64)
		if err != nil {
			count = 1
		}
		for _, unit := range units {
			if span := count * float64(unit.length); slices.Contains(unit.names, match[2]) && span < math.MaxInt64 {
				d = time.Duration(span)
			}
		}
	}
	if d <= 0 {
		return 0, fmt.Errorf("is %q, want a length of time above 0, such as 30s, 10min or 2h", text)
	}
	return d, nil
}

// FormatDuration writes d in its largest whole unit, as Duration reads it.
func FormatDuration(d time.Duration) string {
	for _, unit := range units {
		if d > 0 && d%unit.length == 0 {
			return strconv.FormatInt(int64(d/unit.length), 10) + unit.names[0]
		}
	}
	return d.String()
}

func parseInt(text string, least int) (int, error) {
	n, err := strconv.Atoi(strings.ReplaceAll(strings.TrimSpace(text), "_", ""))
	if err != nil || n < least {
		return 0, fmt.Errorf("is %q, want a whole number, %d or more", text, least)
	}
	return n, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("is %q, want true or false", text)
}
