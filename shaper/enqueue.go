package shaper

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/store"
)

// One round trip carries at most this much, so that Redis is never held for long.
const (
	chunkJobs    = 2 * store.Steps
	chunkTenants = store.Steps / 2
	chunkBytes   = 2 << 20
)

// Receipt acknowledges a job.
type Receipt struct {
	ID string
	// Repeat is true if the queue already had the job, and nothing changed.
	Repeat bool
}

// EnqueueResult is what became of one job given to [Client.EnqueueMany].
type EnqueueResult struct {
	Receipt
	Err error
}

// Enqueue stores a job. Being over a rate or quota is no error: the job waits.
// Concurrent calls share round trips.
//
// A job that is turned away gives a [*RefusedError], [ErrConflict], [ErrInvalid],
// [ErrUnknownQueue] or [ErrRedisFull]. After any other error, such as a timeout,
// it may have been stored: enqueue it again with the receipt's ID to be sure of
// exactly one.
func (c *Client) Enqueue(ctx context.Context, job Job) (Receipt, error) {
	result := c.enqueue(ctx, []Job{job})[0]
	return result.Receipt, result.Err
}

// EnqueueMany stores jobs, for any queues, in order and up to 256 a round trip.
// It returns a result for each. The error is nil only if all were accepted, and
// otherwise wraps the first of theirs.
func (c *Client) EnqueueMany(ctx context.Context, jobs []Job) ([]EnqueueResult, error) {
	results := c.enqueue(ctx, jobs)
	failed, first := 0, 0
	for i, result := range slices.Backward(results) {
		if result.Err != nil {
			failed, first = failed+1, i
		}
	}
	if failed > 0 {
		return results, fmt.Errorf("%d of %d jobs were not accepted; jobs[%d]: %w", failed, len(jobs), first, results[first].Err)
	}
	return results, nil
}

// chunk is the jobs gathered for one queue.
type chunk struct {
	jobs    []store.NewJob
	results []*EnqueueResult
	tenants []string
	bytes   int
	// err stops the queue's later chunks: they would wait out the same outage
	// again, or overtake the jobs that failed.
	err error
}

func (ch *chunk) add(job Job, result *EnqueueResult) (full bool) {
	ch.jobs, ch.results, ch.bytes = append(ch.jobs, job.stored()), append(ch.results, result), ch.bytes+len(job.Payload)
	if !slices.Contains(ch.tenants, job.Tenant) {
		ch.tenants = append(ch.tenants, job.Tenant)
	}
	return len(ch.jobs) == chunkJobs || len(ch.tenants) == chunkTenants || ch.bytes >= chunkBytes
}

func (c *Client) enqueue(ctx context.Context, jobs []Job) []EnqueueResult {
	results, chunks := make([]EnqueueResult, len(jobs)), map[string]*chunk{}
	for i, job := range jobs {
		if results[i].Err = job.Validate(); results[i].Err != nil {
			continue
		}
		if chunks[job.Queue] == nil {
			chunks[job.Queue] = &chunk{}
		}
		if ch := chunks[job.Queue]; ch.add(job, &results[i]) {
			c.send(ctx, job.Queue, ch)
		}
	}
	for queue, ch := range chunks {
		c.send(ctx, queue, ch)
	}
	return results
}

func (c *Client) send(ctx context.Context, queue string, ch *chunk) {
	var verdicts []store.Verdict
	if ch.err == nil && len(ch.jobs) > 0 {
		ch.err = c.on(ctx, queue, func(q store.Queue) (err error) {
			verdicts, err = q.Enqueue(ctx, ch.jobs)
			return err
		})
	}
	for i, result := range ch.results {
		result.ID, result.Err = ch.jobs[i].ID, ch.err
	}
	for i, verdict := range verdicts {
		ch.results[i].apply(verdict, ch.jobs[i].Named)
		if verdict.Unconfirmed != nil {
			ch.results[i].Err = fmt.Errorf("queue %q: %w", queue, verdict.Unconfirmed)
			ch.err = fmt.Errorf("queue %q: not sent, as too few replicas confirmed the jobs before it", queue)
		}
	}
	ch.jobs, ch.results, ch.tenants, ch.bytes = ch.jobs[:0], ch.results[:0], ch.tenants[:0], 0
}

func (r *EnqueueResult) apply(verdict store.Verdict, named bool) {
	switch verdict.Reason {
	case "":
	case "repeat":
		r.Repeat = named // a generated id can only repeat because go-redis sent it again
	case "conflict":
		r.Err = fmt.Errorf("id %q: %w", r.ID, ErrConflict)
	case "type":
		r.Err = decode.Invalid(decode.Under("type", errors.New("is missing, and the queue has no default")))
	default:
		r.Err = &RefusedError{
			Reason: Refusal(verdict.Reason), Limit: verdict.Limit,
			Scope: scopeOf(verdict.Tenant), RetryAfter: store.Duration(verdict.RetryAfter),
		}
	}
}
