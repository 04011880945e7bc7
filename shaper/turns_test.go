package shaper

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/store"
)

func (r *rig) addTenants(tenants, each int) {
	r.Helper()
	var jobs []Job
	for i := range tenants * each {
		jobs = append(jobs, Job{Queue: "q", Type: "t", Tenant: fmt.Sprint("t", i%tenants)})
	}
	_, err := r.EnqueueMany(r.Context(), jobs)
	r.ok(err)
}

func TestTenantsTakeTurnsAndKeepTheirOrder(t *testing.T) {
	r := newRig(t, `{"rate": "20/s"}`)
	r.add(4, Job{ID: "a", Tenant: "a"})
	r.add(2, Job{ID: "b", Tenant: "b"})
	r.add(1, Job{ID: "c", Tenant: "c"})
	expect.Equal(t, "order", r.run(time.Second).ids(), "a0 b0 c a1 b1 a2 a3")
}

func TestOneJobPassesAnotherTenantsBacklog(t *testing.T) {
	r := newRig(t, `{"rate": "100/s"}`)
	r.add(r.many(20_000), Job{Tenant: "bulk"})
	r.run(time.Second)
	r.add(1, Job{Tenant: "late"})
	expect.Equal(t, "next", r.run(time.Second)[0].tenant, "late")
}

func TestWeightsShareTheRate(t *testing.T) {
	r := newRig(t, `{"rate": "1000/s", "plans": {"pro": {"weight": 3}}, "tenants": {"a": {"plan": "pro"}}}`)
	r.add(500, Job{Tenant: "a"})
	r.add(500, Job{Tenant: "b"})
	got := r.run(380 * ms)
	expect.Near(t, "ratio", float64(len(got.of("a")))/float64(len(got.of("b"))), 3, 0.06)
}

func TestIdlingEarnsNoCreditAndEmptyingALaneClearsNoDebt(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(60, Job{ID: "a", Tenant: "a"})
	r.claim(50)
	r.add(3, Job{ID: "b", Tenant: "b"})
	expect.Equal(t, "a newcomer alternates", r.startsOf(r.claim(5)).ids(), "b0 a50 b1 a51 b2")

	r.add(1, Job{ID: "heavy", Tenant: "c", Cost: 4})
	expect.Equal(t, "first turn", r.startsOf(r.claim(1)).ids(), "heavy")
	r.add(1, Job{ID: "next", Tenant: "c"})
	expect.Equal(t, "it pays for that turn", r.startsOf(r.claim(5)).ids(), "a52 a53 a54 next a55")
}

func TestATenantWithinItsShareGetsAllOfItsOwnRate(t *testing.T) {
	r := newRig(t, `{"rate": "100/s", "tenants": {"slow": {"rate": "9/s", "burst": 2}}}`)
	r.addTenants(5, 100)
	r.add(100, Job{Tenant: "slow"})
	got := r.run(4 * time.Second)
	expect.Near(t, "all", len(got), 401, 2)
	expect.Near(t, "slow", len(got.of("slow")), 38, 1)
}

func TestTenantRatesAreMetWithNoQueueRate(t *testing.T) {
	r := newRig(t, `{"tenant_defaults": {"rate": "70/s"}, "tenants": {"t0": {"rate": "300/s"}}}`)
	r.addTenants(3, 320)
	got := r.run(time.Second)
	for tenant, rate := range map[string]float64{"t0": 300, "t1": 70, "t2": 70} {
		expect.Near(t, tenant, float64(len(got.of(tenant))), rate*1.015, rate*0.015+1)
		expect.Near(t, tenant+"'s bucket", got.of(tenant).bucket(rate), 1, 0.01)
	}
}

