package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spillway-queue/spillway/internal/cli"
	"github.com/spillway-queue/spillway/internal/jobfile"
	"github.com/spillway-queue/spillway/shaper"
)

// patience is how long a wait goes on through an outage.
const patience = 5 * time.Minute

// wait follows batches until they end, and reports the rows whose jobs died.
func (a *app) wait(ctx context.Context, in *cli.Input, batches map[jobfile.Batch]bool) (err error) {
	var counts shaper.Counts
	answered := time.Now()
	cli.Poll(ctx, func() bool {
		if counts, err = a.count(ctx, batches); err != nil {
			return time.Since(answered) > patience
		}
		answered = time.Now()
		a.console.Delivery(counts)
		return counts.Unfinished() == 0
	})
	a.console.EndProgress()
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return fmt.Errorf("stopped waiting, but the jobs go on: %w", err)
	}
	a.console.Printf("%s", cli.Describe(counts))
	if counts.Dead > 0 {
		err = a.reportDead(ctx, in, batches)
	}
	if unsent := counts.Dead + counts.Expired + counts.Cancelled; unsent > 0 {
		return errors.Join(err, fmt.Errorf("%d of the jobs were not delivered", unsent))
	}
	return nil
}

func (a *app) count(ctx context.Context, batches map[jobfile.Batch]bool) (sum shaper.Counts, err error) {
	for batch := range batches {
		info, err := a.target.Batch(ctx, batch.Queue, batch.Name)
		if err != nil && !errors.Is(err, shaper.ErrBatchNotFound) { // its jobs were all known from elsewhere
			return sum, err
		}
		sum = cli.Sum(sum, info.Counts)
	}
	return sum, nil
}

// reportDead reads the file again to find each dead job's row.
func (a *app) reportDead(ctx context.Context, in *cli.Input, batches map[jobfile.Batch]bool) error {
	dead := map[[2]string]error{}
	for batch := range batches {
		for job, err := range a.target.DeadJobs(ctx, batch.Queue, shaper.DeadFilter{Batch: batch.Name}) {
			if err != nil {
				return err
			}
			dead[[2]string{batch.Queue, job.ID}] = errors.New("is dead: " + job.LastError())
		}
	}
	err := in.Each(ctx, func(row jobfile.Row) bool {
		if key := [2]string{row.Job.Queue, row.Job.ID}; row.Err == nil && dead[key] != nil {
			row.Err = dead[key]
			in.Fail(row)
			delete(dead, key)
		}
		return len(dead) > 0
	})
	for key, cause := range dead { // from a pipe, or from an earlier run's file
		in.FailJob(key[1], cause)
	}
	return err
}
