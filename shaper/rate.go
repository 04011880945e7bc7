package shaper

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-queue/spillway/internal/decode"
)

// Lengths for [Rate.Per]. In a fixed quota they stand for the calendar's units.
const (
	Day  = 24 * time.Hour
	Week = 7 * Day
	// Month is a twelfth of 365 days, except in a fixed quota.
	Month = decode.Month
)

// The scripts keep 14 digits and add costs up.
const (
	maxCount = 1_000_000_000_000
	maxSpan  = 10 * 365 * Day
)

// Rate is an amount of cost in a length of time. The zero Rate is "not set".
type Rate struct {
	Count int
	Per   time.Duration
}

// Unlimited lifts a rate that would otherwise be inherited, as a plan inherits
// the tenant defaults. It is written "unlimited".
var Unlimited = Rate{Count: math.MaxInt, Per: time.Second}

var rateForm = regexp.MustCompile(`^(-?[\d_]{0,16}\.?\d{1,9}) *(?:/| per ) *(.+)$`)

// ParseRate reads a rate such as "100/s", "0.2/s", "17/30s" or "5000/day".
func ParseRate(text string) (Rate, error) {
	plain := strings.ToLower(strings.TrimSpace(text))
	if plain == "unlimited" {
		return Unlimited, nil
	}
	malformed := fmt.Errorf("is %q, want a number per length of time, such as 100/s, 17/30s or 5000/day", text)
	match := rateForm.FindStringSubmatch(plain)
	if match == nil {
		return Rate{}, malformed
	}
	count, ok := new(big.Rat).SetString(strings.ReplaceAll(match[1], "_", ""))
	per, err := decode.Duration(match[2])
	switch {
	case !ok || err != nil:
		return Rate{}, malformed
	case count.Sign() <= 0:
		return Rate{}, fmt.Errorf("is %q, want more than 0; to stop sending, pause instead", text)
	case !count.Num().IsInt64() || count.Denom().Int64() > int64(maxSpan/per):
		return Rate{}, fmt.Errorf("is %q, which is out of range", text)
	}
	rate := Rate{Count: int(count.Num().Int64()), Per: per * time.Duration(count.Denom().Int64())}
	return rate, rate.Validate()
}

// String writes the rate as [ParseRate] reads it.
func (r Rate) String() string {
	if r == Unlimited {
		return "unlimited"
	}
	per := decode.FormatDuration(r.Per)
	if unit, ok := strings.CutPrefix(per, "1"); ok && unit[0] >= 'a' {
		per = unit
	}
	return strconv.Itoa(r.Count) + "/" + per
}

// PerSecond returns the rate as a number: 600/min is 10.
func (r Rate) PerSecond() float64 {
	return float64(r.Count) / r.Per.Seconds()
}

// MarshalText implements encoding.TextMarshaler.
func (r Rate) MarshalText() ([]byte, error) {
	return []byte(r.String()), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rate) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRate(string(text))
	return err
}

// Validate reports why r is no limit that Redis can keep, as the zero Rate and
// [Unlimited] are not.
func (r Rate) Validate() error {
	switch {
	case r.Count <= 0 || r.Count > maxCount:
		return fmt.Errorf("has a count of %d, want 1 to %d", r.Count, maxCount)
	case r.Per < time.Millisecond || r.Per > maxSpan:
		return fmt.Errorf("has a period of %s, want 1ms to 10 years", r.Per)
	}
	return nil
}
