package shaper

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/decode"
)

// Outcome is how one attempt ended.
type Outcome string

const (
	// OutcomeDone is a success.
	OutcomeDone Outcome = "done"
	// OutcomeFailed is an error, a panic or a timeout. It uses up a retry.
	OutcomeFailed Outcome = "failed"
	// OutcomePermanent is [Permanent] or asynq.SkipRetry.
	OutcomePermanent Outcome = "permanent"
	// OutcomeDeferred is [RetryAt].
	OutcomeDeferred Outcome = "deferred"
	// OutcomeThrottled is [Throttled].
	OutcomeThrottled Outcome = "throttled"
	// OutcomeBroken is [ErrAccountBroken].
	OutcomeBroken Outcome = "broken"
	// OutcomeRevoked is asynq.RevokeTask.
	OutcomeRevoked Outcome = "revoked"
	// OutcomeInterrupted is a handler stopped by a shutdown or a lost lease.
	OutcomeInterrupted Outcome = "interrupted"
	// OutcomeCrashed is a worker that stopped renewing its lease. The fifth
	// leaves the job dead.
	OutcomeCrashed Outcome = "crashed"
	// OutcomeReturned is a job handed back unsent, as its worker missed its slot.
	// It does not count as an attempt.
	OutcomeReturned Outcome = "returned"
)

// A handler returns these, or the errors of [Permanent], [Throttled] and
// [RetryAt], alone or wrapped with %w.
var (
	// ErrAccountBroken means that no job can succeed until someone acts: a revoked
	// key, or no balance. It opens the circuit, and uses up no retry.
	ErrAccountBroken = errors.New("the provider account is unusable")
	// ErrMaybeTaken marks a failure after which the provider may have the job all
	// the same, such as a connection lost after sending. [Policy.OnUnknown] decides
	// whether it is retried.
	ErrMaybeTaken = errors.New("the provider may have taken it")
)

// Permanent marks err as one that no retry can mend, so that the job goes dead.
func Permanent(err error) error {
	return decode.Mark(cmp.Or(err, asynq.SkipRetry), asynq.SkipRetry)
}

// Throttled means that the provider asked for a slower pace. All workers hold the
// queue, or the tenant, for wait (at most 24h), and then go on at half the rate,
// which climbs back. A wait of zero means that the provider named none. The job
// keeps its place and its retries.
func Throttled(wait time.Duration) error {
	return &waitError{OutcomeThrottled, min(max(0, wait), Day)}
}

// RetryAt means that this job alone must wait, as when one phone has had too many
// messages. It uses up no retry.
func RetryAt(t time.Time) error {
	return &waitError{OutcomeDeferred, min(max(errorPause, time.Until(t)), maxSpan)}
}

type waitError struct {
	outcome Outcome
	wait    time.Duration
}

func (e *waitError) Error() string {
	if e.wait == 0 {
		return string(e.outcome)
	}
	return fmt.Sprintf("%s for %s", e.outcome, e.wait.Round(errorPause))
}

// OutcomeOf returns what a handler's error means to a worker, for middleware and tests.
func OutcomeOf(err error) Outcome {
	waiting, waits := errors.AsType[*waitError](err)
	switch {
	case err == nil:
		return OutcomeDone
	case errors.Is(err, asynq.RevokeTask):
		return OutcomeRevoked
	case errors.Is(err, asynq.SkipRetry):
		return OutcomePermanent
	case errors.Is(err, ErrAccountBroken):
		return OutcomeBroken
	case waits:
		return waiting.outcome
	}
	return OutcomeFailed
}

// The causes with which a handler's context ends.
var (
	errTimeout   = errors.New("timed out")
	errShutdown  = errors.New("the worker shut down")
	errLeaseLost = errors.New("the worker lost its lease")
)

var errPanic = errors.New("panic")

// judge names the outcome of a handler that returned err, given why its context
// ended, if it did. Unknown means that the provider may have taken the job.
func judge(err, cause error) (outcome Outcome, unknown bool) {
	outcome, unknown = OutcomeOf(err), errors.Is(err, ErrMaybeTaken)
	switch {
	case outcome != OutcomeFailed:
		return outcome, unknown
	case cause != nil && !errors.Is(cause, errTimeout):
		return OutcomeInterrupted, true
	}
	return OutcomeFailed, unknown || cause != nil || errors.Is(err, errPanic)
}

func steadyBackoff(failures int, _ error) time.Duration {
	return min(time.Second<<min(failures-1, 12), time.Hour)
}

// backoff adds jitter, which keeps jobs that failed together from returning together.
func backoff(failures int, err error) time.Duration {
	delay := steadyBackoff(failures, err)
	return delay*3/4 + rand.N(delay/2) //nolint:gosec // Jitter need not be secret.
}
