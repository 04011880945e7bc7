package shaper

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/store"
)

// Quota caps what starts within a window. Unlike a rate it does not space jobs
// out. In a config file, "5000/h" is short for {limit: 5000/h}.
type Quota struct {
	Limit Rate `json:"limit"`
	// Window is Rolling unless set.
	Window Window `json:"window,omitempty"`
	// Zone is the IANA time zone of a Fixed window. It is UTC unless set.
	Zone string `json:"zone,omitempty"`
	// Count is CountCost unless set.
	Count Count `json:"count,omitempty"`
	// UpTo spares the priorities above it. Their jobs still count.
	UpTo Priority `json:"up_to,omitempty"`
}

// Window is how a quota divides time.
type Window string

const (
	// Rolling holds the limit over every span of its length.
	Rolling Window = "rolling"
	// Fixed starts afresh with each second, minute, hour, day, week (from
	// Monday) or month. Twice the limit can pass around a boundary.
	Fixed Window = "fixed"
)

// Count is what a quota adds up.
type Count string

// A job of cost 5 counts 5 under CountCost and 1 under CountJobs.
const (
	CountCost Count = "cost"
	CountJobs Count = "jobs"
)

// UnmarshalText reads the short form.
func (q *Quota) UnmarshalText(text []byte) error {
	*q = Quota{}
	if count, _, _ := strings.Cut(string(text), "/"); strings.Contains(count, ".") {
		return fmt.Errorf("is %q, want a whole number per length of time", text)
	}
	return q.Limit.UnmarshalText(text)
}

// String describes the quota, as in "40000/day fixed Asia/Shanghai up to low".
func (q Quota) String() string {
	words := []string{q.Limit.String()}
	if q.Count == CountJobs {
		words = append(words, "jobs")
	}
	if q.Window == Fixed {
		words = append(words, "fixed", q.Zone)
	}
	return describe(words, q.UpTo)
}

func describe(words []string, upTo Priority) string {
	if upTo != "" {
		words = append(words, "up to", string(upTo))
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func (q Quota) compile(zones store.Zones) (store.QuotaRule, error) {
	rule := store.QuotaRule{
		Name: q.String(), Limit: q.Limit.Count, Window: q.Limit.Per.Milliseconds(),
		Jobs: q.Count == CountJobs, Stops: q.UpTo.firstStopped(),
	}
	rule.Meter = strconv.FormatInt(rule.Window, 10)
	if err := cmp.Or(
		decode.Under("limit", q.Limit.Validate()),
		decode.Under("window", oneOf(q.Window, Rolling, Fixed)),
		decode.Under("count", oneOf(q.Count, CountCost, CountJobs)),
		decode.Under("up_to", q.UpTo.check()),
	); err != nil {
		return rule, err
	}
	switch {
	case q.Window == Fixed:
		if rule.Unit = store.CalendarUnit(q.Limit.Per); rule.Unit == "" {
			return rule, decode.Errorf("limit", "is %s, but a fixed window is one second, minute, hour, day, week or month", q.Limit)
		}
		rule.Meter, rule.Zone = rule.Unit, q.Zone
	case q.Zone != "":
		return rule, decode.Errorf("zone", "has no effect on a rolling window; add window: fixed")
	default:
		rule.Cell = store.Cell(rule.Limit, rule.Window)
	}
	if rule.Jobs {
		rule.Meter += " jobs"
	}
	return rule, decode.Under("zone", addZone(zones, rule.Zone))
}

// compileQuotas keeps a nil list nil and an empty one empty: for a tenant they
// mean "inherit" and "none".
func compileQuotas(key string, quotas []Quota, zones store.Zones) ([]store.QuotaRule, error) {
	if quotas == nil {
		return nil, nil
	}
	if len(quotas) > maxQuotas {
		return nil, decode.Errorf(key, "has %d entries, want at most %d", len(quotas), maxQuotas)
	}
	rules := make([]store.QuotaRule, 0, len(quotas))
	for i, quota := range quotas {
		rule, err := quota.compile(zones)
		if err != nil {
			return nil, decode.Under(fmt.Sprintf("%s[%d]", key, i), err)
		}
		twin := func(r store.QuotaRule) bool { return r.Meter == rule.Meter }
		if first := slices.IndexFunc(rules, twin); first >= 0 && rules[first].Zone != rule.Zone {
			rule.Meter += " " + rule.Zone
		}
		if first := slices.IndexFunc(rules, twin); first >= 0 {
			rule.Shared, rules[first].Cell = true, max(rules[first].Cell, rule.Cell)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}
