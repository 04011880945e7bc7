package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spillway-queue/spillway/internal/cli"
	"github.com/spillway-queue/spillway/shaper"
)

// tally counts what has become of the jobs in the worker's queues since it began,
// whichever worker ran them.
type tally struct {
	*app
	began  time.Time
	before shaper.Counts
}

func (a *app) startTally(ctx context.Context) (t tally, err error) {
	t = tally{app: a, began: time.Now()}
	before, err := t.count(ctx)
	t.before = before
	return t, err
}

func (t tally) count(ctx context.Context) (shaper.Counts, error) {
	sum := shaper.Counts{Done: -t.before.Done, Dead: -t.before.Dead, Expired: -t.before.Expired, Cancelled: -t.before.Cancelled}
	for name := range t.config.Queues {
		info, err := t.client.Queue(ctx, name)
		if err != nil {
			return sum, err
		}
		sum = cli.Sum(sum, info.Counts)
	}
	return sum, nil
}

// awaitEmpty waits out an outage, which the worker logs.
func (t tally) awaitEmpty(ctx context.Context) {
	defer t.console.EndProgress()
	cli.Poll(ctx, func() bool {
		counts, err := t.count(ctx)
		if err == nil {
			t.console.Delivery(counts)
		}
		return err == nil && counts.Unfinished() == 0
	})
}

// close prints the summary, and fails if jobs died or --drain was cut short.
func (t tally) close(ctx context.Context) error {
	counts, err := t.count(ctx)
	if err != nil {
		return err
	}
	t.console.EndProgress()
	if _, err := fmt.Fprintf(t.streams.Out, "%s in %s\n", cli.Describe(counts), time.Since(t.began).Round(100*time.Millisecond)); err != nil {
		return err
	}
	switch {
	case counts.Dead > 0:
		return fmt.Errorf("%d of the jobs died", counts.Dead)
	case t.Drain && counts.Unfinished() > 0:
		return fmt.Errorf("stopped with %d of the jobs unsent", counts.Unfinished())
	}
	return nil
}
