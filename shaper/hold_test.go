package shaper

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/internal/store"
)

func pushback(job store.Job, outcome Outcome, wait time.Duration) store.Report {
	r := failure(job, time.Second)
	r.Outcome, r.Wait = string(outcome), store.Span(wait)
	return r
}

// answer makes the provider give one outcome to the jobs that match, and take the rest.
func (r *rig) answer(outcome Outcome, match func(store.Job) bool) {
	r.provider = func(job store.Job) store.Report {
		if match(job) {
			return pushback(job, outcome, 0)
		}
		return report(job, OutcomeDone)
	}
}

func all(store.Job) bool { return true }

func TestErrorsNameTheirOutcome(t *testing.T) {
	t.Parallel()
	for want, err := range map[Outcome]error{
		OutcomeFailed: ErrMaybeTaken, OutcomePermanent: Permanent(errors.New("x")), OutcomeRevoked: asynq.RevokeTask,
		OutcomeThrottled: Throttled(0), OutcomeDeferred: RetryAt(time.Now()), OutcomeBroken: ErrAccountBroken,
	} {
		got, unknown := judge(fmt.Errorf("wrapped: %w", err), nil)
		expect.Equal(t, "outcome", got, want)
		expect.Equal(t, "unknown", unknown, want == OutcomeFailed)
	}
}

func TestThrottlingHoldsThenHalvesTheRateWhichClimbsBack(t *testing.T) {
	r := newRig(t, `{"rate": "100/s", "burst": 4, "retries": 0}`)
	r.add(1000, Job{ID: "j"})
	var throttles []store.Report
	for _, job := range r.claim(4) { // in flight together, so they count as one
		throttles = append(throttles, pushback(job, OutcomeThrottled, 10*time.Second))
	}
	r.settle(throttles...)
	until := r.now().Add(10 * time.Second)
	expect.Equal(t, "hold", r.status().Hold, &Hold{HoldThrottled, "attempt 1", until, false, 50})
	expect.Equal(t, "wait", r.info("j0").WaitingFor, &Wait{LimitHold, ScopeQueue, "throttled", "attempt 1", until})

	got := r.run(11 * time.Second)
	expect.Equal(t, "first", got[0], start{10 * time.Second, "j0", "", 1})
	expect.Near(t, "in the first second", len(got), 53, 2)
	expect.Near(t, "with no burst", got.bucket(55), 1, 0.01)
	r.run(9 * time.Second)
	expect.Near(t, "ten seconds on", len(r.run(time.Second)), 101, 3)
	expect.Equal(t, "hold at the end", r.status().Hold, nil)
}

func TestInTenantScopeOnlyThatTenantIsHeld(t *testing.T) {
	r := newRig(t, `{"rate": "10/s", "throttle_scope": "tenant"}`)
	r.addTenants(2, 200)
	r.settle(pushback(r.claim(1)[0], OutcomeThrottled, 10*time.Second))
	got := r.run(11 * time.Second)
	expect.Near(t, "the held tenant's first", got.of("t0")[0].at, 10050*ms, 50*ms)
	expect.Near(t, "all", len(got), 110, 1)
	expect.Equal(t, "the queue's hold", r.status().Hold, nil)
}

func TestTheRateSettlesNearWhatTheProviderAllows(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{`{"rate": "200/s", "retries": 0}`, `{"concurrency": 10, "retries": 0}`} {
		t.Run(policy, func(t *testing.T) {
			r := newRig(t, policy)
			tokens, filled, throttled := 50.0, r.now(), 0
			r.provider = func(job store.Job) store.Report {
				tokens, filled = min(50, tokens+job.Start.Sub(filled).Seconds()*50), job.Start
				if tokens < 1 {
					throttled++
					return pushback(job, OutcomeThrottled, time.Second)
				}
				tokens--
				return report(job, OutcomeDone)
			}
			r.add(1500, Job{})
			r.run(1500 * time.Second / 40)
			expect.Equal(t, "counts", r.status().Counts, Counts{Done: 1500})
			expect.Near(t, "throttled", throttled, 23, 22)
		})
	}
}

