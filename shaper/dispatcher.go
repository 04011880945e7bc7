package shaper

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/rs/xid"

	"github.com/spillway-queue/spillway/internal/store"
)

const (
	leaseLength = 15 * time.Second
	// tick paces renewals and sweeps, and claims in case a wake-up was lost.
	tick        = time.Second
	callTimeout = 5 * time.Second
	errorPause  = 100 * time.Millisecond
	// A claim carries reports of about this many bytes at most.
	maxReportBytes = 256 << 10
)

// dispatcher drains one queue for one worker. Its loop has one call to Redis under
// way at a time, which reports the attempts that have ended and claims new jobs.
type dispatcher struct {
	config   *WorkerConfig
	stopped  <-chan struct{}
	id, name string
	queue    store.Queue
	declared *declaration
	log      *slog.Logger
	claims   health

	held  holdings
	woken chan struct{}
	due   chan time.Time // when a sweep is next needed

	// Only the loop touches these.
	clock    redisClock
	sequence int64
	unsent   []ending
}

func newDispatcher(w *Worker, name string, declared *declaration) *dispatcher {
	log := w.config.Logger.With("queue", name)
	return &dispatcher{
		config: &w.config, stopped: w.stopped.Done(), id: xid.New().String(), name: name,
		queue: w.client.store.Queue(name), declared: declared, log: log,
		claims: health{log: log, task: "claim jobs", err: errStarting},
		held:   holdings{running: map[*attempt]struct{}{}, changed: make(chan struct{}, 1)},
		woken:  make(chan struct{}, 1), due: make(chan time.Time, 1),
	}
}

// run returns once the worker has stopped and every attempt is reported.
func (d *dispatcher) run(ctx context.Context) error {
	// Upkeep and handlers outlive ctx, for as long as the shutdown takes.
	work, endWork := context.WithCancel(context.WithoutCancel(ctx))
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	defer endWork()
	for _, task := range []func(context.Context){d.listen, d.sweep, d.heartbeat, d.renew, d.watch} {
		upkeep.Go(func() { task(work) })
	}
	upkeep.Go(func() {
		select {
		case <-ctx.Done():
		case <-work.Done():
		}
		if sleep(work.Done(), d.config.ShutdownTimeout) {
			d.held.each(func(a *attempt) { a.interrupt(errShutdown) })
		}
		if sleep(work.Done(), callTimeout) {
			endWork() // Redis is out of reach
		}
	})

	for work.Err() == nil {
		next, err := d.exchange(work)
		switch d.claims.note(err); {
		case err != nil && d.stopping() && d.idle():
			return nil
		case err != nil:
			sleep(work.Done(), errorPause)
		case !d.await(work, next):
			return nil
		}
	}
	return fmt.Errorf("queue %q: could not report how some jobs ended, so they will run again: %w", d.name, d.claims.current())
}

func (d *dispatcher) stopping() bool {
	select {
	case <-d.stopped:
		return true
	default:
		return false
	}
}

func (d *dispatcher) idle() bool {
	running, _, ended := d.held.count()
	return running+ended+len(d.unsent) == 0
}

func (d *dispatcher) freeSlots() int {
	if d.stopping() {
		return 0
	}
	running, abandoned, _ := d.held.count()
	return d.config.Slots - running - abandoned
}

// exchange makes one claim, and returns when to make the next. After an error the
// same sequence number goes out again, so that a lost reply loses no grant.
func (d *dispatcher) exchange(ctx context.Context) (next time.Time, err error) {
	claim := store.Claim{
		Worker: d.id, Sequence: d.sequence, Lease: store.Span(leaseLength),
		Lead: store.Span(d.clock.lead(d.config.Slack)), Horizon: store.Span(d.clock.horizon()),
		Slack: store.Span(d.config.Slack + d.clock.roundTrip),
	}
	if d.clock.measured() {
		claim.Want = min(d.freeSlots(), store.Steps)
	}
	if len(d.unsent) == 0 {
		d.unsent = d.held.takeEnded(store.Steps, maxReportBytes)
	}
	for _, e := range d.unsent {
		claim.Reports = append(claim.Reports, e.report)
	}

	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	sent := time.Now()
	reply, err := d.queue.Claim(call, claim)
	if err != nil {
		return next, err
	}
	d.clock.observe(sent, time.Now(), reply.Now)
	for i := range reply.Grants {
		d.start(ctx, &reply.Grants[i], &reply)
	}
	for i, e := range d.unsent {
		d.observe(e, reply.Settled[i], reply.Replayed)
	}
	d.sequence, d.unsent = d.sequence+1, nil

	if !reply.Due.IsZero() {
		replace(d.due, d.clock.local(reply.Due))
	}
	if next = sent.Add(tick); !reply.Again.IsZero() {
		next = earlier(next, d.clock.local(reply.Again).Add(-d.clock.margin()))
	}
	return next, nil
}

// await returns true when it is time for another exchange, and false once there
// will be no more.
func (d *dispatcher) await(ctx context.Context, next time.Time) bool {
	timer := time.NewTimer(time.Until(next))
	defer timer.Stop()
	stopped := d.stopped
	for !d.stopping() || !d.idle() {
		_, _, ended := d.held.count()
		due, woken := timer.C, d.woken
		if d.freeSlots() <= 0 {
			due, woken = nil, nil
		}
		// Reports ride along with a claim that is about to go anyway.
		if ended > 0 && (due == nil || ended >= store.Steps || time.Until(next) > d.clock.horizon()) {
			return true
		}
		select {
		case <-due:
			return true
		case <-woken:
			return true
		case <-ctx.Done():
			return true
		case <-d.held.changed:
		case <-stopped:
			stopped = nil
		}
	}
	return false
}
