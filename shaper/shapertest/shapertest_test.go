package shapertest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/shaper"
	"github.com/spillway-queue/spillway/shaper/limiter"
	"github.com/spillway-queue/spillway/shaper/shapertest"
)

var succeed = asynq.HandlerFunc(func(context.Context, *asynq.Task) error { return nil })

func harness(t *testing.T, policy shaper.Policy, jobs ...shaper.Job) (h *shapertest.Harness, story func([]shapertest.Attempt) string) {
	t.Helper()
	t.Parallel()
	policy.Type = "t"
	h = shapertest.New(t, map[string]shaper.Policy{"q": policy, "other": {Type: "t"}})
	for _, job := range jobs {
		job.Queue = "q"
		_, err := h.Client.Enqueue(t.Context(), job)
		expect.OK(t, err)
	}
	began := h.Now()
	return h, func(attempts []shapertest.Attempt) string {
		var words []string
		for _, a := range attempts {
			words = append(words, fmt.Sprint(a.Job.ID, " ", a.Outcome, " at ", a.Job.StartedAt.Sub(began)))
		}
		return strings.Join(words, ", ")
	}
}

func TestJobsComeInEnqueueOrderWithTheirPayloads(t *testing.T) {
	h, _ := harness(t, shaper.Policy{},
		shaper.Job{Tenant: "b", Payload: []byte("1"), Delay: time.Hour}, shaper.Job{Tenant: "a", Payload: []byte("2"), TTL: time.Minute},
		shaper.Job{Tenant: "b", Payload: []byte("3"), Priority: shaper.High})
	list := func() (all []string) {
		for _, job := range h.Jobs("q") {
			all = append(all, fmt.Sprint(string(job.Payload), " ", job.State, " ", job.ETA.Sub(h.Now())))
		}
		return all
	}
	expect.Equal(t, "jobs", list(), []string{"1 scheduled 1h0m0s", "2 waiting 0s", "3 waiting 0s"})
	h.Advance(time.Hour)
	expect.Equal(t, "jobs an hour later", list(), []string{"1 waiting 0s", "3 waiting 0s"})
}

func TestRunAndDrainKeepThePolicy(t *testing.T) {
	h, story := harness(t, shaper.Policy{
		Rate: shaper.Rate{Count: 3, Per: time.Second}, Burst: 2, Quotas: []shaper.Quota{{Limit: shaper.Rate{Count: 4, Per: shaper.Day}}},
	}, shaper.Job{ID: "a"}, shaper.Job{ID: "b"}, shaper.Job{ID: "c"}, shaper.Job{ID: "d"}, shaper.Job{ID: "e"})
	expect.Equal(t, "at once", story(h.Run(succeed, 0)), "a done at 0s, b done at 0s")
	expect.Equal(t, "within an hour", story(h.Run(succeed, time.Hour)), "c done at 333ms, d done at 666ms")
	expect.Equal(t, "waits for", h.Jobs("q")[0].WaitingFor.Limit, "4/day")
	expect.Equal(t, "the rest", story(h.Drain(succeed)), "e done at 24h0m0s")
}

func TestDrainActsOnOutcomesAndOnJobsThatHandlersAdd(t *testing.T) {
	h, story := harness(t, shaper.Policy{Retries: new(1)}, shaper.Job{ID: "a"}, shaper.Job{ID: "paused", Tenant: "p"})
	expect.OK(t, h.Client.PauseTenant(t.Context(), "q", "p"))
	failure := errors.New("no")
	attempts := h.Drain(asynq.HandlerFunc(func(ctx context.Context, _ *asynq.Task) error {
		switch job, _ := shaper.JobFromContext(ctx); {
		case job.ID == "b":
			return shaper.SetResult(ctx, []byte("ok"))
		case job.Attempts == 1:
			return shaper.Throttled(time.Minute)
		}
		_, err := h.Client.Enqueue(ctx, shaper.Job{Queue: "other", ID: "b"})
		return errors.Join(failure, err)
	}))
	expect.Equal(t, "story", story(attempts), "a throttled at 0s, a failed at 1m0s, b done at 1m0s, a failed at 1m1s")
	expect.Error(t, attempts[1].Err, failure, "")
	a, err := h.Client.Job(t.Context(), "q", "a")
	expect.OK(t, err)
	b, err := h.Client.Job(t.Context(), "other", "b")
	expect.OK(t, err)
	expect.Equal(t, "ends", []string{string(a.State), string(b.Result)}, []string{"dead", "ok"})
}

func TestALimiterFollowsTheClock(t *testing.T) {
	h, _ := harness(t, shaper.Policy{})
	lim, err := limiter.New(h.Redis, limiter.Config{Rate: shaper.Rate{Count: 1, Per: time.Hour}})
	expect.OK(t, err)
	var waits []time.Duration
	for range 3 {
		decision, err := lim.Allow(t.Context(), "k")
		expect.OK(t, err)
		waits = append(waits, decision.RetryAfter)
		h.Advance(40 * time.Minute)
	}
	expect.Equal(t, "waits", waits, []time.Duration{0, 20 * time.Minute, 0})
}