func TestAnOutageCostsOnlyProbes(t *testing.T) {
	t.Parallel()
	for outcome, want := range map[Outcome]HoldKind{OutcomeFailed: HoldFailing, OutcomeBroken: HoldBroken, OutcomeThrottled: HoldThrottled} {
		t.Run(string(outcome), func(t *testing.T) {
			r := newRig(t, `{"rate": "100/s", "retries": 1}`)
			r.addTenants(2, 300)
			r.answer(outcome, all)
			r.run(time.Minute)
			expect.Near(t, "probes in the next hour", len(r.run(time.Hour)), 240, 1)
			hold := r.status().Hold
			expect.Equal(t, "hold", fmt.Sprint(hold.Kind, hold.Probing), fmt.Sprint(want, true))

			r.provider = nil
			got := r.run(5 * time.Minute)
			if gap := got[2].at - got[1].at; gap < 70*ms {
				t.Errorf("recovery begins %v apart, want a warm-up", gap)
			}
			expect.Equal(t, "counts", r.status().Counts, Counts{Done: 600})
		})
	}
}

func TestOneTenantsBadJobsStopNoOther(t *testing.T) {
	r := newRig(t, `{"rate": "100/s"}`)
	r.answer(OutcomeFailed, func(job store.Job) bool { return job.Tenant == "bad" })
	r.add(500, Job{Tenant: "bad"})
	r.run(time.Minute)
	expect.Equal(t, "alone, it opens the circuit", r.status().Hold.Probing, true)
	r.origin = r.now()
	r.add(100, Job{Tenant: "good"})
	got := r.run(2100 * ms).of("good")
	expect.Equal(t, "good jobs at their fair share", len(got), 100)
	expect.Near(t, "the first", got[0].at, 0, 10*ms)
}

func TestBadJobsAtTheHeadCannotKeepTheCircuitOpen(t *testing.T) {
	r := newRig(t, `{"rate": "1/s"}`)
	r.answer(OutcomeBroken, func(job store.Job) bool { return job.Priority == "high" })
	r.add(2, Job{Priority: High})
	r.add(1, Job{ID: "good"})
	r.run(10 * time.Minute)
	expect.Equal(t, "state", r.info("good").State, Done)
}

func TestOneFailingJobIsNoOutage(t *testing.T) {
	r := newRig(t, `{"retries": 30}`)
	r.answer(OutcomeFailed, all)
	r.add(1, Job{ID: "j"})
	expect.Equal(t, "attempts", len(r.run(time.Minute)), 31)
	expect.Equal(t, "history kept", len(r.info("j").Failures), 10)
	expect.Equal(t, "hold", r.status().Hold, nil)
}

func TestFreeRetriesEndWithThePatience(t *testing.T) {
	r := newRig(t, `{"retries": 0, "patience": "1h"}`)
	r.provider = func(job store.Job) store.Report { return pushback(job, OutcomeDeferred, 25*time.Minute) }
	r.add(1, Job{ID: "j"})
	expect.Equal(t, "starts", r.run(Day).times(), []time.Duration{0, 25 * time.Minute, 50 * time.Minute, 75 * time.Minute})
	expect.Equal(t, "state", r.info("j").State, Dead)
	expect.Equal(t, "hold", r.status().Hold, nil)
}

func TestAnOperatorCanClearAHold(t *testing.T) {
	t.Parallel()
	for _, scope := range []Scope{ScopeQueue, ScopeTenant} {
		r := rigOn(t, redistest.Client(t), `{"throttle_scope": "`+string(scope)+`"}`)
		r.add(5, Job{})
		r.settle(pushback(r.claim(1)[0], OutcomeThrottled, time.Hour))
		expect.Equal(t, "held", len(r.run(time.Minute)), 0)
		if scope == ScopeQueue {
			r.ok(r.ClearHold(t.Context(), "q"))
		} else {
			r.ok(r.ClearTenantHold(t.Context(), "q", ""))
		}
		expect.Equal(t, "cleared", len(r.run(ms)), 5)
	}
}

func TestWarmUpRampsAfterIdling(t *testing.T) {
	r := newRig(t, `{"rate": "16/s", "burst": 50, "warm_up": "30s"}`)
	for range 2 {
		r.add(400, Job{})
		expect.Near(t, "first five seconds", len(r.run(5*time.Second)), 12, 1)
		r.run(25 * time.Second)
		expect.Near(t, "once warm", len(r.run(5*time.Second)), 80+25, 26)
		r.run(time.Hour)
	}
}
