package store

import (
	"context"
)

var (
	inspectScript = script("inspect")
	amendScript   = script("amend")
)

// Inspection is the request of lua/inspect.lua.
type Inspection struct {
	ID     string  `json:"id,omitempty"`
	Tenant *string `json:"tenant,omitempty"`
	Rivals int     `json:"rivals"`
}

// View is a queue at one instant.
type View struct {
	Now        Millis  `json:"now"`
	Queue      Scope   `json:"-"`
	Started    float64 `json:"started"`  // lifetime cost
	RunTime    float64 `json:"run_time"` // recent mean
	Tenants    int     `json:"tenants"`  // with waiting jobs
	Held       int     `json:"held"`     // tenants with a brake
	OldestWait float64 `json:"oldest_wait"`
	Workers    int     `json:"workers"`
	Slots      int     `json:"slots"`
	Rivals     []Scope `json:"-"`

	Tenant   Scope     `json:"-"`
	Job      *Record   `json:"-"`
	Ahead    int       `json:"ahead"`
	Obstacle *Obstacle `json:"obstacle"`
}

// Scope is the queue or a tenant.
type Scope struct {
	Name        string      `json:"name"`
	Paused      bool        `json:"paused"`
	Plan        string      `json:"plan"`
	Weight      float64     `json:"weight"`
	Source      string      `json:"source"`
	Concurrency int         `json:"concurrency"`
	MaxBacklog  int         `json:"max_backlog"`
	Hours       *HoursRule  `json:"hours"`
	Counts      Counts      `json:"counts"`
	Lanes       [3]Lane     `json:"lanes"` // high, normal, low
	Bucket      *BucketView `json:"bucket"`
	Quotas      []QuotaView `json:"quotas"`
	Brake       *BrakeView  `json:"brake"`
	StandsFor   float64     `json:"stands_for"` // how many tenants a rival represents
}

// Counts is the number of jobs in each state.
type Counts struct {
	Scheduled int `json:"scheduled"`
	Waiting   int `json:"waiting"`
	Running   int `json:"running"`
	Done      int `json:"done"`
	Dead      int `json:"dead"`
	Expired   int `json:"expired"`
	Cancelled int `json:"cancelled"`
}

// Lane is what waits at one priority.
type Lane struct {
	Jobs float64 `json:"jobs"`
	Cost float64 `json:"cost"`
}

// BucketView is a rate's state.
type BucketView struct {
	Name   string  `json:"name"`
	Rate   float64 `json:"rate"`
	Burst  int     `json:"burst"`
	Tokens float64 `json:"tokens"`
	FullAt Millis  `json:"full_at"`
}

// QuotaView is a quota's state.
type QuotaView struct {
	Rule     QuotaRule `json:"rule"`
	Used     int       `json:"used"`
	FreesAt  Millis    `json:"frees_at"` // when it first admits more than remains now
	ResetsAt Millis    `json:"resets_at"`
}

// BrakeView is the state of lua/includes/brake.lua.
type BrakeView struct {
	Kind   string  `json:"kind"`
	Reason string  `json:"reason"`
	Hold   Millis  `json:"hold"`
	Open   bool    `json:"open"`
	Rate   float64 `json:"rate"`
}

// Obstacle is the limit that holds a job longest.
type Obstacle struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Tenant bool   `json:"tenant"`
	Ends   Millis `json:"ends"`
}

// Inspect reads the queue.
func (q Queue) Inspect(ctx context.Context, request Inspection) (View, error) {
	var view View
	reply := read(q.run(ctx, inspectScript, request))
	reply.json(&view)
	if record := reply.text(); record != "" {
		view.Job = &Record{}
		*reply.err = view.Job.decode(request.ID, record)
	}
	reply.json(&view.Queue)
	reply.json(&view.Tenant)
	rivals := reply.list()
	view.Rivals = make([]Scope, len(rivals.items))
	for i := range view.Rivals {
		rivals.json(&view.Rivals[i])
	}
	return view, *reply.err
}

// Amendment is the request of lua/amend.lua.
type Amendment struct {
	Action string   `json:"action"`
	IDs    []string `json:"ids"`
	Only   string   `json:"only,omitempty"`
}

// Amend cancels, retries or deletes jobs. It returns the state that each was in,
// or "" for none.
func (q Queue) Amend(ctx context.Context, request Amendment) ([]string, error) {
	reply := read(q.run(ctx, amendScript, request))
	states := reply.texts()
	return states, *reply.err
}
