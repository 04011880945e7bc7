package store

import (
	"context"
)

var enqueueScript = script("enqueue")

// Bodies up to this size do not count towards the size of a claim.
const smallBody = 4 << 10

// NewJob is a job to store. Delay and TTL count from Redis's now.
type NewJob struct {
	Record
	Key   string  `json:"key,omitempty"`
	Delay float64 `json:"delay,omitempty"`
	TTL   float64 `json:"ttl,omitempty"`
	Body  Body    `json:"-"`
}

// Verdict says why a job was not stored.
type Verdict struct {
	Index int `json:"index"`
	// Reason is repeat, conflict, type, cost, backlog or per_key.
	Reason     string  `json:"reason"`
	Tenant     bool    `json:"tenant"`
	Limit      string  `json:"limit"`
	RetryAfter float64 `json:"retry_after"`
}

// Enqueue stores jobs in one round trip, except those that get a verdict.
func (q Queue) Enqueue(ctx context.Context, jobs []NewJob) ([]Verdict, error) {
	bodies := make([]any, len(jobs))
	for i := range jobs {
		body, err := jobs[i].Body.encode()
		if err != nil {
			return nil, err
		}
		if len(body) > smallBody {
			jobs[i].KiB = len(body) >> 10
		}
		bodies[i] = body
	}
	request := struct {
		Jobs []NewJob `json:"jobs"`
	}{jobs}
	reply := read(q.run(ctx, enqueueScript, request, bodies...))
	verdicts := make([]Verdict, len(reply.items))
	for i := range verdicts {
		reply.json(&verdicts[i])
	}
	return verdicts, *reply.err
}
