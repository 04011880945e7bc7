package shaper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/store"
)

// State is where a job is in its life.
type State string

// A job ends Done, Dead, Expired or Cancelled. Scheduled covers both a delay and
// the pause before a retry.
const (
	Scheduled State = "scheduled"
	Waiting   State = "waiting"
	Running   State = "running"
	Done      State = "done"
	Dead      State = "dead"
	Expired   State = "expired"
	Cancelled State = "cancelled"
)

func (s State) unfinished() bool {
	return s == Scheduled || s == Waiting || s == Running
}

// JobInfo is a job as its queue knows it. Times that do not apply are zero.
type JobInfo struct {
	// Job gives its times as RunAt and ExpiresAt. Its Payload, Headers, Key and
	// Timeout are set only on request, and are gone once it is done, expired or
	// cancelled.
	Job
	State State
	// Attempts counts those that started, a running one too.
	Attempts int
	// Failures holds the last ten attempts that did not succeed, oldest first.
	Failures []Failure
	// Result is what the handler gave to [SetResult].
	Result []byte

	EnqueuedAt time.Time
	StartedAt  time.Time // of the latest attempt
	EndedAt    time.Time

	// WaitingFor and ETA are set by [Client.Job] for a job that has yet to start.
	// ETA is an estimate that assumes no new work. It is zero during a pause, while
	// the circuit is open, and while no worker runs.
	WaitingFor *Wait
	ETA        time.Time
}

// Failure is one attempt that did not succeed.
type Failure struct {
	At      time.Time `json:"at"`
	Outcome Outcome   `json:"outcome"`
	Error   string    `json:"error"`
	// MaybeTaken is true if the provider may have taken the job all the same.
	MaybeTaken bool `json:"maybe_taken"`
}

// LastError returns the error of the latest failed attempt, or "".
func (j JobInfo) LastError() string {
	if len(j.Failures) == 0 {
		return ""
	}
	return j.Failures[len(j.Failures)-1].Error
}

func jobInfo(queue string, r store.Record, body store.Body) JobInfo {
	info := JobInfo{
		Job: Job{
			Queue: queue, ID: r.ID, Type: r.Type, Tenant: r.Tenant, Batch: r.Batch,
			Priority: Priority(r.Priority), Cost: r.Cost, Retries: r.Retries,
			RunAt: r.Due.Time(), ExpiresAt: r.Expires.Time(),
			Payload: body.Payload, Headers: body.Headers, Key: body.Key, Timeout: store.Duration(body.Timeout),
		},
		State: State(r.State), Attempts: r.Attempts, Result: r.Result,
		EnqueuedAt: r.At.Time(), StartedAt: r.Start.Truncate(time.Millisecond), EndedAt: r.Ended.Time(),
	}
	for _, f := range r.History {
		info.Failures = append(info.Failures, Failure{At: f.At.Time(), Outcome: Outcome(f.Outcome), Error: f.Error, MaybeTaken: f.Unknown})
	}
	return info
}

// Job looks a job up, with its payload, why it waits and about when it will start.
func (c *Client) Job(ctx context.Context, queue, id string) (info JobInfo, err error) {
	err = c.on(ctx, queue, func(q store.Queue) error {
		if id == "" || checkName(id) != nil {
			return ErrJobNotFound
		}
		view, err := q.Inspect(ctx, store.Inspection{ID: id, Rivals: rivalSample})
		if err != nil || view.Job == nil {
			return cmp.Or(err, fmt.Errorf("%w %q", ErrJobNotFound, id))
		}
		body, err := q.Body(ctx, *view.Job)
		info = jobInfo(queue, *view.Job, body)
		if info.State == Waiting || info.State == Scheduled {
			info.WaitingFor, info.ETA = waitOf(view, info), etaOf(view, info)
		}
		return err
	})
	return info, err
}

// Await returns a job once it has ended, in whichever state. If ctx ends first the
// job goes on, and the error is the context's.
func (c *Client) Await(ctx context.Context, queue, id string) (info JobInfo, err error) {
	for pause := 5 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		records, err := c.store.Queue(queue).Records(ctx, []string{id})
		if err != nil || !State(records[0].State).unfinished() {
			return c.Job(ctx, queue, id) // which also words any error
		}
		if !sleep(ctx.Done(), pause) {
			return info, ctx.Err()
		}
	}
}

// Filter selects jobs to list.
type Filter struct {
	State State
	// Tenant selects one tenant's jobs if it is not nil.
	Tenant *string
	// Limit is the most jobs on a page: 100 unless set, and at most 1000.
	Limit int
	// Cursor is the Next of the page before.
	Cursor string
	// Payloads asks for each job's payload, at the price of a round trip each.
	Payloads bool
}

// Page is part of a list of jobs.
type Page struct {
	Jobs []JobInfo
	// Next is empty on the last page. Earlier pages may be short, or even empty.
	Next string
}

// List returns a page of the jobs in one state. Waiting jobs come tenant by
// tenant in the order they will start, scheduled ones by due time, and those that
// have ended newest first. Of done, expired and cancelled jobs it knows the latest
// 1000.
//
// Pages are no snapshot: while jobs change state, one may be missed or repeated.
func (c *Client) List(ctx context.Context, queue string, filter Filter) (page Page, err error) {
	if err := cmp.Or(
		decode.Under("state", oneOf(cmp.Or(filter.State, "none"), Scheduled, Waiting, Running, Done, Dead, Expired, Cancelled)),
		decode.Under("limit", inRange(filter.Limit, 1000)),
	); err != nil {
		return page, decode.Invalid(err)
	}
	err = c.on(ctx, queue, func(q store.Queue) error {
		if _, err := q.Inspect(ctx, store.Inspection{}); err != nil {
			return err
		}
		records, next, err := q.List(ctx, string(filter.State), filter.Tenant, filter.Cursor, cmp.Or(filter.Limit, 100))
		if errors.Is(err, store.ErrCursor) {
			return decode.Invalid(err)
		}
		page.Next = next
		for _, record := range records {
			var body store.Body
			if filter.Payloads && err == nil {
				body, err = q.Body(ctx, record)
			}
			page.Jobs = append(page.Jobs, jobInfo(queue, record, body))
		}
		return err
	})
	return page, err
}
