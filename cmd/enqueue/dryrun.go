package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spillway-queue/spillway/internal/cli"
	"github.com/spillway-queue/spillway/internal/jobfile"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/shaper"
)

// anyQueue lets a dry run check jobs that name no queue.
const anyQueue = "-"

// forecast adds up the jobs of a dry run.
type forecast struct {
	rows, bad int
	costs     map[string]int // by unit
	// loads has one entry for each queue, and one for each of its tenants.
	loads     map[scope]*shaper.Load
	lastStart time.Time
}

type scope struct {
	queue, tenant string
	whole         bool
}

func (a *app) dryRun(ctx context.Context, in *cli.Input) error {
	f := forecast{costs: map[string]int{}, loads: map[scope]*shaper.Load{}}
	out := bufio.NewWriter(a.streams.Out)
	var writeErr error
	err := in.Each(ctx, func(row jobfile.Row) bool {
		if f.rows++; row.Err != nil {
			f.bad++
			in.Fail(row)
			return true
		}
		if f.add(row.Job); row.Job.Queue == anyQueue {
			row.Job.Queue = ""
		}
		writeErr = jobfile.Write(out, row.Job)
		return writeErr == nil
	})
	if err = cmp.Or(err, writeErr, out.Flush()); err != nil {
		return err
	}
	summary := []string{fmt.Sprintf("%s: %d rows, %d bad", in.Name, f.rows, f.bad)}
	for _, unit := range slices.Sorted(maps.Keys(f.costs)) {
		summary = append(summary, fmt.Sprintf("%d %s", f.costs[unit], unit))
	}
	a.console.Printf("%s; nothing was enqueued", strings.Join(summary, ", "))
	if a.target != nil && f.rows > f.bad {
		a.console.Printf("%s", f.finish(ctx, a.target))
	}
	if f.bad > 0 {
		return fmt.Errorf("%d of %d jobs are not valid", f.bad, f.rows)
	}
	return nil
}

func (f *forecast) add(job shaper.Job) {
	cost := max(1, job.Cost)
	f.costs[cmp.Or(map[string]string{jobs.TypeSMS: "segments", jobs.TypeEmail: "recipients"}[job.Type], "in cost")] += cost
	for _, s := range []scope{{queue: job.Queue, whole: true}, {queue: job.Queue, tenant: job.Tenant}} {
		load := f.loads[s]
		if load == nil {
			load = &shaper.Load{Priority: shaper.High}
			f.loads[s] = load
		}
		if load.Jobs, load.Cost = load.Jobs+1, load.Cost+cost; job.Priority != shaper.High && load.Priority != shaper.Low {
			load.Priority = job.Priority // the lowest goes last
		}
	}
	if start := cmp.Or(job.RunAt, time.Now().Add(job.Delay)); start.After(f.lastStart) {
		f.lastStart = start
	}
}

// finish goes by each queue as a whole, and by its largest tenant.
func (f *forecast) finish(ctx context.Context, target target) string {
	largest := map[scope]shaper.Load{}
	for s, load := range f.loads {
		if !s.whole {
			load.Tenant, s.tenant = new(s.tenant), ""
		}
		if load.Cost > largest[s].Cost {
			largest[s] = *load
		}
	}
	longest := time.Until(f.lastStart)
	for s, load := range largest {
		wait, err := target.Estimate(ctx, s.queue, load)
		if err != nil {
			return "cannot tell when it would finish: " + err.Error()
		} else if wait == nil {
			return "cannot tell when it would finish, since " + s.queue + " is paused or held"
		}
		longest = max(longest, *wait)
	}
	return fmt.Sprintf("it would finish in about %s, at %s", longest.Round(time.Second), time.Now().Add(longest).Format("2006-01-02 15:04 MST"))
}
