package shaper

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/hibiken/asynq"
)

// Outcome is how one attempt ended.
type Outcome string

const (
	// OutcomeDone is a success.
	OutcomeDone Outcome = "done"
	// OutcomeFailed is an error, a panic or a timeout. It uses up a retry.
	OutcomeFailed Outcome = "failed"
	// OutcomePermanent is asynq.SkipRetry.
	OutcomePermanent Outcome = "permanent"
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
	switch {
	case err == nil:
		return OutcomeDone, false
	case errors.Is(err, asynq.RevokeTask):
		return OutcomeRevoked, false
	case errors.Is(err, asynq.SkipRetry):
		return OutcomePermanent, false
	case cause != nil && !errors.Is(cause, errTimeout):
		return OutcomeInterrupted, true
	}
	return OutcomeFailed, cause != nil || errors.Is(err, errPanic)
}

// backoff doubles from 1s to at most 1h. Jitter keeps jobs that failed together
// from returning together.
func backoff(failures int, _ error) time.Duration {
	delay := min(time.Second<<min(failures-1, 12), time.Hour)
	return delay*3/4 + rand.N(delay/2) //nolint:gosec // Jitter need not be secret.
}
