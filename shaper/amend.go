package shaper

import (
	"context"
	"fmt"
	"slices"

	"github.com/spillway-queue/spillway/internal/store"
)

// Cancel ends a scheduled or waiting job, and frees its id. A job that is running
// or has ended otherwise gives [ErrJobState].
func (c *Client) Cancel(ctx context.Context, queue, id string) error {
	return c.amend(ctx, queue, id, "cancel", Scheduled, Waiting, Cancelled)
}

// Retry sends a dead job to the back of its lane with all its retries, or makes a
// scheduled one due now. Either passes the limits like any other job.
func (c *Client) Retry(ctx context.Context, queue, id string) error {
	return c.amend(ctx, queue, id, "retry", Dead, Scheduled, Waiting, Running)
}

// Delete forgets a job and its id. One that had yet to start counts as cancelled.
// A running job gives [ErrJobState].
func (c *Client) Delete(ctx context.Context, queue, id string) error {
	return c.amend(ctx, queue, id, "delete", Scheduled, Waiting, Done, Dead, Expired, Cancelled)
}

// amend also accepts the state that an action leads to, so that it is safe to repeat.
func (c *Client) amend(ctx context.Context, queue, id, action string, accepted ...State) error {
	return c.on(ctx, queue, func(q store.Queue) error {
		if checkName(id) != nil {
			return ErrJobNotFound
		}
		was, err := q.Amend(ctx, store.Amendment{Action: action, IDs: []string{id}})
		switch {
		case err != nil:
			return err
		case was[0] == "":
			return fmt.Errorf("%w %q", ErrJobNotFound, id)
		case !slices.Contains(accepted, State(was[0])):
			return fmt.Errorf("%w: cannot %s %q, which is %s", ErrJobState, action, id, was[0])
		}
		return nil
	})
}
