package shaper

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spillway-queue/spillway/internal/store"
)

// Each task here has a goroutine of its own, so that none delays a claim.

const (
	// A worker counts as live for this long after a heartbeat, which allows for one
	// that times out.
	attendance = 15 * time.Second
	beatPause  = 3 * time.Second
	// grace is how long a handler has to return once its context has ended.
	grace = time.Second
)

var errIgnoredContext = errors.New("the handler ignored its context and may still be running")

// listen turns wake-ups into claims. Subscribing counts as one, since any may have
// been missed before it.
func (d *dispatcher) listen(ctx context.Context) {
	subscription := d.queue.Subscribe(ctx)
	defer subscription.Close()
	messages := subscription.ChannelWithSubscriptions()
	for {
		select {
		case <-messages:
			signal(d.woken)
		case <-ctx.Done():
			return
		}
	}
}

func (d *dispatcher) attend(ctx context.Context) error {
	return d.declared.attend(ctx, d.queue, store.Attendance{Worker: d.id, Slots: d.config.Slots, TTL: store.Span(attendance)})
}

// leave lets another worker's policy take over at once. If it fails, that happens
// when the attendance lapses.
func (d *dispatcher) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tick)
	defer cancel()
	_, _, _ = d.queue.Attend(ctx, store.Attendance{Worker: d.id, Base: d.declared.digest, Introduced: d.declared.introduced})
}

// heartbeat also declares the policy again if Redis comes back empty.
func (d *dispatcher) heartbeat(ctx context.Context) {
	defer d.leave(ctx)
	beats := health{log: d.log, task: "declare the policy"}
	for beat := 1; sleep(d.stopped, beatPause); beat++ {
		call, cancel := context.WithTimeout(ctx, callTimeout)
		if beats.note(d.attend(call)); beat%10 == 0 {
			_ = d.queue.Register(call) // in a Cluster the list is on another shard, which may have lost it
		}
		cancel()
	}
}

// renew extends the leases that have run a third of their length.
func (d *dispatcher) renew(ctx context.Context) {
	renewals := health{log: d.log, task: "renew leases"}
	for sleep(ctx.Done(), tick) {
		var ageing []*attempt
		d.held.each(func(a *attempt) {
			if time.Until(a.leaseEnds) < leaseLength*2/3 {
				ageing = append(ageing, a)
			}
		})
		for chunk := range slices.Chunk(ageing, store.Steps) {
			renewals.note(d.renewChunk(ctx, chunk))
		}
	}
}

func (d *dispatcher) renewChunk(ctx context.Context, attempts []*attempt) error {
	leases := make([]store.Lease, len(attempts))
	for i, a := range attempts {
		leases[i] = a.lease()
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	ends := time.Now().Add(leaseLength)
	lost, err := d.queue.Renew(ctx, leases, leaseLength)
	if err != nil {
		return err
	}
	d.held.mu.Lock()
	defer d.held.mu.Unlock()
	for _, a := range attempts {
		a.leaseEnds = ends
	}
	for _, i := range lost {
		attempts[i].interrupt(errLeaseLost)
	}
	return nil
}

// watch needs no Redis. It stops handlers before a lease that could not be renewed
// passes to another worker, and gives up on those that do not stop.
func (d *dispatcher) watch(ctx context.Context) {
	const period = tick / 4
	for sleep(ctx.Done(), period) {
		stuck := map[*attempt]error{}
		d.held.each(func(a *attempt) {
			if time.Until(a.leaseEnds) < period {
				a.interrupt(errLeaseLost)
			}
			if time.Since(a.stopBy) > grace {
				stuck[a] = a.cause
			}
		})
		for a, cause := range stuck {
			d.held.abandon(a, d.conclude(a, errIgnoredContext, cause))
		}
	}
}
