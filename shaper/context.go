package shaper

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/spillway-queue/spillway/internal/decode"
)

// MaxResult is the size in bytes of the largest result.
const MaxResult = 64 << 10

type attemptKey struct{}

var errNoJob = errors.New("shaper: the context is not a handler's")

// JobFromContext returns the job that a handler is running. Its Attempts is 1 on
// the first attempt. In any other context it returns false.
func JobFromContext(ctx context.Context) (JobInfo, bool) {
	a, ok := ctx.Value(attemptKey{}).(*attempt)
	if !ok {
		return JobInfo{}, false
	}
	return jobInfo(a.queue, a.job.Record, a.job.Body), true
}

// SetResult keeps up to [MaxResult] bytes with the handler's job, for
// [Client.Job] to return. It is kept after a failure too, so a later attempt can
// read how far an earlier one got.
func SetResult(ctx context.Context, result []byte) error {
	if len(result) > MaxResult {
		return decode.Invalid(fmt.Errorf("shaper: the result is %d bytes, want at most 64 KiB", len(result)))
	}
	return amendAttempt(ctx, func(a *attempt) { a.result = bytes.Clone(result) })
}

// SetCost reports what the handler's attempt really used, such as a model's
// tokens. When the handler returns, the difference from the job's Cost is charged
// or refunded.
//
// Quotas always take a refund. A rate takes it only if no later job has been given
// a slot, since those were spaced around this one.
func SetCost(ctx context.Context, cost int) error {
	if cost < 0 || cost > maxCost {
		return decode.Invalid(fmt.Errorf("shaper: the cost is %d, want 0 to %d", cost, maxCost))
	}
	return amendAttempt(ctx, func(a *attempt) { a.cost = &cost })
}

func amendAttempt(ctx context.Context, change func(*attempt)) error {
	a, ok := ctx.Value(attemptKey{}).(*attempt)
	if !ok {
		return errNoJob
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	change(a)
	return nil
}
