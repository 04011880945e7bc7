package shaper

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spillway-queue/spillway/internal/store"
)

const listedBatches = 20

// BatchInfo is a batch at one instant.
type BatchInfo struct {
	Name      string
	CreatedAt time.Time
	// Counts has each id once: one that is cancelled and enqueued again no longer
	// counts as cancelled.
	Counts Counts
	// Tenant is the one that all its jobs have, or nil.
	Tenant *string
	// Cancelling is true while the counts catch up with [Client.CancelBatch].
	Cancelling bool
	// TimeToFinish estimates how long until its last job starts. It is nil
	// when [Status.TimeToDrain] would be.
	TimeToFinish *time.Duration
}

// Batch reads a batch. A batch exists, and knows its ids, from its first job until
// 24 hours after its last has ended, and for as long as it has dead jobs. To retry
// those, give its name to [Client.RetryDead].
func (c *Client) Batch(ctx context.Context, queue, batch string) (info BatchInfo, err error) {
	err = c.on(ctx, queue, func(q store.Queue) error {
		found, err := readBatches(ctx, q, batch)
		if err != nil || len(found) == 0 {
			return cmp.Or(err, fmt.Errorf("%w %.80q", ErrBatchNotFound, batch))
		}
		info = found[0]
		return nil
	})
	return info, err
}

// Batches reads up to 20 batches, newest first. It prefers those that have yet to
// finish.
func (c *Client) Batches(ctx context.Context, queue string) (batches []BatchInfo, err error) {
	err = c.on(ctx, queue, func(q store.Queue) error {
		names, err := q.BatchNames(ctx, listedBatches)
		if err == nil {
			batches, err = readBatches(ctx, q, names...)
		}
		return err
	})
	slices.SortStableFunc(batches, func(a, b BatchInfo) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return batches, err
}

// CancelBatch stops a batch at once, however large it is. Running jobs finish, but
// are not retried. The cancelled ids can be used again, and jobs enqueued after the
// call are not affected.
//
// It then clears the jobs away in short steps, until that is done or ctx ends.
// Workers do the rest.
func (c *Client) CancelBatch(ctx context.Context, queue, batch string) error {
	return c.on(ctx, queue, func(q store.Queue) error {
		if checkName(batch) != nil {
			return ErrBatchNotFound
		}
		if found, err := q.CancelBatch(ctx, batch); err != nil || !found {
			return cmp.Or(err, fmt.Errorf("%w %q", ErrBatchNotFound, batch))
		}
		for cancelling := true; cancelling; {
			_, sweepErr := q.Sweep(ctx, time.Time{})
			found, err := q.Batches(ctx, batch)
			cancelling = sweepErr == nil && err == nil && len(found) > 0 && found[0].Cursor != ""
		}
		return nil
	})
}

func readBatches(ctx context.Context, q store.Queue, names ...string) ([]BatchInfo, error) {
	batches, err := q.Batches(ctx, names...)
	if err == nil && len(batches) == 0 {
		_, err = q.Inspect(ctx, store.Inspection{}) // it may be the queue that is unknown
	}
	infos := make([]BatchInfo, len(batches))
	for i, b := range batches {
		infos[i] = BatchInfo{Name: b.Name, CreatedAt: b.At.Time(), Counts: Counts(b.Counts), Tenant: b.Tenant, Cancelling: b.Cursor != ""}
		var wait time.Duration
		if b.Waiting+b.Scheduled > 0 && err == nil {
			wait, err = timeToFinish(ctx, q, b)
		}
		infos[i].TimeToFinish = ifKnown(wait)
	}
	return infos, err
}

// timeToFinish goes by the batch's newest job where all are in one lane, and
// otherwise by the whole queue.
func timeToFinish(ctx context.Context, q store.Queue, b store.Batch) (time.Duration, error) {
	view, err := q.Inspect(ctx, store.Inspection{ID: b.Last, Rivals: rivalSample})
	if err != nil {
		return 0, err
	}
	last := jobInfo("", *cmp.Or(view.Job, &store.Record{}), store.Body{})
	if last.State == Scheduled || (last.State == Waiting && b.Tenant != nil && b.Priority != "") {
		if eta := etaOf(view, last); !eta.IsZero() {
			return eta.Sub(view.Now.Time()), nil
		}
		return unknowable, nil
	}
	return queueDrain(view), nil
}
