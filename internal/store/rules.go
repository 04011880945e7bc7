package store

import "time"

// Limits is one scope's limits, compiled for lua/includes/limits.lua. A tenant's
// are layered key by key, so an absent key means "inherit".
type Limits struct {
	Rate        *float64    `json:"rate,omitempty"` // cost per ms; 0 is unlimited
	RateName    string      `json:"rate_name,omitempty"`
	Burst       int         `json:"burst,omitempty"`
	Concurrency int         `json:"concurrency,omitempty"`
	MaxBacklog  int         `json:"max_backlog,omitempty"`
	Quotas      []QuotaRule `json:"quotas,omitzero"`
	Hours       *HoursRule  `json:"hours,omitempty"`
}

// QuotaRule is a rolling quota, or a fixed one if it has a Unit.
type QuotaRule struct {
	Name   string  `json:"name"`
	Meter  string  `json:"meter"`            // names its usage, which outlives a change of limit
	Shared bool    `json:"shared,omitempty"` // an earlier rule feeds the same meter
	Limit  int     `json:"limit"`
	Window int64   `json:"window"`
	Cell   float64 `json:"cell,omitempty"`
	Unit   string  `json:"unit,omitempty"`
	Zone   string  `json:"zone,omitempty"`
	Jobs   bool    `json:"jobs,omitempty"`
	Stops  int     `json:"stops"` // the first rank that it stops: 1 high, 2 normal, 3 low
}

// Cell returns the span of starts that share a cell of a rolling window.
func Cell(limit int, window int64) float64 {
	const cells = 190 // the scripts keep 200, which leaves some for the slots ahead
	if limit <= cells {
		return 1 // every start can have its own
	}
	return float64(window) / cells
}

// CalendarUnit names the unit that a length stands for in a fixed window, if any.
func CalendarUnit(length time.Duration) string {
	const day = 24 * time.Hour
	return map[time.Duration]string{
		time.Second: "second", time.Minute: "minute", time.Hour: "hour", day: "day", 7 * day: "week", 365 * day / 12: "month",
	}[length]
}

// HoursRule is a daily span of wall-clock time.
type HoursRule struct {
	Name   string `json:"name"`
	From   int64  `json:"from"`
	Length int64  `json:"length"`
	Zone   string `json:"zone,omitempty"`
	Stops  int    `json:"stops"`
}

// TenantRules is one layer of a tenant's rules.
type TenantRules struct {
	Limits
	Plan   string  `json:"plan,omitempty"`
	Weight float64 `json:"weight,omitempty"`
	Source string  `json:"source,omitempty"` // what SetTenant was given, as JSON
}

// Rules is a queue's policy, compiled.
type Rules struct {
	Limits
	Version        int64                  `json:"version"`
	Base           string                 `json:"base"` // digest of the base layer
	Type           string                 `json:"type,omitempty"`
	Retries        int                    `json:"retries"`
	Timeout        int64                  `json:"timeout"`
	Retention      int64                  `json:"retention,omitempty"`
	UnknownIsDead  bool                   `json:"unknown_is_dead,omitempty"`
	BrakesTenants  bool                   `json:"brakes_tenants,omitempty"`
	WarmUp         int64                  `json:"warm_up,omitempty"`
	Patience       int64                  `json:"patience"`
	PerKey         []QuotaRule            `json:"per_key,omitempty"`
	TenantDefaults TenantRules            `json:"tenant_defaults"`
	Plans          map[string]TenantRules `json:"plans,omitempty"`
	ListsTenants   bool                   `json:"lists_tenants,omitempty"`
}

// Zones holds, by name, the offset lists of lua/includes/calendar.lua as JSON.
type Zones map[string]string
