package shaper

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/store"
)

func TestRatesAsPeopleWriteThem(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"100/s": "100/s", "0.2/s": "1/5s", "600/min": "600/min", "17/30s": "17/30s", "1/10min": "1/10min", "2.5/s": "5/2s",
		" 5_000 / Day ": "5000/day", "10 per second": "10/s", "1/1h30m": "1/90min", "9/month": "9/month", "Unlimited": "unlimited",
	} {
		rate, err := ParseRate(text)
		expect.Equal(t, text, fmt.Sprint(rate, err), want+" <nil>")
	}
	for _, text := range []string{"ten/s", "0/s", "-1/s", "100", "", "1/0s", "1/fortnight", "1,000/s", "1e9/s", "9999999999999/s", "1/1us"} {
		if rate, err := ParseRate(text); err == nil {
			t.Errorf("%q was read as %v", text, rate)
		}
	}
}

func FuzzParseRate(f *testing.F) {
	for _, seed := range []string{"100/s", "0.2/s", "17/30s", "1/1.5ms"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if rate, err := ParseRate(text); err == nil {
			again, err := ParseRate(rate.String())
			expect.Equal(t, "read back", fmt.Sprint(again, err), fmt.Sprint(rate, nil))
		}
	})
}

func TestAPolicyThatCannotWorkIsRefusedWholeByKey(t *testing.T) {
	r := newRig(t, `{"rate": "5/s"}`)
	for patch, want := range map[string]string{
		`{"rate": "0/s"}`:                     `rate: is "0/s", want more than 0`,
		`{"rate": 100}`:                       `rate: is "100", want a number per length of time`,
		`{"rate": "9/s", "burst": 0}`:         `burst: is "0", want a whole number, 1 or more`,
		`{"concurrency": -2}`:                 `concurrency: is "-2"`,
		`{"retries": -1}`:                     `retries: is "-1", want a whole number, 0 or more`,
		`{"timeout": 30}`:                     `timeout: is "30", want a length of time`,
		`{"rat": "1/s"}`:                      `rat: unknown key`,
		`{"send": {"http": {"a": "secret"}}}`: `send: unknown key`,
		`{"on_unknown": "drop"}`:              `on_unknown: is "drop"`,
		`{"quotas": "5/s"}`:                   `quotas: want a list`,
		`{"quotas": ["0.5/s"]}`:               `quotas[0]: is "0.5/s", want a whole number`,
		`{"per_key": ["1/min", "x"]}`:         `per_key[1]: is "x"`,
		`{"tenants": {"a": {"plan": "pro"}}}`: `tenants.a.plan: is "pro"`,
		`{"plans": {"p": {"weight": 0}}}`:     `plans.p.weight: is "0"`,
		`{"plans": {"p": {"retries": 1}}}`:    `plans.p.retries: unknown key`,
		`[]`:                                  `want a JSON object`,

		`{"quotas": ["1/s", {"limit": "5/90min", "window": "fixed"}]}`:                `quotas[1].limit: is 5/90min, but a fixed window`,
		`{"quotas": [{"limit": "5/30day", "window": "fixed"}]}`:                       `quotas[0].limit: is 5/30day, but a fixed window`,
		`{"quotas": [{"limit": "5/day", "window": "fixed", "zone": "Mars/Olympus"}]}`: `quotas[0].zone: is "Mars/Olympus"`,
		`{"quotas": [{"limit": "5/day", "zone": "UTC"}]}`:                             `quotas[0].zone: has no effect`,
		`{"tenant_defaults": {"hours": {"from": "25:00", "to": "09:00"}}}`:            `tenant_defaults.hours.from: is "25:00"`,
		`{"hours": {"from": "09:00", "to": "09:00"}}`:                                 `hours.to: is the same as from`,
	} {
		expect.Error(t, r.PatchPolicy(t.Context(), "q", []byte(patch)), ErrInvalid, want)
	}
	expect.Error(t, Policy{Burst: 5}.Validate(), ErrInvalid, "burst: limits nothing without a rate")
	expect.Error(t, Policy{Rate: Rate{Per: time.Second}}.Validate(), ErrInvalid, "rate: has a count of 0")
	expect.Error(t, r.PatchPolicy(t.Context(), "nowhere", []byte(`{}`)), ErrUnknownQueue, "nowhere")
	expect.Equal(t, "live changes", string(r.layers().Live), "{}")
}

func (r *rig) layers() Layers {
	r.Helper()
	layers, err := r.Policy(r.Context(), "q")
	r.ok(err)
	return layers
}

