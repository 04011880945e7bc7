package shaper

import (
	"context"
	"time"
)

// sweepPause gathers jobs that fall due close together into one sweep.
const sweepPause = 5 * time.Millisecond

func (d *dispatcher) sweep(ctx context.Context) {
	sweeps := health{log: d.log, task: "sweep"}
	next, seen := time.Now(), hindsight{}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-d.stopped:
			return
		case due := <-d.due:
			next = earlier(next, later(due, time.Now().Add(sweepPause)))
		case <-timer.C:
			call, cancel := context.WithTimeout(ctx, callTimeout)
			swept, err := d.queue.Sweep(call, seen.aTickAgo(time.Now()))
			cancel()
			if sweeps.note(err); err == nil {
				seen.note(reading{swept.Now, time.Now()})
			}
			pause := tick
			if err == nil && !swept.Again.IsZero() {
				if pause = min(tick, swept.Again.Sub(swept.Now)); pause > 0 {
					pause = max(pause, sweepPause)
				}
			}
			next = time.Now().Add(pause)
			if swept.Lapsed > 0 {
				d.log.Warn("took back jobs from a worker that stopped answering", "jobs", swept.Lapsed)
			}
			for range swept.Lapsed {
				d.config.Observe(Event{Queue: d.name, Outcome: OutcomeCrashed})
			}
		}
		timer.Reset(time.Until(next))
	}
}

// hindsight remembers what Redis's clock showed a tick or more ago. Leases are judged
// by that, so that after an outage or a jump of the clock, live workers have a tick
// to report before their jobs are taken from them.
type hindsight struct {
	old   time.Time
	young reading
}

func (h *hindsight) note(r reading) {
	if h.young.local.IsZero() {
		h.young = r
	}
}

func (h *hindsight) aTickAgo(now time.Time) time.Time {
	if !h.young.local.IsZero() && now.Sub(h.young.local) >= tick {
		h.old, h.young = h.young.redis, reading{}
	}
	return h.old
}
