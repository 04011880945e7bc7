package shaper

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/store"
)

const (
	defaultRetries = 10
	defaultTimeout = 30 * time.Second
)

// These keep each script call short. Further tenants go through SetTenant.
const (
	maxQuotas        = 16
	maxPlans         = 100
	maxListedTenants = 5000
)

// compiled is a policy in the form that the scripts read. Compiling it is also
// how it is validated.
type compiled struct {
	rules   store.Rules
	tenants map[string]store.TenantRules
	zones   store.Zones
}

func (p Policy) compile() (compiled, error) {
	c := compiled{zones: store.Zones{}, rules: store.Rules{
		Type:          p.Type,
		Retries:       *cmp.Or(p.Retries, new(defaultRetries)),
		Timeout:       max(1, cmp.Or(p.Timeout, defaultTimeout).Milliseconds()),
		Retention:     (p.Retention + time.Millisecond - 1).Milliseconds(),
		UnknownIsDead: p.OnUnknown == UnknownDead,
		BrakesTenants: p.ThrottleScope == ScopeTenant,
		WarmUp:        p.WarmUp.Milliseconds(),
		Patience:      cmp.Or(p.Patience, Day).Milliseconds(),
		ListsTenants:  len(p.Tenants) > 0,
	}}
	if p.Burst > 1 && p.Rate == (Rate{}) {
		return c, decode.Errorf("burst", "limits nothing without a rate")
	}
	own, err := TenantPolicy{
		Rate: p.Rate, Burst: cmp.Or(p.Burst, 1), Concurrency: p.Concurrency,
		Quotas: p.Quotas, Hours: p.Hours, MaxBacklog: p.MaxBacklog,
	}.compile(c.zones)
	c.rules.Limits = own.Limits
	return c, cmp.Or(
		err,
		decode.Under("type", checkName(p.Type)),
		decode.Under("retries", inRange(c.rules.Retries, maxCount)),
		decode.Under("timeout", inRange(p.Timeout, maxSpan)),
		decode.Under("retention", inRange(p.Retention, maxSpan)),
		decode.Under("on_unknown", oneOf(p.OnUnknown, UnknownRetry, UnknownDead)),
		decode.Under("throttle_scope", oneOf(p.ThrottleScope, ScopeQueue, ScopeTenant)),
		decode.Under("warm_up", inRange(p.WarmUp, Day)),
		decode.Under("patience", inRange(p.Patience, maxSpan)),
		c.addPerKey(p.PerKey),
		c.addTenants(p),
	)
}

func (c *compiled) addPerKey(limits []Rate) (err error) {
	var quotas []Quota
	for _, limit := range limits {
		quotas = append(quotas, Quota{Limit: limit})
	}
	c.rules.PerKey, err = compileQuotas("per_key", quotas, c.zones)
	return err
}

func (c *compiled) addTenants(p Policy) (err error) {
	defaults := p.TenantDefaults
	defaults.Burst, defaults.Weight = cmp.Or(defaults.Burst, 1), cmp.Or(defaults.Weight, 1)
	if defaults.Plan != "" {
		return decode.Errorf("tenant_defaults.plan", "only a tenant has a plan; write the default limits here")
	}
	if c.rules.TenantDefaults, err = defaults.compile(c.zones); err != nil {
		return decode.Under("tenant_defaults", err)
	}
	if c.rules.Plans, err = c.compileEach("plans", p.Plans, maxPlans, nil); err != nil {
		return err
	}
	c.tenants, err = c.compileEach("tenants", p.Tenants, maxListedTenants, p.Plans)
	return err
}

func (c *compiled) compileEach(key string, each map[string]TenantPolicy, most int, plans map[string]TenantPolicy) (map[string]store.TenantRules, error) {
	if len(each) > most {
		return nil, decode.Errorf(key, "has %d entries, want at most %d", len(each), most)
	}
	all := make(map[string]store.TenantRules, len(each))
	for _, name := range slices.Sorted(maps.Keys(each)) {
		rules, err := each[name].compile(c.zones)
		if _, known := plans[rules.Plan]; err == nil && rules.Plan != "" && !known {
			err = unknownPlan(rules.Plan, slices.Sorted(maps.Keys(plans)))
		}
		if err = cmp.Or(checkName(name), err); err != nil {
			return nil, decode.Under(key+"."+name, err)
		}
		all[name] = rules
	}
	return all, nil
}

func unknownPlan(plan string, known []string) error {
	return decode.Errorf("plan", "is %q, but the plans to choose from here are %q", plan, known)
}

func (p TenantPolicy) compile(zones store.Zones) (rules store.TenantRules, err error) {
	rules = store.TenantRules{Plan: p.Plan, Weight: p.Weight, Limits: store.Limits{
		Burst: p.Burst, Concurrency: p.Concurrency, MaxBacklog: p.MaxBacklog,
	}}
	if p.Weight != 0 && !(p.Weight >= 0.001 && p.Weight <= 1e6) {
		return rules, decode.Errorf("weight", "is %v, want 0.001 to 1000000", p.Weight)
	}
	switch p.Rate {
	case Rate{}:
	case Unlimited:
		rules.Rate = new(0.0)
	default:
		if err := p.Rate.Validate(); err != nil {
			return rules, decode.Under("rate", err)
		}
		rules.Rate, rules.RateName = new(p.Rate.PerSecond()/1000), p.Rate.String()
	}
	if p.Hours != nil {
		if rules.Hours, err = p.Hours.compile(zones); err != nil {
			return rules, decode.Under("hours", err)
		}
	}
	rules.Quotas, err = compileQuotas("quotas", p.Quotas, zones)
	return rules, cmp.Or(
		err,
		decode.Under("burst", inRange(p.Burst, maxCount)),
		decode.Under("concurrency", inRange(p.Concurrency, maxCount)),
		decode.Under("max_backlog", inRange(p.MaxBacklog, maxCount)),
	)
}

func inRange[T int | time.Duration](value, most T) error {
	if value < 0 || value > most {
		return fmt.Errorf("is %v, want 0 to %v", value, most)
	}
	return nil
}

// oneOf also accepts the empty value, which stands for the default.
func oneOf[T ~string](value T, choices ...T) error {
	if value != "" && !slices.Contains(choices, value) {
		return fmt.Errorf("is %q, want one of %q", value, choices)
	}
	return nil
}
