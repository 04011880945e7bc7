package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

var enqueueScript = script("enqueue")

// Bodies up to this size do not count towards the size of a claim.
const smallBody = 4 << 10

const replicaTimeout = time.Second

// NewJob is a job to store.
type NewJob struct {
	ID, Type, Tenant string
	// Sum, of the payload, tells a repeat from a conflict.
	Sum string
	Options
	Body Body
}

// Options is what a job may leave out. Delay and TTL count from Redis's now.
type Options struct {
	Named    bool    `json:"named,omitempty"` // the caller chose the id
	Batch    string  `json:"batch,omitempty"`
	Key      string  `json:"key,omitempty"`
	Priority string  `json:"priority,omitempty"`
	Cost     int     `json:"cost,omitempty"`
	Retries  *int    `json:"retries,omitempty"`
	Due      Millis  `json:"due,omitempty"`
	Delay    float64 `json:"delay,omitempty"`
	Expires  Millis  `json:"expires,omitempty"`
	TTL      float64 `json:"ttl,omitempty"`
	KiB      int     `json:"kib,omitempty"` // the size of a large body, set by Enqueue
}

// jobArgs is one job's part of ARGV. It shares no memory with the caller's job.
type jobArgs [6]any

func (j NewJob) args() (args jobArgs, bytes int, err error) {
	body, err := j.Body.encode()
	if len(body) > smallBody {
		j.KiB = len(body) >> 10
	}
	var options []byte
	if j.Options != (Options{}) && err == nil {
		options, err = json.Marshal(j.Options)
	}
	return jobArgs{j.ID, j.Type, j.Tenant, j.Sum, options, body}, len(body), err
}

// Verdict says whether a job was stored.
type Verdict struct {
	// Reason is empty if it was, and otherwise repeat, conflict, type, cost, backlog or per_key.
	Reason     string  `json:"reason"`
	Tenant     bool    `json:"tenant"`
	Limit      string  `json:"limit"`
	RetryAfter float64 `json:"retry_after"`
	// Unconfirmed is ErrNotReplicated for a job that too few replicas have.
	Unconfirmed error `json:"-"`
}

// Enqueue stores jobs in one round trip, and returns a verdict for each. A single
// job may share that trip with other callers' jobs.
func (q Queue) Enqueue(ctx context.Context, jobs []NewJob) (_ []Verdict, err error) {
	encoded, bytes := make([]jobArgs, len(jobs)), 0
	for i, job := range jobs {
		if encoded[i], bytes, err = job.args(); err != nil {
			return nil, err
		}
	}
	if len(jobs) > 1 {
		return q.enqueue(ctx, encoded)
	}
	verdict, err := q.enqueues.ride(ctx, q.name, encoded[0], bytes, q.enqueue)
	if err != nil {
		return nil, err
	}
	return []Verdict{verdict}, nil
}

func (q Queue) enqueue(ctx context.Context, jobs []jobArgs) ([]Verdict, error) {
	args := make([]any, 0, len(jobs)*len(jobArgs{}))
	for _, job := range jobs {
		args = append(args, job[:]...)
	}
	request := struct {
		Replicated bool `json:"replicated,omitempty"`
	}{q.Replicas > 0}
	run := q.run
	if request.Replicated {
		run = q.runReplicated
	}
	raw, err := run(ctx, enqueueScript, request, args...)
	var unconfirmed error
	if errors.Is(err, ErrNotReplicated) {
		unconfirmed, err = err, nil
	}
	reply := read(raw, err)
	verdicts := make([]Verdict, len(jobs))
	for i := range verdicts {
		if reply.json(&verdicts[i]); verdicts[i].Reason == "" || verdicts[i].Reason == "repeat" {
			verdicts[i].Unconfirmed = unconfirmed
		}
	}
	if *reply.err != nil {
		return nil, *reply.err
	}
	return verdicts, nil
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
