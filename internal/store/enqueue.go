package store

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

var enqueueScript = script("enqueue")

// Bodies up to this size do not count towards the size of a claim.
const smallBody = 4 << 10

const replicaTimeout = time.Second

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
		Jobs       []NewJob `json:"jobs"`
		Replicated bool     `json:"replicated,omitempty"`
	}{jobs, q.Replicas > 0}
	run := q.run
	if request.Replicated {
		run = q.runReplicated
	}
	reply := read(run(ctx, enqueueScript, request, bodies...))
	verdicts := make([]Verdict, len(reply.items))
	for i := range verdicts {
		reply.json(&verdicts[i])
	}
	return verdicts, *reply.err
}

// runReplicated is run, and then WAIT on the same connection. Watch is how go-redis
// lends one connection to a key's master, whatever the kind of client.
func (q Queue) runReplicated(ctx context.Context, script *redis.Script, request any, more ...any) (any, error) {
	return await(ctx, func() (reply any, err error) {
		err = q.rdb.Watch(ctx, func(conn *redis.Tx) error {
			if reply, err = q.runOn(context.WithoutCancel(ctx), conn, script, request, more...); err != nil {
				return err
			}
			confirmed, err := conn.Wait(ctx, q.Replicas, replicaTimeout).Result()
			if err == nil && int(confirmed) < q.Replicas {
				return fmt.Errorf("%w: %d of %d replicas confirmed it within %s", ErrNotReplicated, confirmed, q.Replicas, replicaTimeout)
			}
			return err
		}, q.key("nothing"))
		return reply, err
	})
}
