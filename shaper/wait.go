package shaper

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spillway-queue/spillway/internal/store"
)

// LimitKind is a kind of thing that holds jobs back.
type LimitKind string

// These are named after the policy's keys.
const (
	LimitRate        LimitKind = "rate"
	LimitQuota       LimitKind = "quota"
	LimitHours       LimitKind = "hours"
	LimitConcurrency LimitKind = "concurrency"
	LimitBacklog     LimitKind = "max_backlog"
)

const (
	// LimitPaused is a pause of the queue or the tenant.
	LimitPaused LimitKind = "paused"
	// LimitHold is backing off from the provider. Limit is a [HoldKind].
	LimitHold LimitKind = "hold"
	// LimitSchedule is the job's own Delay or RunAt.
	LimitSchedule LimitKind = "schedule"
	// LimitBackoff is the pause before a retry.
	LimitBackoff LimitKind = "backoff"
	// LimitTurn means that no limit is reached, but other jobs come first.
	LimitTurn LimitKind = "turn"
	// LimitWorker means that no worker is running, or none has a free slot.
	LimitWorker LimitKind = "worker"
)

// Wait says why a job has not started: of all that holds it, what holds it longest.
type Wait struct {
	Kind LimitKind `json:"kind"`
	// Scope is whose limit it is, and Limit is in the policy's words: "5000/day".
	Scope Scope  `json:"scope,omitempty"`
	Limit string `json:"limit,omitempty"`
	// Reason is the error that caused a hold.
	Reason string `json:"reason,omitempty"`
	// Until is when that limit next admits such a job, if that is known. Other
	// jobs may be ahead of this one.
	Until time.Time `json:"until,omitzero"`
}

// String gives, for example, "tenant quota 5000/day until 2027-01-01T00:00:00Z".
func (w Wait) String() string {
	text := describe([]string{string(w.Scope), string(w.Kind), w.Limit}, "")
	if w.Until.IsZero() {
		return text
	}
	return fmt.Sprintf("%s until %s", text, w.Until.Format(time.RFC3339))
}

func waitOf(view store.View, job JobInfo) *Wait {
	switch o := view.Obstacle; {
	case job.State == Scheduled && job.Attempts > 0:
		return &Wait{Kind: LimitBackoff, Until: job.RunAt}
	case job.State == Scheduled:
		return &Wait{Kind: LimitSchedule, Until: job.RunAt}
	case o != nil:
		wait := &Wait{Kind: LimitKind(o.Kind), Scope: scopeOf(o.Tenant), Limit: o.Name, Until: o.Ends.Time()}
		if brake := cmp.Or(view.Queue.Brake, view.Tenant.Brake); wait.Kind == LimitHold && brake != nil {
			wait.Reason = brake.Reason
		}
		return wait
	case view.Queue.Counts.Running >= view.Slots:
		return &Wait{Kind: LimitWorker}
	}
	return &Wait{Kind: LimitTurn}
}
