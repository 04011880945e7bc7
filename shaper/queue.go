package shaper

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/spillway-queue/spillway/internal/store"
)

// Counts is the number of jobs in each state. Done, Expired and Cancelled are
// lifetime totals, which only a queue keeps; the others are current.
type Counts struct {
	Scheduled int `json:"scheduled"`
	Waiting   int `json:"waiting"`
	Running   int `json:"running"`
	Done      int `json:"done"`
	Dead      int `json:"dead"`
	Expired   int `json:"expired"`
	Cancelled int `json:"cancelled"`
}

// Unfinished returns the number of jobs that have yet to end.
func (c Counts) Unfinished() int {
	return c.Scheduled + c.Waiting + c.Running
}

// Status is the state of a queue or of one tenant.
type Status struct {
	Counts Counts
	Paused bool
	// PerSecond is its rate, or 0 if it has none.
	PerSecond float64
	// Hold is nil unless it is backing off from the provider.
	Hold *Hold
	// Limits has an entry for each rate, quota, concurrency and max_backlog in force.
	Limits []Usage
	// TimeToDrain estimates how long until the last waiting job starts. It is
	// nil if that cannot be told: during a pause, while the circuit is open,
	// or while no worker runs.
	TimeToDrain *time.Duration
}

// EffectiveRate returns the cost per second allowed now, after any pause or hold.
func (s Status) EffectiveRate() (perSecond float64, limited bool) {
	switch {
	case s.Paused, s.Hold != nil && (s.Hold.Probing || !s.Hold.Until.IsZero()):
		return 0, true
	case s.Hold != nil:
		return s.Hold.PerSecond, true
	}
	return s.PerSecond, s.PerSecond > 0
}

// Usage is how much of one limit is taken.
type Usage struct {
	Kind LimitKind `json:"kind"`
	// Limit is in the policy's words, such as "5000/day".
	Limit string `json:"limit"`
	// Size is the limit as a number. For a rate it is the burst.
	Size      int `json:"size"`
	Used      int `json:"used"`
	Remaining int `json:"remaining"`
	// ResetsAt is when all of a rate or quota is free again, if nothing more starts.
	ResetsAt time.Time `json:"resets_at,omitzero"`
}

// QueueInfo is a queue at one instant.
type QueueInfo struct {
	Name string
	// At is the instant, by Redis's clock.
	At time.Time
	Status
	// Workers is the number of live workers.
	Workers int
	// Tenants is the number of tenants with waiting jobs.
	Tenants int
	// HeldTenants is the number of tenants with a [Hold].
	HeldTenants int
	// OldestWait is about how long the longest-waiting job has waited.
	OldestWait time.Duration
	// Started is the lifetime cost of attempts, each counted when it ends. Its slope
	// is the actual rate.
	Started int
}

// Queue reads a queue's counts and usage. Its price does not grow with the backlog.
func (c *Client) Queue(ctx context.Context, queue string) (info QueueInfo, err error) {
	err = c.on(ctx, queue, func(q store.Queue) error {
		view, err := q.Inspect(ctx, store.Inspection{Rivals: rivalSample})
		info = QueueInfo{
			Name: queue, At: view.Now.Time(), Status: statusOf(view.Queue, view.Now, queueDrain(view)),
			Workers: view.Workers, Tenants: view.Tenants, Started: int(view.Started),
			HeldTenants: view.Held, OldestWait: store.Duration(view.OldestWait),
		}
		return err
	})
	return info, err
}

// Pause stops a queue from starting jobs. It still takes new ones, and they still
// expire.
func (c *Client) Pause(ctx context.Context, queue string) error {
	return c.on(ctx, queue, func(q store.Queue) error { return q.Pause(ctx, nil, true) })
}

// Resume undoes [Client.Pause].
func (c *Client) Resume(ctx context.Context, queue string) error {
	return c.on(ctx, queue, func(q store.Queue) error { return q.Pause(ctx, nil, false) })
}

func statusOf(scope store.Scope, now store.Millis, drain time.Duration) Status {
	status := Status{Counts: Counts(scope.Counts), Paused: scope.Paused, Hold: holdOf(scope.Brake, now), TimeToDrain: ifKnown(drain)}
	add := func(kind LimitKind, name string, size, used int, resets store.Millis) {
		if size > 0 {
			status.Limits = append(status.Limits, Usage{kind, name, size, used, max(0, size-used), resets.Time()})
		}
	}
	if b := scope.Bucket; b != nil {
		status.PerSecond = math.Round(b.Rate*1e15) / 1e12 // as it was before it was stored per ms
		add(LimitRate, b.Name, b.Burst, b.Burst-int(max(0, b.Tokens)), b.FullAt)
	}
	for _, q := range scope.Quotas {
		add(LimitQuota, q.Rule.Name, q.Rule.Limit, q.Used, q.ResetsAt)
	}
	add(LimitConcurrency, strconv.Itoa(scope.Concurrency), scope.Concurrency, scope.Counts.Running, 0)
	add(LimitBacklog, strconv.Itoa(scope.MaxBacklog), scope.MaxBacklog, scope.Counts.Waiting+scope.Counts.Scheduled, 0)
	return status
}
