package shaper

import (
	"context"
	"time"

	"github.com/spillway-queue/spillway/internal/store"
)

// Hold is a queue or tenant backing off from its provider. All workers share it.
type Hold struct {
	Kind HoldKind `json:"kind"`
	// Reason is the error that last tightened it.
	Reason string `json:"reason,omitempty"`
	// Until is when the next job may start. It is zero once jobs flow again.
	Until time.Time `json:"until,omitzero"`
	// Probing is true while the circuit is open: one job goes every 1 to 15
	// seconds, until one succeeds.
	Probing bool `json:"probing"`
	// PerSecond is the reduced rate. It doubles every 10s or so, and the hold ends
	// when it is back in full.
	PerSecond float64 `json:"per_second"`
}

// HoldKind is what caused a hold.
type HoldKind string

const (
	// HoldThrottled follows [Throttled].
	HoldThrottled HoldKind = "throttled"
	// HoldBroken follows [ErrAccountBroken].
	HoldBroken HoldKind = "broken"
	// HoldFailing follows more than ten jobs failing with no success between.
	HoldFailing HoldKind = "failing"
	// HoldWarmUp is [Policy.WarmUp].
	HoldWarmUp HoldKind = "warm_up"
)

func holdOf(brake *store.BrakeView, now store.Millis) *Hold {
	if brake == nil {
		return nil
	}
	hold := &Hold{Kind: HoldKind(brake.Kind), Reason: brake.Reason, Probing: brake.Open, PerSecond: brake.Rate * 1000}
	if brake.Hold > now {
		hold.Until = brake.Hold.Time()
	}
	return hold
}

// ClearHold returns a queue to its full rate at once, as after mending an account.
func (c *Client) ClearHold(ctx context.Context, queue string) error {
	return c.on(ctx, queue, func(q store.Queue) error { return q.ClearHold(ctx, nil) })
}

// ClearTenantHold is [Client.ClearHold] for one tenant.
func (c *Client) ClearTenantHold(ctx context.Context, queue, tenant string) error {
	return c.onTenant(ctx, queue, tenant, func(q store.Queue) error { return q.ClearHold(ctx, &tenant) })
}
