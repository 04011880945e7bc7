package shaper

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/store"
)

// rivalSample is how many tenants an estimate looks at, however many there are.
const rivalSample = 32

// unknowable is a wait with no end in sight.
const unknowable = -time.Second

func ifKnown(wait time.Duration) *time.Duration {
	if wait < 0 {
		return nil
	}
	return &wait
}

// Load is jobs that have yet to be enqueued.
type Load struct {
	// Tenant is nil for jobs of many tenants, which only the queue's limits bound.
	Tenant   *string
	Priority Priority
	Jobs     int
	// Cost is that of them all. It is Jobs unless set.
	Cost int
}

// Estimate returns about how long it would be until the last job of a load
// started, if it were enqueued now and a worker ran. It is nil during a pause
// and while the circuit is open.
func (c *Client) Estimate(ctx context.Context, queue string, load Load) (*time.Duration, error) {
	if err := cmp.Or(
		decode.Under("priority", load.Priority.check()),
		decode.Under("jobs", inRange(load.Jobs, maxCount)), decode.Under("cost", inRange(load.Cost, maxCount)),
	); err != nil {
		return nil, decode.Invalid(err)
	}
	wait := unknowable
	err := c.on(ctx, queue, func(q store.Queue) error {
		view, err := q.Inspect(ctx, store.Inspection{Tenant: load.Tenant, Rivals: rivalSample})
		if err != nil {
			return err
		}
		view.Slots = cmp.Or(view.Slots, defaultSlots)
		all, rank := work{float64(max(1, load.Jobs)), float64(max(1, load.Jobs, load.Cost))}, load.Priority.rank()
		ahead, last := all.times(1-1/all.jobs), all.cost/all.jobs
		if load.Tenant == nil {
			wait = supplyOf(view, view.Queue, rank).wait(above(view.Queue, rank+1).plus(ahead), last)
		} else {
			wait = estimate(view, view.Tenant, rank, laneAt(view.Tenant, rank).plus(ahead), last)
		}
		return nil
	})
	return ifKnown(wait), err
}

// work is an amount of waiting jobs.
type work struct{ jobs, cost float64 }

func (w work) plus(other work) work { return work{w.jobs + other.jobs, w.cost + other.cost} }
func (w work) times(f float64) work { return work{w.jobs * f, w.cost * f} }

// upTo returns as much of w as has the given cost.
func (w work) upTo(cost float64) work {
	if w.cost <= cost {
		return w
	}
	return w.times(max(0, cost) / w.cost)
}

// above returns what waits in a scope at priorities higher than rank.
func above(scope store.Scope, rank int) (w work) {
	for _, lane := range scope.Lanes[:rank-1] {
		w = w.plus(work{lane.Jobs, lane.Cost})
	}
	return w
}

func laneAt(scope store.Scope, rank int) work {
	return work{scope.Lanes[rank-1].Jobs, scope.Lanes[rank-1].Cost}
}

func etaOf(view store.View, job JobInfo) time.Time {
	rank := job.Priority.rank()
	ahead := laneAt(view.Tenant, rank)
	if job.State == Waiting {
		ahead = ahead.times(float64(view.Ahead) / ahead.jobs)
	}
	wait := estimate(view, view.Tenant, rank, ahead, float64(job.Cost))
	if wait < 0 {
		return time.Time{}
	}
	return later(view.Now.Time().Add(wait), job.RunAt)
}

func tenantDrain(view store.View, tenant store.Scope) time.Duration {
	return drain(tenant, func(rank int, ahead work, cost float64) time.Duration {
		return estimate(view, tenant, rank, ahead, cost)
	})
}

func queueDrain(view store.View) time.Duration {
	longest := drain(view.Queue, func(rank int, ahead work, cost float64) time.Duration {
		return supplyOf(view, view.Queue, rank).wait(above(view.Queue, rank).plus(ahead), cost)
	})
	for _, tenant := range view.Rivals {
		if longest >= 0 { // one paused tenant leaves the others' time worth knowing
			longest = max(longest, tenantDrain(view, tenant))
		}
	}
	return longest
}

// drain returns the wait of a scope's last job.
func drain(scope store.Scope, wait func(rank int, ahead work, cost float64) time.Duration) time.Duration {
	for rank := Low.rank(); rank >= High.rank(); rank-- {
		if lane := laneAt(scope, rank); lane.jobs > 0 {
			return wait(rank, lane.times(1-1/lane.jobs), lane.cost/lane.jobs)
		}
	}
	return 0
}

// estimate returns the wait of a job that has some work ahead of it in its lane.
//
// While that work goes out, each rival gets a share by weight, and all of its
// higher priorities, as far as its backlog and its own limits go. What those
// limits allow depends on the wait in turn, so the answer is approached from above.
func estimate(view store.View, tenant store.Scope, rank int, ahead work, cost float64) time.Duration {
	own, queue := above(tenant, rank).plus(ahead), supplyOf(view, view.Queue, rank)
	alone := supplyOf(view, tenant, rank).wait(own, cost)
	wait := time.Duration(math.MaxInt64)
	for range 50 {
		total := own
		for _, rival := range view.Rivals {
			if rival.Name != tenant.Name {
				share := laneAt(rival, rank).upTo((ahead.cost + cost/2) / tenant.Weight * rival.Weight)
				allowed := supplyOf(view, rival, rank).within(wait)
				total = total.plus(above(rival, rank).plus(share).upTo(allowed).times(rival.StandsFor))
			}
		}
		shared := queue.wait(total, cost)
		if alone < 0 || shared < 0 {
			return unknowable
		}
		if max(alone, shared) >= wait-wait/1000 {
			break
		}
		wait = max(alone, shared)
	}
	return wait
}