func TestAHighJobTakesTheNextSlot(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]string{
		"behind a backlog":     `{"rate": "10/s"}`,
		"past a queue quota":   `{"rate": "10/s", "quotas": [{"limit": "5/day", "up_to": "low"}]}`,
		"past a tenant quota":  `{"rate": "10/s", "tenant_defaults": {"quotas": [{"limit": "5/day", "up_to": "low"}]}}`,
		"outside queue hours":  `{"rate": "10/s", "hours": {"from": "20:00", "to": "21:00", "up_to": "normal"}}`,
		"outside tenant hours": `{"rate": "10/s", "tenant_defaults": {"hours": {"from": "20:00", "to": "21:00", "up_to": "normal"}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, policy)
			r.add(r.many(5000), Job{Priority: Low})
			r.run(950 * ms)
			r.add(1, Job{ID: "code", Priority: High})
			got := r.run(100 * ms)
			expect.Equal(t, "started", got.ids(), "code")
			expect.Near(t, "at", got[0].at, 975*ms, 25*ms)
		})
	}
}

func TestALimitThatStopsAPriorityStopsThoseBelow(t *testing.T) {
	r := newRig(t, `{"tenant_defaults": {"rate": "10/s", "burst": 5}}`)
	r.add(2, Job{ID: "urgent", Priority: High, Cost: 5})
	r.add(2, Job{ID: "bulk", Priority: Low})
	r.add(1, Job{ID: "other", Priority: Low, Tenant: "b"})
	expect.Equal(t, "order", r.run(time.Second).ids(), "urgent0 other urgent1 bulk0 bulk1")
}

func TestUpToCountsEveryPriority(t *testing.T) {
	r := newRig(t, `{"quotas": [{"limit": "3/h", "up_to": "low"}, "5/h"]}`)
	r.add(2, Job{ID: "n"})
	r.add(5, Job{ID: "low", Priority: Low})
	expect.Equal(t, "first", r.run(time.Second).ids(), "n0 n1 low0")
	r.add(5, Job{ID: "high", Priority: High})
	expect.Equal(t, "then", r.run(time.Second).ids(), "high0 high1")
}

func TestAPolicyChangeReleasesBlockedTenantsInBoundedSteps(t *testing.T) {
	r := newRig(t, `{"tenant_defaults": {"quotas": ["1/day"]}}`)
	r.addTenants(300, 3)
	expect.Equal(t, "before", len(r.run(time.Second)), 300)
	r.patch(`{"tenant_defaults": {"quotas": ["2/day"]}}`)
	r.patch(`{"retries": 3}`)
	r.claim(1)
	expect.Equal(t, "still blocked after one call", r.rdb.ZCard(t.Context(), r.key("blocked:1")).Val(), 300-store.Steps)
	expect.Equal(t, "after", len(r.run(time.Second)), 299)
}

func TestCancelledHeadsHoldUpNoOtherTenant(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(351, Job{ID: "a", Tenant: "a"})
	r.add(1, Job{ID: "b", Tenant: "b"})
	var ids []string
	for i := range 350 {
		ids = append(ids, fmt.Sprint("a", i))
	}
	for chunk := range slices.Chunk(ids, store.Steps) {
		_, err := r.q.Amend(t.Context(), store.Amendment{Action: "cancel", IDs: chunk})
		r.ok(err)
	}
	expect.Equal(t, "first call", r.startsOf(r.claim(5)).ids(), "b")
	expect.Equal(t, "entries left", r.rdb.LLen(t.Context(), r.key("lane:normal:a")).Val(), 251)
	expect.Equal(t, "claim again", r.again.UTC(), r.now())
	expect.Equal(t, "later", r.run(ms).ids(), "a350")
}

func TestPausing(t *testing.T) {
	r := newRig(t, `{}`)
	ctx := t.Context()
	r.ok(r.Pause(ctx, "q"))
	r.ok(r.PauseTenant(ctx, "q", "a"))
	r.add(1, Job{ID: "a", Tenant: "a"})
	r.add(1, Job{ID: "b", Tenant: "b"})
	expect.Equal(t, "both paused", r.run(time.Hour).ids(), "")
	expect.Equal(t, "shown", r.status().Paused && r.tenant("a").Paused, true)
	r.ok(r.Resume(ctx, "q"))
	expect.Equal(t, "tenant paused", r.run(time.Hour).ids(), "b")
	r.ok(r.ResumeTenant(ctx, "q", "a"))
	expect.Equal(t, "none paused", r.run(time.Hour).ids(), "a")
}

func TestAHugeRoundTagStillComparesWithOthers(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(2, Job{ID: "a", Tenant: "a", Cost: 100_000_000})
	r.add(2, Job{ID: "b", Tenant: "b"})
	r.claim(1)
	expect.Equal(t, "order", r.startsOf(r.claim(3)).ids(), "b0 b1 a1")
}
