package shaper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/store"
)

const maxErrorBytes = 1 << 10

// attempt is one leased job, from its grant until its handler returns.
type attempt struct {
	queue   string
	job     *store.Job
	slot    time.Time // by the local clock, as are the times below
	timeout time.Duration
	cancel  context.CancelCauseFunc

	// Guarded by the holdings' lock.
	leaseEnds time.Time
	cause     error     // why the handler is, or will be, told to stop
	stopBy    time.Time // when that is

	// The handler may set these from any goroutine.
	mu     sync.Mutex
	result []byte
	cost   *int
}

// ending is an attempt's end, on its way to Redis.
type ending struct {
	report   store.Report
	event    Event
	attempts int
	tenant   string
}

// start runs a granted job at its slot.
func (d *dispatcher) start(ctx context.Context, job *store.Job, reply *store.Claimed) {
	a := &attempt{
		queue: d.name, job: job, slot: d.clock.local(job.Start),
		timeout: cmp.Or(store.Duration(job.Body.Timeout), reply.Timeout),
	}
	a.leaseEnds = a.slot.Add(leaseLength - d.clock.roundTrip)
	a.cause, a.stopBy = errTimeout, a.slot.Add(a.timeout)
	ctx, a.cancel = context.WithCancelCause(context.WithValue(ctx, attemptKey{}, a))
	tolerance := d.config.Slack
	if !reply.Timed {
		tolerance = tick // no limit cares when it starts
	}
	d.held.add(a)
	go func() {
		defer a.cancel(nil)
		d.held.release(a, d.perform(ctx, a, tolerance))
	}()
}

func (d *dispatcher) perform(ctx context.Context, a *attempt, tolerance time.Duration) ending {
	// Starting late would crowd the jobs in the slots after this one.
	if !sleep(d.stopped, time.Until(a.slot)) || time.Since(a.slot) > tolerance {
		return a.ending(OutcomeReturned)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, a.timeout, errTimeout)
	defer cancel()
	err := d.handle(ctx, a)
	return d.conclude(a, err, context.Cause(ctx))
}

func (d *dispatcher) handle(ctx context.Context, a *attempt) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%w: %v", errPanic, value)
			d.log.Error("handler panicked", "id", a.job.ID, "error", err, "stack", string(debug.Stack()))
		}
	}()
	return d.config.Handler.ProcessTask(ctx, asynq.NewTaskWithHeaders(a.job.Type, a.job.Body.Payload, a.job.Body.Headers))
}

// conclude describes an attempt that ran.
func (d *dispatcher) conclude(a *attempt, err, cause error) ending {
	outcome, unknown := judge(err, cause)
	e := a.ending(outcome)
	e.event.Ran = time.Since(a.slot)
	e.event.Waited = a.job.Start.Sub(max(a.job.At, a.job.Due).Time())
	e.report.Ran, e.report.Unknown = store.Span(e.event.Ran), unknown
	if waiting, ok := errors.AsType[*waitError](err); ok {
		e.report.Wait = store.Span(waiting.wait)
	}
	if err != nil {
		e.report.Delay = store.Span(min(d.config.RetryDelay(a.job.Failures+1, err), maxSpan))
		if errors.Is(cause, errTimeout) {
			cause = fmt.Errorf("%w after %s", cause, a.timeout)
		}
		text := cmp.Or(err.Error(), "failed")
		if cause != nil {
			text = cause.Error() + ": " + text
		}
		e.report.Error = strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], "")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	e.report.Result, e.report.Cost = a.result, a.cost
	return e
}

func (a *attempt) ending(outcome Outcome) ending {
	return ending{
		report:   store.Report{Lease: a.lease(), Outcome: string(outcome)},
		event:    Event{Queue: a.queue, Outcome: outcome},
		attempts: a.job.Attempts, tenant: a.job.Tenant,
	}
}

func (a *attempt) lease() store.Lease {
	return store.Lease{ID: a.job.ID, Token: a.job.Lease}
}

// observe tells the user of an ending, now that Redis has said what it led to.
func (d *dispatcher) observe(e ending, state string, replayed bool) {
	// In a replay, the first run of the call has already settled the job.
	e.event.LeaseLost = state == store.Lost && !replayed
	d.config.Observe(e.event)
	if e.report.Error == "" && !e.event.LeaseLost {
		return
	}
	log := d.log.With("id", e.report.ID, "tenant", e.tenant, "attempt", e.attempts)
	switch {
	case e.event.LeaseLost:
		log.Warn("job ended after its lease had passed to another worker", "outcome", e.event.Outcome)
	case State(state) == Dead:
		log.Error("job is dead", "error", e.report.Error)
	case e.event.Outcome != OutcomeRevoked:
		log.Warn("job will be tried again", "outcome", e.event.Outcome, "error", e.report.Error)
	}
}
