package shaper

import (
	"fmt"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/internal/store"
)

func (r *rig) batch(name string) BatchInfo {
	r.Helper()
	info, err := r.Batch(r.Context(), "q", name)
	r.ok(err)
	return info
}

// markCancelled is CancelBatch cut off before it has cleared anything away.
func (r *rig) markCancelled(name string) {
	r.Helper()
	_, err := r.q.CancelBatch(r.Context(), name)
	r.ok(err)
}

func TestABatchCountsItsJobsAndKnowsWhenItWillFinish(t *testing.T) {
	r := newRig(t, `{"rate": "10/s"}`)
	r.staff()
	r.add(100, Job{Batch: "spring"})
	r.add(200, Job{})
	r.run(time.Second - 50*ms)
	got := r.batch("spring")
	expect.Equal(t, "counts", got.Counts, Counts{Done: 10, Waiting: 90})
	expect.Near(t, "time to finish", *got.TimeToFinish, 9*time.Second, 200*ms)
	_, err := r.Batch(t.Context(), "q", "autumn")
	expect.Error(t, err, ErrBatchNotFound, `"autumn"`)
}

func TestACancelledBatchRunAgainSendsEachIDOnce(t *testing.T) {
	for _, cleared := range []bool{true, false} {
		t.Run(fmt.Sprint("cleared=", cleared), func(t *testing.T) {
			r := newRig(t, `{"rate": "100/s"}`)
			r.add(300, Job{ID: "n", Batch: "b", Payload: []byte("typo")})
			r.add(1, Job{ID: "late", Batch: "b", Delay: time.Second, TTL: time.Minute})
			sent := r.run(time.Second / 2)
			if r.markCancelled("b"); cleared {
				r.ok(r.CancelBatch(t.Context(), "q", "b"))
				expect.Equal(t, "counts", r.batch("b").Counts, Counts{Done: len(sent), Cancelled: 301 - len(sent)})
			}

			r.add(300, Job{ID: "n", Batch: "b", Payload: []byte("mended")})
			r.add(1, Job{ID: "late", Batch: "b", Delay: time.Second, TTL: time.Minute})
			expect.Equal(t, "payload", string(r.info("n299").Payload), "mended")
			r.sweep()
			times := map[string]int{}
			for _, start := range append(sent, r.run(5*time.Second)...) {
				if times[start.id]++; times[start.id] > 1 {
					t.Errorf("%s was sent twice", start.id)
				}
			}
			expect.Equal(t, "ids sent", len(times), 301)
			expect.Equal(t, "counts", r.batch("b").Counts, Counts{Done: 301})
			expect.Equal(t, "members", r.rdb.SCard(t.Context(), r.key("members:b")).Val(), 301)
			expect.Equal(t, "bodies", len(redistest.Keys(t, r.rdb, r.key("body:*"))), 0)
		})
	}
}

func TestCancellingStopsABatchBeforeItIsClearedAway(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(500, Job{Batch: "b"})
	r.add(1, Job{ID: "other"})
	r.markCancelled("b")
	expect.Equal(t, "cancelling", r.batch("b").Cancelling, true)
	expect.Equal(t, "sent", r.run(time.Second).ids(), "other")
	r.sweep()
	expect.Equal(t, "batch", r.batch("b"), BatchInfo{TimeToFinish: new(time.Duration(0)), Name: "b", CreatedAt: r.origin, Counts: Counts{Cancelled: 500}, Tenant: new("")})
}

func TestAJobRunningAtCancellationIsRetriedOnlyIfEnqueuedAgain(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(2, Job{ID: "n", Batch: "b"})
	running := r.claim(2)
	r.ok(r.CancelBatch(t.Context(), "q", "b"))
	receipt, err := r.try(Job{ID: "n1", Batch: "b", Payload: []byte("mended")})
	r.ok(err)
	expect.Equal(t, "repeat", receipt.Repeat, true)
	r.settle(reports(OutcomeFailed, running)...)
	expect.Equal(t, "sent", r.run(time.Second).ids(), "n1")
	expect.Equal(t, "the other", r.info("n0").State, Cancelled)
}

func TestABatchKnowsItsIDsUntilADayAfterItsLastJob(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(1, Job{ID: "first", Batch: "b"})
	r.add(1, Job{ID: "last", Batch: "b", Delay: Week})
	r.run(time.Second)
	r.ok(r.rdb.Del(t.Context(), r.key("job:first")).Err()) // as its retention would
	r.run(Week + Day - time.Minute)
	r.sweep()
	receipt, err := r.try(Job{ID: "first", Batch: "b", Payload: []byte("other")})
	r.ok(err)
	expect.Equal(t, "repeat", receipt.Repeat, true)
	_, err = r.try(Job{ID: "last", Batch: "b", Tenant: "another"})
	expect.Error(t, err, ErrConflict, "")

	r.advance(2 * time.Minute)
	r.sweep()
	expect.Equal(t, "keys left", r.rdb.Exists(t.Context(), r.key("batch:b"), r.key("members:b"), r.key("batches")).Val(), 0)
}

func TestDeadJobsAreRetriedAndDeletedByFilter(t *testing.T) {
	r := newRig(t, `{"on_unknown": "dead"}`)
	kill := func(n int, job Job, outcome Outcome) {
		r.add(n, job)
		r.provider = func(job store.Job) store.Report {
			ending := report(job, outcome)
			ending.Error, ending.Unknown = "no", outcome == OutcomeCrashed
			return ending
		}
		r.run(time.Minute)
	}
	kill(300, Job{Tenant: "a"}, OutcomePermanent)
	kill(200, Job{Tenant: "b", Batch: "spring"}, OutcomePermanent)
	kill(150, Job{Tenant: "b"}, OutcomeCrashed)

	for want, filter := range map[int]DeadFilter{
		650: {},
		350: {Tenant: new("b")},
		200: {Batch: "spring"},
		150: {Outcome: OutcomeCrashed, Since: r.origin.Add(time.Second)},
		300: {Until: r.origin.Add(time.Second)},
		500: {MaybeTaken: new(false)},
	} {
		ids := map[string]bool{}
		for job, err := range r.DeadJobs(t.Context(), "q", filter) {
			r.ok(err)
			expect.Equal(t, "seen before", ids[job.ID], false)
			ids[job.ID] = true
		}
		expect.Equal(t, "selected", len(ids), want)
	}

	r.ok(r.CancelBatch(t.Context(), "q", "spring"))
	retried, err := r.RetryDead(t.Context(), "q", DeadFilter{Batch: "spring"})
	r.ok(err)
	deleted, err := r.DeleteDead(t.Context(), "q", DeadFilter{Tenant: new("b")})
	r.ok(err)
	expect.Equal(t, "retried and deleted", []int{retried, deleted}, []int{200, 150})
	r.provider = nil
	r.run(time.Second)
	expect.Equal(t, "counts", r.status().Counts, Counts{Dead: 300, Done: 200})
	_, err = r.RetryDead(t.Context(), "q", DeadFilter{Outcome: "lost"})
	expect.Error(t, err, ErrInvalid, "outcome")
}