func TestAPolicySurvivesBeingStored(t *testing.T) {
	text := `{"rate":"100/s","burst":20,"concurrency":50,"quotas":[{"limit":"5000/h"},` +
		`{"limit":"40000/day","window":"fixed","zone":"Asia/Shanghai","count":"jobs","up_to":"low"}],` +
		`"hours":{"from":"08:00","to":"21:00"},"per_key":["1/min"],"retries":0,"on_unknown":"dead",` +
		`"tenant_defaults":{"quotas":[{"limit":"1/s"}]},"plans":{"pro":{"weight":0.5,"rate":"unlimited","quotas":[]}},` +
		`"tenants":{"acme":{"plan":"pro"}},"timeout":"90s","retention":"2day"}`
	r := newRig(t, text)
	got, err := json.Marshal(r.layers().Effective)
	r.ok(err)
	expect.Equal(t, "policy", string(got), text)
}

func TestLiveChangesOutliveRestartsUntilUndone(t *testing.T) {
	r := newRig(t, `{"rate": "1/s"}`)
	r.patch(`{"rate": "20/s", "tenants": {"a": {"weight": 2}}}`)
	r.ok(r.Declare(t.Context(), "q", Policy{Rate: Rate{2, time.Second}, Burst: 3}))
	layers := r.layers()
	expect.Equal(t, "rates", fmt.Sprint(layers.Base.Rate, layers.Effective.Rate, layers.Effective.Burst), "2/s 20/s 3")
	r.patch(`{"rate": null, "tenants": {"a": {"weight": null}}}`)
	expect.Equal(t, "undone", r.layers(), Layers{Base: layers.Base, Live: json.RawMessage(`{}`), Effective: layers.Base})
}

func TestTheNewestBaseAmongLiveWorkersWins(t *testing.T) {
	r := newRig(t, `{}`)
	beat := func(worker string, burst int, ttl time.Duration) int {
		r.advance(time.Second)
		d, err := newDeclaration(Policy{Rate: Rate{1, time.Second}, Burst: burst})
		r.ok(err)
		r.ok(d.attend(t.Context(), r.q, store.Attendance{Worker: worker, TTL: store.Span(ttl)}))
		return r.layers().Base.Burst
	}
	expect.Equal(t, "the first", beat("old", 1, attendance), 1)
	expect.Equal(t, "a newer", beat("new", 2, attendance), 2)
	expect.Equal(t, "the old one goes on", beat("old", 1, attendance), 2)
	beat("old", 1, 0)
	expect.Equal(t, "the old one restarts", beat("restarted", 1, attendance), 2)
	r.advance(attendance)
	expect.Equal(t, "the newer one is gone", beat("restarted", 1, attendance), 1)
}

func TestTenantLimitsAreLayeredAndKeepTheirUsage(t *testing.T) {
	r := newRig(t, `{
		"tenant_defaults": {"rate": "1/s", "concurrency": 5, "quotas": [{"limit": "2/month", "window": "fixed"}]},
		"plans": {"pro": {"rate": "unlimited", "weight": 3, "quotas": [{"limit": "5/month", "window": "fixed"}]}},
		"tenants": {"a": {"weight": 7}}}`)
	ctx, february := t.Context(), time.Date(nextYear, 2, 1, 0, 0, 0, 0, time.UTC)
	r.add(9, Job{Tenant: "a"})
	expect.Equal(t, "by default", len(r.run(time.Hour)), 2)

	own := TenantPolicy{Plan: "pro", Concurrency: 9}
	r.ok(r.SetTenant(ctx, "q", "a", own))
	expect.Equal(t, "after the upgrade", len(r.run(ms)), 3)
	expect.Equal(t, "tenant", r.tenant("a"), TenantInfo{Name: "a", Plan: "pro", Weight: 7, Policy: &own, Status: Status{
		Counts: Counts{Waiting: 4},
		Limits: []Usage{{LimitQuota, "5/month fixed", 5, 5, 0, february}, {Kind: LimitConcurrency, Limit: "9", Size: 9, Remaining: 9}},
	}})

	expect.Error(t, r.SetTenant(ctx, "q", "b", TenantPolicy{Plan: "gold"}), ErrInvalid, `plan: is "gold", but the plans to choose from here are ["pro"]`)
	expect.Error(t, r.Declare(ctx, "q", Policy{}), ErrInvalid, `plans: no such plan as "pro", which tenants still use`)
	r.ok(r.RemoveTenant(ctx, "q", "a"))
	expect.Equal(t, "after removal", r.tenant("a").Limits[1], Usage{LimitQuota, "2/month fixed", 2, 5, 0, february})
	r.ok(r.Declare(ctx, "q", Policy{}))
	expect.Equal(t, "with no limits", len(r.run(ms)), 4)
}
