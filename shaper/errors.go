package shaper

import (
	"errors"
	"fmt"
	"time"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/store"
)

var (
	// ErrInvalid marks a job, policy or config that is wrong in itself, so that
	// trying again will not help.
	ErrInvalid = decode.ErrInvalid
	// ErrUnknownQueue means that no worker has declared the queue. The error
	// names the queues that exist.
	ErrUnknownQueue = store.ErrNoQueue
	// ErrConflict means that the id belongs to a job with another tenant or payload.
	ErrConflict = errors.New("the id belongs to a job with another tenant or payload")
	// ErrJobNotFound means that the job never existed, was deleted, or finished
	// longer ago than the queue's retention.
	ErrJobNotFound = errors.New("no such job")
	// ErrBatchNotFound means that no job named the batch, or that its last job
	// ended over 24 hours ago.
	ErrBatchNotFound = errors.New("no such batch")
	// ErrJobState means that the job is in a state which the call does not apply to.
	ErrJobState = errors.New("wrong job state")
	// ErrRedisFull means that Redis has reached maxmemory, and this call stored
	// nothing. An earlier call may have stored the same job.
	ErrRedisFull = store.ErrFull
	// ErrNotReplicated means that the job is stored, but fewer than [Config.Replicas]
	// confirmed it. Enqueue it again with the same id until they do.
	ErrNotReplicated = store.ErrNotReplicated
	// ErrNewerFormat means that a newer release has written the queue.
	ErrNewerFormat = store.ErrFormat
)

// RefusedError means that a limit of the queue kept a job out.
type RefusedError struct {
	Reason Refusal
	// Limit is in the policy's words, such as "1/min".
	Limit string
	// Scope is whose limit it is.
	Scope Scope
	// RetryAfter is when to try again: exact for RefusedPerKey, a hint for
	// RefusedBacklog, and zero for RefusedCost, which never passes.
	RetryAfter time.Duration
}

// Refusal is the kind of limit that refused a job.
type Refusal string

// The job's key was used too recently; the backlog is full; or the job costs
// more than a whole quota.
const (
	RefusedPerKey  Refusal = "per_key"
	RefusedBacklog Refusal = "backlog"
	RefusedCost    Refusal = "cost"
)

func (e *RefusedError) Error() string {
	if e.Reason == RefusedCost {
		return fmt.Sprintf("refused: its cost can never fit the %s's quota of %s", e.Scope, e.Limit)
	}
	cause := fmt.Sprintf("the %s's backlog is at its max_backlog of %s", e.Scope, e.Limit)
	if e.Reason == RefusedPerKey {
		cause = "its key has reached the per_key limit of " + e.Limit
	}
	return fmt.Sprintf("refused: %s; try again in %s", cause, e.RetryAfter)
}
