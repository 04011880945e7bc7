package shaper

import (
	"slices"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/internal/store"
)

func TestRateAloneIsAPureLeakyBucket(t *testing.T) {
	r := newRig(t, `{"rate": "4/s"}`)
	r.add(4, Job{})
	r.advance(time.Hour) // idling saves nothing up
	r.origin = r.now()
	expect.Equal(t, "starts", r.run(time.Minute).times(), []time.Duration{0, 250 * ms, 500 * ms, 750 * ms})
}

func TestBurstGoesAtOnceAndTheRestEvenly(t *testing.T) {
	r := newRig(t, `{"rate": "50/s", "burst": 20}`)
	for range 2 { // idling refills it
		r.origin = r.now()
		r.add(23, Job{})
		want := append(make([]time.Duration, 20), 20*ms, 40*ms, 60*ms)
		expect.Equal(t, "starts", r.run(time.Second).times(), want)
	}
}

func TestAnyRateIsMetExactly(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"1/min", "0.2/s", "17/30s", "100/s", "3000/s", "30000/s"} {
		t.Run(text, func(t *testing.T) {
			r := newRig(t, `{"rate": "`+text+`"}`)
			r.add(200, Job{})
			got := r.run(Day)
			rate, _ := ParseRate(text)
			expect.Equal(t, "jobs", len(got), 200)
			expect.Near(t, "share of the rate", 199/got[199].at.Seconds()/rate.PerSecond(), 1, 0.005)
			expect.Near(t, "bucket", got.bucket(rate.PerSecond()), 1, 0.05)
		})
	}
}

func TestChangingTheRateOrBurstGivesNoFreeBurst(t *testing.T) {
	t.Parallel()
	for patch, want := range map[string][]time.Duration{
		`{"rate": "1/s"}`:   {time.Second, 2 * time.Second},
		`{"burst": 100}`:    {100 * ms, 200 * ms},
		`{"burst": 1}`:      {100 * ms, 200 * ms},
		`{"rate": "100/s"}`: {10 * ms, 20 * ms},
	} {
		t.Run(patch, func(t *testing.T) {
			r := newRig(t, `{"rate": "10/s", "burst": 5}`)
			r.add(7, Job{})
			expect.Equal(t, "burst", len(r.claim(10)), 5)
			r.patch(patch)
			expect.Equal(t, "starts", r.run(3*time.Second).times(), want)
		})
	}
}

func TestAClaimGrantsSlotsUpToItsHorizon(t *testing.T) {
	r := newRig(t, `{"rate": "100/s"}`)
	r.add(50, Job{})
	r.horizon = 35 * ms
	expect.Equal(t, "slots", r.startsOf(r.claim(50)).times(), []time.Duration{0, 10 * ms, 20 * ms, 30 * ms})
	expect.Equal(t, "next slot", r.again.Sub(r.origin), 40*ms)
}

func TestHandingBackTheLatestGrantFreesItsSlot(t *testing.T) {
	r := newRig(t, `{"rate": "1/min", "quotas": ["2/day", {"limit": "2/day", "window": "fixed"}]}`)
	r.add(2, Job{ID: "j"})
	first := r.claim(1)[0]
	r.advance(50 * ms)
	expect.Equal(t, "states", r.settle(report(first, OutcomeReturned), report(first, OutcomeReturned)), []string{"waiting", "lost"})
	expect.Equal(t, "attempts", r.info("j0").Attempts, 0)
	got := r.run(time.Hour)
	expect.Equal(t, "order", got.ids(), "j0 j1")
	expect.Equal(t, "starts", got.times(), []time.Duration{50 * ms, time.Minute + 50*ms})
}

func TestHandingBackAnEarlierGrantLeavesTheRateAlone(t *testing.T) {
	r := newRig(t, `{"rate": "100/s"}`)
	r.add(5, Job{})
	jobs := r.claim(3)
	r.settle(report(jobs[0], OutcomeReturned))
	expect.Equal(t, "starts", r.run(time.Second).times(), []time.Duration{30 * ms, 40 * ms, 50 * ms})
}

