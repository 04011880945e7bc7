package jobfile

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/spillway-queue/spillway/shaper"
)

// enqueue reads in one goroutine and sends in another. A chunk is whatever has been
// read by the time the last has gone, so a slow pipe's jobs do not wait for more.
func (l *Loader) enqueue(ctx context.Context, file io.Reader) (summary Summary, err error) {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	rows, room := make(chan Row, chunkJobs), semaphore.NewWeighted(2*chunkBytes)
	var readErr error
	go func() {
		defer close(rows)
		readErr = l.Read(reading, "enqueueing", file, func(r Row) bool {
			if room.Acquire(reading, int64(len(r.Job.Payload))) != nil {
				return false
			}
			select {
			case rows <- r:
				return true
			case <-reading.Done():
				return false
			}
		})
	}()

	last := 0
	summary.Batches = map[Batch]bool{}
	for {
		var chunk []Row
		select {
		case first, open := <-rows:
			if !open {
				return summary, stoppedAfter(last, readErr)
			}
			chunk = append(chunk, first)
		case <-ctx.Done():
			return summary, stoppedAfter(last, ctx.Err())
		}
		for len(chunk) < chunkJobs && len(rows) > 0 {
			chunk = append(chunk, <-rows)
		}
		err, last = l.send(ctx, chunk, &summary), chunk[len(chunk)-1].Line
		if err != nil {
			return summary, stoppedAfter(last, err)
		}
		for _, r := range chunk {
			room.Release(int64(len(r.Job.Payload)))
		}
	}
}

func stoppedAfter(line int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; nothing after line %d was enqueued", err, line)
}

// send returns an error if the target is out of order.
func (l *Loader) send(ctx context.Context, chunk []Row, summary *Summary) (fatal error) {
	var jobs []shaper.Job
	for _, r := range chunk {
		if r.Err == nil {
			jobs = append(jobs, r.Job)
		}
	}
	results, _ := l.Target.EnqueueMany(ctx, jobs) // each result has its own error
	for _, r := range chunk {
		var result shaper.EnqueueResult
		if result.Err = r.Err; r.Err == nil {
			result, results = results[0], results[1:]
			if err := outage(result.Err); err != nil {
				fatal = err
				if !errors.Is(err, shaper.ErrRedisFull) {
					result.Err = fmt.Errorf("not acknowledged, and may or may not be enqueued: %w", err)
				}
			}
		}
		switch summary.Rows++; {
		case result.Err != nil:
			summary.Failed++
			r.Err = result.Err
			l.Problem(r)
		case result.Repeat:
			summary.Repeats++
		default:
			summary.Enqueued++
		}
		if result.Err == nil && r.Job.Batch != "" {
			summary.Batches[Batch{r.Job.Queue, r.Job.Batch}] = true
		}
	}
	return fatal
}
