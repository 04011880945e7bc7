package shaper

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/store"
)

// DeadFilter selects dead jobs. The zero DeadFilter selects them all.
type DeadFilter struct {
	Tenant *string `json:"tenant,omitempty"`
	Batch  string  `json:"batch,omitempty"`
	// Since and Until bound the time of death.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Outcome is that of the last attempt.
	Outcome Outcome `json:"outcome,omitempty"`
	// MaybeTaken selects by whether the provider may have taken any recorded
	// attempt. False selects the jobs that are safe to send again.
	MaybeTaken *bool `json:"maybe_taken,omitempty"`
}

func (f DeadFilter) selects(r store.Record) bool {
	taken := slices.ContainsFunc(r.History, func(f store.Failure) bool { return f.Unknown })
	return (f.Tenant == nil || *f.Tenant == r.Tenant) &&
		(f.Batch == "" || f.Batch == r.Batch) &&
		(f.Outcome == "" || len(r.History) > 0 && f.Outcome == Outcome(r.History[len(r.History)-1].Outcome)) &&
		(f.MaybeTaken == nil || *f.MaybeTaken == taken)
}

// RetryDead does [Client.Retry] for the selected jobs, oldest first, and returns
// how many there were. It works in short steps, and after an error can be called
// again for the rest.
func (c *Client) RetryDead(ctx context.Context, queue string, filter DeadFilter) (int, error) {
	return c.amendDead(ctx, queue, filter, "retry")
}

// DeleteDead is like [Client.RetryDead], but deletes the jobs.
func (c *Client) DeleteDead(ctx context.Context, queue string, filter DeadFilter) (int, error) {
	return c.amendDead(ctx, queue, filter, "delete")
}

// DeadJobs yields the selected jobs, oldest first and without their payloads. An
// error is the last thing that it yields.
func (c *Client) DeadJobs(ctx context.Context, queue string, filter DeadFilter) iter.Seq2[JobInfo, error] {
	return func(yield func(JobInfo, error) bool) {
		more := true
		err := c.walkDead(ctx, queue, filter, false, func(_ store.Queue, records []store.Record) (bool, error) {
			for i := 0; i < len(records) && more; i++ {
				more = yield(jobInfo(queue, records[i], store.Body{}), nil)
			}
			return more, nil
		})
		if err != nil && more {
			yield(JobInfo{}, err)
		}
	}
}

func (c *Client) amendDead(ctx context.Context, queue string, filter DeadFilter, action string) (n int, err error) {
	err = c.walkDead(ctx, queue, filter, true, func(q store.Queue, records []store.Record) (bool, error) {
		request := store.Amendment{Action: action, Only: string(Dead)}
		for _, r := range records {
			request.IDs = append(request.IDs, r.ID)
		}
		states, err := q.Amend(ctx, request)
		n += len(slices.DeleteFunc(states, func(was string) bool { return State(was) != Dead }))
		return true, err
	})
	return n, err
}

func (c *Client) onDead(ctx context.Context, queue string, filter DeadFilter, call func(store.Queue) error) error {
	outcomes := []Outcome{OutcomeFailed, OutcomePermanent, OutcomeDeferred, OutcomeThrottled, OutcomeBroken, OutcomeInterrupted, OutcomeCrashed}
	if err := oneOf(filter.Outcome, outcomes...); err != nil {
		return decode.Invalid(decode.Under("outcome", err))
	}
	return c.on(ctx, queue, call)
}

// walkDead visits the selected jobs a piece at a time. It stops at those that died
// after it began, or a job that is retried and dies again would keep it going.
func (c *Client) walkDead(ctx context.Context, queue string, filter DeadFilter, removes bool, visit func(store.Queue, []store.Record) (more bool, err error)) error {
	return c.onDead(ctx, queue, filter, func(q store.Queue) error {
		view, err := q.Inspect(ctx, store.Inspection{})
		from, to := store.At(filter.Since), min(view.Now, cmp.Or(store.At(filter.Until), view.Now))
		for skip, more := 0, true; more && err == nil; {
			var piece, selected []store.Record
			piece, err = q.Dead(ctx, from, to, skip)
			more = len(piece) == store.Steps
			for _, r := range slices.DeleteFunc(piece, func(r store.Record) bool { return State(r.State) != Dead }) {
				if r.Ended > from && r.Ended <= to { // so that skip stays small
					from, skip = r.Ended, 0
				}
				chosen := filter.selects(r)
				if chosen {
					selected = append(selected, r)
				}
				if !chosen || !removes {
					skip++
				}
			}
			if len(selected) > 0 && err == nil {
				wanted, visitErr := visit(q, selected)
				more, err = more && wanted, visitErr
			}
		}
		return err
	})
}