func TestReturnedJobsWaitInEnqueueOrder(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(6, Job{ID: "j"})
	jobs := r.claim(5)
	for _, i := range []int{1, 4, 0, 3, 2} {
		r.settle(report(jobs[i], OutcomeReturned))
	}
	expect.Equal(t, "order", r.run(time.Second).ids(), "j0 j1 j2 j3 j4 j5")
}

func TestHandingBackRefundsTheTurn(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(1, Job{ID: "a", Tenant: "a", Cost: 100})
	r.add(3, Job{ID: "b", Tenant: "b"})
	r.settle(report(r.claim(1)[0], OutcomeReturned))
	expect.Equal(t, "order", r.run(time.Second).ids(), "a b0 b1 b2")
}

func TestHeavyJobsPayInFullAndAreNotStarved(t *testing.T) {
	r := newRig(t, `{"rate": "100/s", "burst": 3}`)
	r.add(300, Job{Tenant: "light"})
	r.add(60, Job{Tenant: "heavy", Cost: 5})
	got := r.run(4 * time.Second)
	expect.Near(t, "cost", got.cost(), 403, 6)
	expect.Near(t, "heavy cost", got.of("heavy").cost(), got.cost()/2, 5)
	if size := got.bucket(100); size > 5.001 {
		t.Errorf("needs a bucket of %v, want at most the largest cost", size)
	}
}

func TestConcurrencyCountsEveryWorker(t *testing.T) {
	r := newRig(t, `{"concurrency": 3}`)
	r.add(10, Job{})
	mine := r.claim(2)
	other := r.request(5)
	other.Worker = "other"
	expect.Equal(t, "other's", len(r.exchange(other).Grants), 1)
	expect.Equal(t, "when full", len(r.claim(5)), 0)
	expect.Equal(t, "after one ends", len(r.exchange(r.request(5, report(mine[0], OutcomeDone))).Grants), 1)
}

func TestTenantConcurrencyStopsOnlyThatTenant(t *testing.T) {
	r := newRig(t, `{"tenants": {"a": {"concurrency": 1}}}`)
	r.add(2, Job{ID: "a", Tenant: "a"})
	r.add(2, Job{ID: "b", Tenant: "b"})
	jobs := r.claim(9)
	expect.Equal(t, "first", r.startsOf(jobs).ids(), "a0 b0 b1")
	expect.Equal(t, "then", r.startsOf(r.exchange(r.request(9, report(jobs[0], OutcomeDone))).Grants).ids(), "a1")
}

func TestAClockThatStepsBackDoesNotStallTheQueue(t *testing.T) {
	r := newRig(t, `{"rate": "10/s", "tenant_defaults": {"rate": "5/s"}}`)
	r.add(20, Job{})
	r.run(time.Second)
	r.advance(-time.Hour)
	got := r.run(time.Second)
	expect.Near(t, "jobs", len(got), 5, 1)
	expect.Near(t, "bucket", got.bucket(5), 1, 0.001)
}

func TestWaitingCostsTheSameCallsWhateverTheBacklog(t *testing.T) {
	t.Parallel()
	var calls []int
	for _, backlog := range []int{20, 1000} {
		r := rigOn(t, redistest.Client(t), `{"rate": "1/min", "retries": 0}`)
		r.add(backlog, Job{})
		expect.Equal(t, "started", len(r.run(10*time.Minute-time.Second)), 10)
		expect.Equal(t, "counts", r.status().Counts, Counts{Done: 10, Waiting: backlog - 10})
		calls = append(calls, r.calls)
	}
	expect.Equal(t, "distinct numbers of calls", len(slices.Compact(calls)), 1)
}

func TestLargePayloadsAreClaimedAFewAtATime(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(4, Job{Payload: make([]byte, MaxPayload)})
	jobs := r.claim(store.Steps)
	expect.Equal(t, "jobs", len(jobs), 2)
	expect.Equal(t, "payload", len(jobs[1].Body.Payload), MaxPayload)
	expect.Equal(t, "claim again", r.again.UTC(), r.now())
}
