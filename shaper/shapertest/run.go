package shapertest

import (
	"context"
	"time"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/inline"
	"github.com/spillway-queue/spillway/internal/store"
	"github.com/spillway-queue/spillway/shaper"
)

// Attempt is one call of a handler.
type Attempt struct {
	// Job is as the handler saw it. Its StartedAt is by the harness's clock.
	Job     shaper.JobInfo
	Outcome shaper.Outcome
	// Err is what the handler returned.
	Err error
}

// Run plays a worker on every queue while the clock moves on by span. With a span
// of 0 it runs only what may start now.
func (h *Harness) Run(handler asynq.Handler, span time.Duration) []Attempt {
	h.tb.Helper()
	end := h.now.Add(span)
	attempts := h.run(handler, end)
	h.Advance(end.Sub(h.now))
	return attempts
}

// Drain plays a worker until every job has ended or is paused, moving the clock
// past each wait.
func (h *Harness) Drain(handler asynq.Handler) []Attempt {
	h.tb.Helper()
	return h.run(handler, h.now.AddDate(100, 0, 0))
}

func (h *Harness) run(handler asynq.Handler, end time.Time) (attempts []Attempt) {
	for {
		next := end.Add(time.Nanosecond)
		for _, queue := range h.queues() {
			ran, again := h.step(handler, queue)
			attempts = append(attempts, ran...)
			if !again.IsZero() && again.Before(next) {
				next = again
			}
		}
		if next.After(end) {
			return attempts
		}
		h.Advance(max(0, next.Sub(h.now)))
	}
}

// step runs a queue's next job if it may start. It returns when to come again, or
// the zero time for never.
func (h *Harness) step(handler asynq.Handler, queue string) (ran []Attempt, again time.Time) {
	reply := h.claim(queue, 1)
	if len(reply.Grants) == 0 {
		if again = reply.Again; again.IsZero() || (!reply.Due.IsZero() && reply.Due.Before(again)) {
			again = reply.Due
		}
		return nil, again
	}
	var attempt Attempt
	watched := asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
		attempt.Job, _ = shaper.JobFromContext(ctx)
		attempt.Err = handler.ProcessTask(ctx, task)
		return attempt.Err
	})
	report := inline.Attempt(h.tb.Context(), watched, queue, &reply.Grants[0], reply.Timeout)
	report.Ran, attempt.Outcome = 0, shaper.Outcome(report.Outcome) // the clock stood still
	h.claim(queue, 0, report)
	return []Attempt{attempt}, h.now
}

func (h *Harness) claim(queue string, want int, reports ...store.Report) store.Claimed {
	h.sequence++
	reply, err := h.store.Queue(queue).Claim(h.tb.Context(), store.Claim{
		Worker: worker, Sequence: h.sequence, Want: want, Reports: reports,
		// Replies give times in whole microseconds, so a slot may lie just past one.
		Horizon: store.Span(2 * time.Microsecond), Lease: store.Span(time.Minute),
	})
	h.ok(err)
	return reply
}
