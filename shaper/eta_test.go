package shaper

import (
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
)

func TestAJobSaysWhyItWaits(t *testing.T) {
	t.Parallel()
	noon := time.Date(nextYear, 1, 15, 12, 0, 0, 0, time.UTC)
	for policy, want := range map[string]Wait{
		`{}`:                 {Kind: LimitTurn},
		`{"rate": "1/min"}`:  {LimitRate, ScopeQueue, "1/min", "", noon.Add(time.Minute)},
		`{"concurrency": 1}`: {Kind: LimitConcurrency, Scope: ScopeQueue},
		`{"rate": "1/s", "tenant_defaults": {"quotas": [{"limit": "1/day", "window": "fixed"}]}}`: {LimitQuota, ScopeTenant, "1/day fixed", "", noon.Add(12 * time.Hour)},
		`{"hours": {"from": "08:00", "to": "09:00", "zone": "Asia/Shanghai"}}`:                    {LimitHours, ScopeQueue, "08:00-09:00 Asia/Shanghai", "", noon.Add(12 * time.Hour)},
	} {
		t.Run(policy, func(t *testing.T) {
			r := newRig(t, policy)
			r.staff()
			r.add(2, Job{ID: "j"})
			r.claim(1)
			expect.Equal(t, "wait", r.info("j1").WaitingFor, &want)
		})
	}
}

func TestWaitsThatAreNoLimit(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(2, Job{ID: "j"})
	r.add(1, Job{ID: "later", Delay: time.Hour})
	r.settle(failure(r.claim(1)[0], time.Minute))
	expect.Equal(t, "retry", r.info("j0").WaitingFor, &Wait{Kind: LimitBackoff, Until: r.now().Add(time.Minute)})
	expect.Equal(t, "nobody there", r.info("j1").WaitingFor, &Wait{Kind: LimitWorker})
	r.staff()
	expect.Equal(t, "delay", r.info("later").WaitingFor.Kind, LimitSchedule)
	expect.Equal(t, "its eta", r.info("later").ETA, r.now().Add(time.Hour))
	r.ok(r.PauseTenant(t.Context(), "q", ""))
	expect.Equal(t, "paused", r.info("j1").WaitingFor.String(), "tenant paused")
	expect.Equal(t, "its eta", r.info("j1").ETA, time.Time{})
}

func TestTheETAIsCloseToTheRealStart(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]string{
		"a shared rate":       `{"rate": "100/s"}`,
		"a heavier rival":     `{"rate": "100/s", "tenants": {"b": {"weight": 3}}}`,
		"a heavier self":      `{"rate": "100/s", "tenants": {"a": {"weight": 3}}}`,
		"a slow rival":        `{"rate": "100/s", "tenants": {"b": {"rate": "10/s", "burst": 2}}}`,
		"a rival's quota":     `{"rate": "100/s", "tenants": {"b": {"quotas": ["60/day"]}}}`,
		"its own rate":        `{"rate": "100/s", "tenants": {"a": {"rate": "5/s", "burst": 2}}}`,
		"its own quota":       `{"rate": "100/s", "tenants": {"a": {"quotas": ["40/h"]}}}`,
		"a daily quota":       `{"rate": "1/s", "quotas": [{"limit": "100/day", "window": "fixed"}]}`,
		"hours":               `{"rate": "1/min", "hours": {"from": "09:00", "to": "13:00"}}`,
		"a burst and a quota": `{"rate": "100/s", "burst": 20, "quotas": ["70/min"]}`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, policy)
			r.staff()
			r.add(200, Job{ID: "a", Tenant: "a"})
			r.add(300, Job{Tenant: "b"})
			r.run(300 * ms)
			r.add(20, Job{Tenant: "c", Priority: High})
			r.origin = r.now()
			eta, tenant, queue := r.info("a150").ETA.Sub(r.now()), *r.tenant("a").TimeToDrain, *r.status().TimeToDrain

			got := r.run(30 * Day)
			own := got.of("a")
			for what, pair := range map[string][2]time.Duration{
				"eta": {eta, own[len(own)-50].at}, "tenant's drain": {tenant, own[len(own)-1].at}, "queue's drain": {queue, got[len(got)-1].at},
			} {
				expect.Near(t, what, pair[0], pair[1], pair[1]/10)
			}
		})
	}
}

func TestTheETASamplesManyTenants(t *testing.T) {
	r := newRig(t, `{"rate": "1000/s"}`)
	r.staff()
	r.addTenants(200, 2)
	r.addTenants(40, 10)
	r.add(10, Job{ID: "j", Tenant: "me"})
	eta := r.info("j9").ETA.Sub(r.now())
	actual := r.run(time.Hour).of("me")[9].at
	expect.Near(t, "eta", eta, actual, actual/10)
}
