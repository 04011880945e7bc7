package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spillway-queue/spillway/internal/jobfile"
	"github.com/spillway-queue/spillway/shaper"
)

// saveUnsent writes what the embedded store would otherwise take with it.
func (a *app) saveUnsent(ctx context.Context) error {
	queues, err := a.client.Queues(ctx)
	left := 0
	for _, queue := range queues {
		info, queueErr := a.client.Queue(ctx, queue)
		left, err = left+info.Counts.Unfinished()+info.Counts.Dead, cmp.Or(err, queueErr)
	}
	if err != nil || left == 0 {
		return err
	}

	file, err := a.createUnsent()
	if err != nil {
		return fmt.Errorf("%d jobs are lost: %w", left, err)
	}
	out := bufio.NewWriter(file)
	for _, queue := range queues {
		for _, state := range []shaper.State{shaper.Running, shaper.Waiting, shaper.Scheduled, shaper.Dead} {
			err = errors.Join(err, a.writeJobs(ctx, out, queue, state))
		}
	}
	if err := errors.Join(err, out.Flush(), file.Close()); err != nil {
		return fmt.Errorf("write %s: %w", file.Name(), err)
	}
	a.log.Warn("wrote the unsent and dead jobs to a file; give it to --jobs to send them", "jobs", left, "file", file.Name())
	return nil
}

// createUnsent overwrites nothing, and falls back on the temporary folder rather
// than lose jobs.
func (a *app) createUnsent() (*os.File, error) {
	name := cmp.Or(a.Unsent, time.Now().Format("spillway-unsent-20060102-150405.jsonl"))
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		a.log.Warn("cannot write there, so using the temporary folder", "error", err)
		return os.CreateTemp("", "spillway-unsent-*.jsonl")
	}
	return file, nil
}

func (a *app) writeJobs(ctx context.Context, out io.Writer, queue string, state shaper.State) error {
	filter := shaper.Filter{State: state, Payloads: true}
	for {
		page, err := a.client.List(ctx, queue, filter)
		for _, job := range page.Jobs {
			err = cmp.Or(err, jobfile.Write(out, job.Job))
		}
		if filter.Cursor = page.Next; err != nil || page.Next == "" {
			return err
		}
	}
}
