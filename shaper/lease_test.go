package shaper

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/internal/store"
)

func failure(job store.Job, delay time.Duration) store.Report {
	failed := report(job, OutcomeFailed)
	failed.Error, failed.Delay = "attempt "+strconv.Itoa(job.Attempts), store.Span(delay)
	return failed
}

func TestARepeatedClaimReplaysItsGrants(t *testing.T) {
	r := newRig(t, `{"rate": "100/s"}`)
	r.add(9, Job{Payload: []byte("p")})
	old := r.request(1)
	claim := r.request(5, report(r.exchange(old).Grants[0], OutcomeDone))
	first := r.exchange(claim)
	r.advance(time.Second)
	second := r.exchange(claim)
	expect.Equal(t, "replayed", []bool{first.Replayed, second.Replayed}, []bool{false, true})
	expect.Equal(t, "grants", second.Grants, first.Grants)
	expect.Equal(t, "a straggler's grants", len(r.exchange(old).Grants), 0)
	expect.Equal(t, "counts", r.status().Counts, Counts{Done: 1, Running: 2, Waiting: 6})
}

func TestALapsedLeasePassesOnAndUsesNoRetry(t *testing.T) {
	r := newRig(t, `{"retries": 0}`)
	r.add(2, Job{ID: "j"})
	old := r.claim(1)[0]
	r.advance(leaseLength - ms)
	expect.Equal(t, "lapsed early", r.sweep().Lapsed, 0)
	r.advance(ms)
	expect.Equal(t, "lapsed", r.sweep().Lapsed, 1)
	taken := r.claim(1)[0]
	expect.Equal(t, "it kept its place", taken.ID, "j0")

	lost, err := r.q.Renew(t.Context(), []store.Lease{report(taken, "").Lease, report(old, "").Lease}, leaseLength)
	r.ok(err)
	expect.Equal(t, "lost leases", lost, []int{1})
	expect.Equal(t, "states", r.settle(report(old, OutcomePermanent), report(taken, OutcomeDone)), []string{"lost", "done"})
	expect.Equal(t, "history", r.info("j0").Failures, []Failure{{r.origin, OutcomeCrashed, "its worker stopped answering", true}})
}

func TestARenewedLeaseHolds(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(1, Job{})
	job := r.claim(1)[0]
	for range 5 {
		r.advance(10 * time.Second)
		_, err := r.q.Renew(t.Context(), []store.Lease{report(job, "").Lease}, leaseLength)
		r.ok(err)
		expect.Equal(t, "lapsed", r.sweep().Lapsed, 0)
	}
	expect.Equal(t, "state", r.settle(report(job, OutcomeDone)), []string{"done"})
}

func TestAJobThatKeepsKillingWorkersGoesDeadAlone(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(1, Job{ID: "poison"})
	r.add(1, Job{ID: "bystander"})
	for range 600 {
		if jobs := r.claim(9); len(jobs) == 1 && jobs[0].ID == "bystander" {
			r.settle(report(jobs[0], OutcomeDone))
		}
		r.advance(time.Second)
		r.sweep()
	}
	expect.Equal(t, "states", []State{r.info("poison").State, r.info("bystander").State}, []State{Dead, Done})
	expect.Equal(t, "attempts", r.info("poison").Attempts, 5)
}

func TestOnUnknownDeadRunsNoCrashedJobAgain(t *testing.T) {
	r := newRig(t, `{"on_unknown": "dead"}`)
	r.add(1, Job{ID: "j"})
	r.claim(1)
	r.advance(leaseLength)
	r.sweep()
	expect.Equal(t, "state", r.info("j").State, Dead)
}

func TestRetriesPassTheLimitsAndEndInDeath(t *testing.T) {
	r := newRig(t, `{"rate": "1/min", "retries": 5}`)
	r.add(1, Job{ID: "j", Retries: new(1), Payload: []byte("kept")})
	r.add(1, Job{ID: "next"})
	expect.Equal(t, "first failure", r.settle(failure(r.claim(1)[0], time.Second)), []string{"scheduled"})
	r.advance(time.Second)
	r.sweep()
	expect.Equal(t, "inside the rate", len(r.claim(1)), 0)
	r.advance(time.Minute)
	expect.Equal(t, "second failure", r.settle(failure(r.claim(1)[0], time.Second)), []string{"dead"})
	dead := r.info("j")
	expect.Equal(t, "dead job", []string{string(dead.Payload), dead.LastError()}, []string{"kept", "attempt 2"})

	r.ok(r.Retry(t.Context(), "q", "j"))
	expect.Equal(t, "retried at the back", r.run(time.Hour).ids(), "next j")
}

