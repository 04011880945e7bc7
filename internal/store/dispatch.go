package store

import (
	"cmp"
	"context"
	"time"
)

var (
	claimScript = script("claim")
	renewScript = script("renew")
	sweepScript = script("sweep")
)

// Lost stands in Claimed.Settled for a report whose lease no longer held.
const Lost = "lost"

// Lease is a worker's hold on a job.
type Lease struct {
	ID    string `json:"id"`
	Token string `json:"lease"`
}

// Report tells how an attempt ended. lua/includes/settle.lua acts on it.
type Report struct {
	Lease
	Outcome string  `json:"outcome"`
	Error   string  `json:"error,omitempty"`
	Unknown bool    `json:"unknown,omitempty"`
	Delay   float64 `json:"delay,omitempty"`
	Wait    float64 `json:"wait,omitempty"`
	Ran     float64 `json:"ran,omitempty"`
	Cost    *int    `json:"cost,omitempty"`
	Result  []byte  `json:"result,omitempty"`
}

// Claim is the request of lua/claim.lua.
type Claim struct {
	Worker   string   `json:"worker"`
	Sequence int64    `json:"sequence"`
	Reports  []Report `json:"reports,omitempty"`
	Want     int      `json:"want"`
	Lead     float64  `json:"lead"`
	Horizon  float64  `json:"horizon"`
	Slack    float64  `json:"slack"`
	Lease    float64  `json:"lease"`
}

// Claimed is the reply to a Claim. Its times are Redis's; zero is never.
type Claimed struct {
	Now, Again, Due time.Time
	Timeout         time.Duration
	Timed, Replayed bool
	Settled         []string
	Grants          []Job
}

// Claim settles attempts and leases jobs.
func (q Queue) Claim(ctx context.Context, claim Claim) (Claimed, error) {
	reply := read(q.run(ctx, claimScript, claim))
	claimed := Claimed{
		Now: reply.micros(), Again: reply.micros(), Due: reply.micros(),
		Timeout: time.Duration(reply.int()) * time.Millisecond,
		Timed:   reply.bool(), Replayed: reply.bool(),
		Settled: reply.list().texts(),
	}
	grants := reply.list()
	claimed.Grants = make([]Job, len(grants.items)/3)
	for i := range claimed.Grants {
		job := &claimed.Grants[i]
		if id, record, body := grants.text(), grants.text(), grants.text(); *reply.err == nil {
			*reply.err = cmp.Or(job.decode(id, record), job.Body.decode(body))
		}
	}
	return claimed, *reply.err
}

// Renew extends leases, and returns the indexes of those that are lost.
func (q Queue) Renew(ctx context.Context, leases []Lease, length time.Duration) (lost []int, err error) {
	request := struct {
		Leases []Lease `json:"leases"`
		Length float64 `json:"length"`
	}{leases, Span(length)}
	reply := read(q.run(ctx, renewScript, request))
	for reply.more() {
		lost = append(lost, int(reply.int()))
	}
	return lost, *reply.err
}

// Swept is the reply of lua/sweep.lua.
type Swept struct {
	Now, Again time.Time
	Lapsed     int
}

// Sweep takes one bounded step of the work that time brings. It takes back only the
// leases that had ended by a time, and with the zero time none.
func (q Queue) Sweep(ctx context.Context, lapsedBy time.Time) (Swept, error) {
	reply := read(q.run(ctx, sweepScript, struct {
		LapsedBy Millis `json:"lapsed_by"`
	}{At(lapsedBy)}))
	swept := Swept{Now: reply.micros(), Again: reply.micros(), Lapsed: int(reply.int())}
	return swept, *reply.err
}
