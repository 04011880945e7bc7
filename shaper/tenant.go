package shaper

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/store"
)

// TenantInfo is one tenant at one instant.
type TenantInfo struct {
	Name string
	Status
	// Plan and Weight are those in force.
	Plan   string
	Weight float64
	// Policy is what [Client.SetTenant] last gave it, or nil.
	Policy *TenantPolicy
}

// Tenant reads a tenant's counts, and what is used and remains of each of its
// limits. Tenants need no creating: an unknown one has the defaults and no usage.
func (c *Client) Tenant(ctx context.Context, queue, tenant string) (info TenantInfo, err error) {
	err = c.onTenant(ctx, queue, tenant, func(q store.Queue) error {
		view, err := q.Inspect(ctx, store.Inspection{Tenant: &tenant, Rivals: rivalSample})
		if err == nil {
			info, err = tenantInfo(view, view.Tenant)
		}
		return err
	})
	return info, err
}

// BusiestTenants reads up to 16 tenants with the most jobs waiting, busiest first.
func (c *Client) BusiestTenants(ctx context.Context, queue string) (tenants []TenantInfo, err error) {
	err = c.on(ctx, queue, func(q store.Queue) error {
		view, err := q.Inspect(ctx, store.Inspection{Rivals: rivalSample})
		for _, rival := range view.Rivals[:min(len(view.Rivals), rivalSample/2)] {
			info, infoErr := tenantInfo(view, rival)
			tenants, err = append(tenants, info), cmp.Or(err, infoErr)
		}
		return err
	})
	return tenants, err
}

func tenantInfo(view store.View, scope store.Scope) (info TenantInfo, err error) {
	info = TenantInfo{Name: scope.Name, Status: statusOf(scope, view.Now, tenantDrain(view, scope)), Plan: scope.Plan, Weight: scope.Weight}
	if scope.Source != "" {
		err = json.Unmarshal([]byte(scope.Source), &info.Policy)
	}
	return info, err
}

// SetTenant gives a tenant a plan or limits of its own, in place of any that an
// earlier call gave it. They apply at once, outlive restarts, and keep what the
// tenant has used.
func (c *Client) SetTenant(ctx context.Context, queue, tenant string, policy TenantPolicy) error {
	return c.onTenant(ctx, queue, tenant, func(q store.Queue) error {
		zones := store.Zones{}
		rules, err := policy.compile(zones)
		if err != nil {
			return decode.Invalid(err)
		}
		source, err := json.Marshal(policy)
		if err != nil {
			return err
		}
		rules.Source = string(source)
		if err = q.SetTenant(ctx, tenant, &rules, zones); errors.Is(err, store.ErrNoPlan) {
			stored, err := q.Policy(ctx)
			return cmp.Or(err, decode.Invalid(unknownPlan(policy.Plan, slices.Sorted(maps.Keys(stored.Rules.Plans)))))
		}
		return err
	})
}

// RemoveTenant undoes [Client.SetTenant] and [Client.PauseTenant]. The tenant's
// jobs and usage stay, under the limits that the policy gives it.
func (c *Client) RemoveTenant(ctx context.Context, queue, tenant string) error {
	return c.onTenant(ctx, queue, tenant, func(q store.Queue) error { return q.SetTenant(ctx, tenant, nil, nil) })
}

// PauseTenant stops one tenant's jobs from starting.
func (c *Client) PauseTenant(ctx context.Context, queue, tenant string) error {
	return c.onTenant(ctx, queue, tenant, func(q store.Queue) error { return q.Pause(ctx, &tenant, true) })
}

// ResumeTenant undoes [Client.PauseTenant].
func (c *Client) ResumeTenant(ctx context.Context, queue, tenant string) error {
	return c.onTenant(ctx, queue, tenant, func(q store.Queue) error { return q.Pause(ctx, &tenant, false) })
}

func (c *Client) onTenant(ctx context.Context, queue, tenant string, call func(store.Queue) error) error {
	if err := checkName(tenant); err != nil {
		return decode.Invalid(decode.Under("tenant", err))
	}
	return c.on(ctx, queue, call)
}
