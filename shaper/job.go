package shaper

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"time"
	"unicode/utf8"

	"github.com/rs/xid"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/store"
)

// MaxPayload is the size in bytes of the largest payload.
const MaxPayload = 1 << 20

const (
	maxName    = 256
	maxHeaders = 16 << 10
	maxCost    = 1_000_000_000
)

// Job is one piece of outbound work. Type, ID, Tenant, Key and Batch are any
// UTF-8 text of at most 256 bytes.
type Job struct {
	Queue string
	// Type selects the handler. It is [Policy.Type] unless set.
	Type string
	// Payload is passed to the handler untouched.
	Payload []byte
	// Headers are passed to the handler as the task's headers: 16 KiB at most.
	Headers map[string]string

	// ID makes enqueueing safe to repeat: a queue takes each id once. One is
	// generated unless set.
	ID string
	// Tenant is who the job is for. Tenants take fair turns and have limits of
	// their own. Jobs without one share the tenant "".
	Tenant string
	// Key is what [Policy.PerKey] counts by, such as a phone number.
	Key string
	// Batch names the campaign that the job is part of: see [Client.Batch]. Within
	// it, a known ID is a repeat whatever its payload.
	Batch string
	// Priority is Normal unless set.
	Priority Priority
	// Cost is what the job takes from rates and quotas. It is 1 unless set.
	Cost int

	// Delay or RunAt keeps the job from starting sooner.
	Delay time.Duration
	RunAt time.Time
	// TTL, which counts from enqueueing, or ExpiresAt keeps it from starting later.
	TTL       time.Duration
	ExpiresAt time.Time

	// Retries and Timeout replace the policy's.
	Retries *int
	Timeout time.Duration
}

// Validate reports the first thing in j that no queue would accept. The error
// wraps [ErrInvalid].
func (j Job) Validate() error {
	return decode.Invalid(cmp.Or(
		decode.Under("queue", checkQueueName(j.Queue)),
		decode.Under("type", checkName(j.Type)),
		decode.Under("id", checkName(j.ID)),
		decode.Under("tenant", checkName(j.Tenant)),
		decode.Under("key", checkName(j.Key)),
		decode.Under("batch", checkName(j.Batch)),
		decode.Under("priority", j.Priority.check()),
		decode.Under("cost", inRange(j.Cost, maxCost)),
		decode.Under("timeout", inRange(j.Timeout, maxSpan)),
		j.checkSize(),
		j.checkTimes(),
	))
}

func (j Job) checkSize() error {
	if len(j.Payload) > MaxPayload {
		return decode.Errorf("payload", "is %d bytes, want at most 1 MiB", len(j.Payload))
	}
	if j.Retries != nil && (*j.Retries < 0 || *j.Retries > maxCount) {
		return decode.Errorf("retries", "is %d, want 0 to %d", *j.Retries, maxCount)
	}
	size := 0
	for name, value := range j.Headers {
		if size += len(name) + len(value); size > maxHeaders || !utf8.ValidString(name) || !utf8.ValidString(value) {
			return decode.Errorf("headers", "want UTF-8 text, 16 KiB in all at most")
		}
	}
	return nil
}

func (j Job) checkTimes() error {
	switch {
	case j.Delay != 0 && !j.RunAt.IsZero():
		return decode.Errorf("run_at", "cannot be given together with delay")
	case j.TTL != 0 && !j.ExpiresAt.IsZero():
		return decode.Errorf("expires_at", "cannot be given together with ttl")
	case j.TTL > 0 && j.TTL <= j.Delay:
		return decode.Errorf("ttl", "is %s and counts from now, so it ends before the delay of %s", j.TTL, j.Delay)
	case !j.ExpiresAt.IsZero() && !j.ExpiresAt.After(j.RunAt):
		return decode.Errorf("expires_at", "is not after run_at")
	}
	return cmp.Or(decode.Under("delay", inRange(j.Delay, maxSpan)), decode.Under("ttl", inRange(j.TTL, maxSpan)))
}

var queueName = regexp.MustCompile(`^[a-z0-9_.-]{1,64}$`)

func checkQueueName(name string) error {
	if !queueName.MatchString(name) {
		return fmt.Errorf("is %.80q, want 1 to 64 of a-z, 0-9, _ . and -", name)
	}
	return nil
}

func checkName(name string) error {
	if len(name) > maxName {
		return fmt.Errorf("is %d bytes, want at most %d", len(name), maxName)
	}
	if !utf8.ValidString(name) {
		return errors.New("is not UTF-8 text")
	}
	return nil
}

// stored gives the job an id here rather than in Redis, so that a call which
// go-redis sends twice stores one job.
func (j Job) stored() store.NewJob {
	sum := sha256.Sum256(j.Payload)
	job := store.NewJob{
		ID: j.ID, Type: j.Type, Tenant: j.Tenant, Sum: base64.RawURLEncoding.EncodeToString(sum[:6]),
		Options: store.Options{
			Named: j.ID != "", Batch: j.Batch, Key: j.Key, Priority: string(j.Priority), Cost: j.Cost, Retries: j.Retries,
			Due: store.At(j.RunAt), Delay: store.Span(j.Delay), Expires: store.At(j.ExpiresAt), TTL: store.Span(j.TTL),
		},
		Body: store.Body{Key: j.Key, Headers: j.Headers, Timeout: store.Span(j.Timeout), Payload: j.Payload},
	}
	if !job.Named {
		job.ID = xid.New().String()
	}
	return job
}