func TestScheduledJobsStartWhenDueAndInOrder(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(1, Job{ID: "z", RunAt: r.now().Add(time.Hour)})
	r.add(1, Job{ID: "a", Delay: time.Hour})
	r.add(1, Job{ID: "soon", Delay: time.Minute})
	r.add(1, Job{ID: "past", RunAt: r.now().Add(-time.Hour)})
	got := r.run(Day)
	expect.Equal(t, "order", got.ids(), "past soon z a")
	expect.Equal(t, "starts", got.times(), []time.Duration{0, time.Minute, time.Hour, time.Hour})
}

func TestJobsExpireRatherThanStartLate(t *testing.T) {
	r := newRig(t, `{"rate": "1/min"}`)
	r.add(3, Job{ID: "j", TTL: 90 * time.Second})
	r.add(1, Job{ID: "lasting"})
	got := r.run(time.Hour)
	expect.Equal(t, "started", got.ids(), "j0 j1 lasting")
	expect.Equal(t, "expiry took no slot", got[2].at, 2*time.Minute)
	expect.Equal(t, "counts", r.status().Counts, Counts{Done: 3, Expired: 1})
}

func TestExpiryGoesOnWhilePaused(t *testing.T) {
	r := newRig(t, `{}`)
	r.ok(r.Pause(t.Context(), "q"))
	r.add(300, Job{ExpiresAt: r.now().Add(time.Minute)})
	r.advance(time.Minute)
	r.sweep()
	expect.Equal(t, "counts", r.status().Counts, Counts{Expired: 300})
	expect.Equal(t, "lanes left", r.rdb.Exists(t.Context(), r.key("lane:normal:")).Val(), 0)
}

func TestOnlyTheQueuesOwnKeysOutliveItsJobs(t *testing.T) {
	t.Parallel()
	r := rigOn(t, redistest.Connect(t, redistest.NewServer(t).URL()), `{"per_key": ["9/h"], "tenant_defaults": {"rate": "9/s", "quotas": ["9/day"]}}`)
	r.add(3, Job{ID: "named", Tenant: "a", Key: "k", TTL: Day})
	r.add(1, Job{Tenant: "b", Delay: time.Second})
	r.ok(r.Cancel(t.Context(), "q", "named1"))
	r.run(time.Minute)
	var lasting []string
	for _, key := range r.rdb.Keys(t.Context(), r.key("*")).Val() {
		if r.rdb.TTL(t.Context(), key).Val() < 0 {
			lasting = append(lasting, key)
		}
	}
	slices.Sort(lasting)
	expect.Equal(t, "keys with no expiry", lasting, []string{r.key("bases"), r.key("queue")})
	expect.Near(t, "a named job's record", r.rdb.TTL(t.Context(), r.key("job:named0")).Val(), Day, time.Minute)
	expect.Near(t, "a tenant with a quota", r.rdb.TTL(t.Context(), r.key("tenant:a")).Val(), Day, time.Minute)
}

func TestAFullRedisRefusesJobsButStillDrains(t *testing.T) {
	t.Parallel()
	r := rigOn(t, redistest.Connect(t, redistest.NewServer(t).URL()), `{"per_key": ["9/h"]}`)
	r.add(50, Job{Delay: time.Second})
	r.ok(r.rdb.ConfigSet(t.Context(), "maxmemory", "1").Err())
	if _, err := r.try(Job{Key: "k"}); !errors.Is(err, ErrRedisFull) {
		t.Errorf("got %v, want ErrRedisFull", err)
	}
	r.staff()
	r.patch(`{"rate": "100/s"}`)
	expect.Equal(t, "drained", len(r.run(time.Minute)), 50)
	expect.Equal(t, "counts", r.status().Counts, Counts{Done: 50})
}

func TestANewerFormatIsRefused(t *testing.T) {
	r := newRig(t, `{}`)
	r.ok(r.rdb.HSet(t.Context(), r.key("queue"), "format", 2).Err())
	_, err := r.try(Job{})
	for _, err := range []error{err, r.Declare(t.Context(), "q", Policy{})} {
		if !errors.Is(err, ErrNewerFormat) {
			t.Errorf("got %v, want ErrNewerFormat", err)
		}
	}
}

func TestStartedCountsWhatRanAndNotWhatWasHandedBack(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(3, Job{Cost: 10})
	jobs := r.claim(3)
	corrected := report(jobs[2], OutcomeDone)
	corrected.Cost = new(3)
	r.settle(report(jobs[0], OutcomeReturned), report(jobs[1], OutcomeFailed), corrected)
	expect.Equal(t, "started", r.status().Started, 13)
}
