package shaper

import (
	"encoding/json"
	"time"

	"github.com/spillway-queue/spillway/internal/decode"
)

// Policy is how a queue is drained. The zero Policy sets no limit.
//
// Its JSON form uses the words of the config file.
type Policy struct {
	// Rate is the even pace at which cost starts, across all workers.
	Rate Rate `json:"rate,omitzero"`
	// Burst is how much may start at once after idling. It is 1 unless set.
	Burst int `json:"burst,omitempty"`
	// Concurrency caps the jobs in flight, across all workers.
	Concurrency int     `json:"concurrency,omitempty"`
	Quotas      []Quota `json:"quotas,omitempty"`
	Hours       *Hours  `json:"hours,omitempty"`

	// PerKey refuses, at enqueue, jobs with the same [Job.Key] past these
	// rolling limits.
	PerKey []Rate `json:"per_key,omitempty"`
	// MaxBacklog refuses jobs while this many are waiting or scheduled.
	MaxBacklog int `json:"max_backlog,omitempty"`
	// Type is given to jobs that have none.
	Type string `json:"type,omitempty"`

	// Retries is how often a failed job is tried again. It is 10 when nil.
	Retries *int `json:"retries,omitempty"`
	// Timeout bounds one attempt. It is 30s unless set.
	Timeout time.Duration `json:"timeout,omitempty"`
	// OnUnknown is UnknownRetry unless set.
	OnUnknown OnUnknown `json:"on_unknown,omitempty"`
	// Retention is how long a finished job can be looked up, and so how long its
	// id is known. Unless set it is 24h where the caller chose the id, else 10min.
	Retention time.Duration `json:"retention,omitempty"`

	// ThrottleScope is who backs off when the provider pushes back: ScopeQueue
	// unless set, or ScopeTenant where each tenant has its own account.
	ThrottleScope Scope `json:"throttle_scope,omitempty"`
	// WarmUp makes that scope, after idling as long, start at an eighth of its rate
	// and take this long to reach it.
	WarmUp time.Duration `json:"warm_up,omitempty"`
	// Patience is how long a job may go on being throttled, deferred or held by a
	// broken provider for free. After it, each such attempt uses a retry. It is 24h
	// unless set.
	Patience time.Duration `json:"patience,omitempty"`

	// A tenant's limits are TenantDefaults, overlaid key by key with its plan,
	// its entry in Tenants, and what [Client.SetTenant] gave it.
	TenantDefaults TenantPolicy            `json:"tenant_defaults,omitzero"`
	Plans          map[string]TenantPolicy `json:"plans,omitempty"`
	Tenants        map[string]TenantPolicy `json:"tenants,omitempty"`
}

// TenantPolicy is the limits of one tenant, inside those of its queue. The
// fields mean what they do in [Policy]; a zero one is inherited.
type TenantPolicy struct {
	// Plan names an entry of [Policy.Plans].
	Plan string `json:"plan,omitempty"`
	// Weight is the tenant's share: 3 gets three times as much as the default, 1.
	Weight      float64 `json:"weight,omitempty"`
	Rate        Rate    `json:"rate,omitzero"`
	Burst       int     `json:"burst,omitempty"`
	Concurrency int     `json:"concurrency,omitempty"`
	// Quotas replaces the inherited list, also if it is empty but not nil.
	Quotas     []Quota `json:"quotas,omitzero"`
	Hours      *Hours  `json:"hours,omitempty"`
	MaxBacklog int     `json:"max_backlog,omitempty"`
}

// OnUnknown is what becomes of a job when a timeout or a crash leaves it unknown
// whether the provider took it.
type OnUnknown string

const (
	// UnknownRetry tries again, and may deliver twice.
	UnknownRetry OnUnknown = "retry"
	// UnknownDead leaves the job dead, for someone to decide.
	UnknownDead OnUnknown = "dead"
)

// Scope tells the queue as a whole from one tenant.
type Scope string

// The two scopes.
const (
	ScopeQueue  Scope = "queue"
	ScopeTenant Scope = "tenant"
)

func scopeOf(tenant bool) Scope {
	if tenant {
		return ScopeTenant
	}
	return ScopeQueue
}

// Validate reports the first thing in p that cannot work, by its key. The error
// wraps [ErrInvalid].
func (p Policy) Validate() error {
	_, err := p.compile()
	return decode.Invalid(err)
}

// MarshalJSON writes durations as text.
func (p Policy) MarshalJSON() ([]byte, error) {
	type fields Policy
	text := func(d time.Duration) string {
		if d == 0 {
			return ""
		}
		return decode.FormatDuration(d)
	}
	return json.Marshal(struct {
		fields
		Timeout   string `json:"timeout,omitempty"`
		Retention string `json:"retention,omitempty"`
		WarmUp    string `json:"warm_up,omitempty"`
		Patience  string `json:"patience,omitempty"`
	}{fields(p), text(p.Timeout), text(p.Retention), text(p.WarmUp), text(p.Patience)})
}

// UnmarshalJSON refuses unknown keys and numbers that are not above zero.
func (p *Policy) UnmarshalJSON(data []byte) error {
	return decode.Invalid(decode.JSON(data, p))
}

// UnmarshalJSON refuses unknown keys and numbers that are not above zero.
func (p *TenantPolicy) UnmarshalJSON(data []byte) error {
	return decode.Invalid(decode.JSON(data, p))
}
