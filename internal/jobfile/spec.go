// Package jobfile reads jobs from files and writes them back.
package jobfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/shaper"
)

// Spec is a job as JSON: one line of a job file, or the body of a request.
type Spec struct {
	Queue     string          `json:"queue,omitempty"`
	Type      string          `json:"type,omitempty"       doc:"That of the queue's sender unless given."`
	ID        decode.Text     `json:"id,omitempty"         doc:"Makes the request safe to repeat."`
	Tenant    decode.Text     `json:"tenant,omitempty"`
	Key       decode.Text     `json:"key,omitempty"        doc:"What per_key counts by."`
	Batch     string          `json:"batch,omitempty"`
	Priority  string          `json:"priority,omitempty"   doc:"high, normal or low."`
	Cost      *int            `json:"cost,omitempty"`
	Delay     string          `json:"delay,omitempty"      example:"10m"`
	RunAt     string          `json:"run_at,omitempty"     format:"date-time"`
	TTL       string          `json:"ttl,omitempty"        example:"1h"`
	ExpiresAt string          `json:"expires_at,omitempty" format:"date-time"`
	Retries   *int            `json:"retries,omitempty"`
	Timeout   string          `json:"timeout,omitempty"    example:"30s"`
	Headers   jobs.Params     `json:"headers,omitempty"`
	Payload   json.RawMessage `json:"payload"`
}

// Over fills what s leaves out from defaults.
func (s Spec) Over(defaults Spec) Spec {
	s.Queue, s.Type, s.Batch = cmp.Or(s.Queue, defaults.Queue), cmp.Or(s.Type, defaults.Type), cmp.Or(s.Batch, defaults.Batch)
	s.Tenant, s.Key = cmp.Or(s.Tenant, defaults.Tenant), cmp.Or(s.Key, defaults.Key)
	s.Priority, s.Cost = cmp.Or(s.Priority, defaults.Priority), cmp.Or(s.Cost, defaults.Cost)
	s.Retries, s.Timeout = cmp.Or(s.Retries, defaults.Retries), cmp.Or(s.Timeout, defaults.Timeout)
	if s.Delay+s.RunAt == "" {
		s.Delay, s.RunAt = defaults.Delay, defaults.RunAt
	}
	if s.TTL+s.ExpiresAt == "" {
		s.TTL, s.ExpiresAt = defaults.TTL, defaults.ExpiresAt
	}
	return s
}

// Job returns the job, validated and costed by its type.
func (s Spec) Job() (shaper.Job, error) {
	job := shaper.Job{
		Queue: s.Queue, Type: s.Type, ID: string(s.ID), Tenant: string(s.Tenant), Key: string(s.Key), Batch: s.Batch,
		Retries: s.Retries, Headers: s.Headers,
	}
	if s.Cost != nil {
		if job.Cost = *s.Cost; job.Cost < 1 {
			return job, decode.Invalid(decode.Errorf("cost", "is %d, want 1 or more", job.Cost))
		}
	}
	if err := cmp.Or(
		decode.Under("priority", job.Priority.UnmarshalText([]byte(s.Priority))),
		parse("delay", s.Delay, &job.Delay, delay), parse("ttl", s.TTL, &job.TTL, decode.Duration),
		parse("timeout", s.Timeout, &job.Timeout, decode.Duration),
		parse("run_at", s.RunAt, &job.RunAt, instant), parse("expires_at", s.ExpiresAt, &job.ExpiresAt, instant),
		decode.Under("payload", compact(s.Payload, &job.Payload)),
		job.Validate(),
	); err != nil {
		return job, decode.Invalid(err)
	}
	job, err := jobs.Prepare(job)
	return job, cmp.Or(err, job.Validate())
}

func parse[T any](key, text string, into *T, read func(string) (T, error)) (err error) {
	if text != "" {
		*into, err = read(text)
	}
	return decode.Under(key, err)
}

func delay(text string) (time.Duration, error) {
	if d, err := time.ParseDuration(text); err == nil && d == 0 {
		return 0, nil
	}
	return decode.Duration(text)
}

func instant(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, fmt.Errorf("is %.80q, want an RFC 3339 time such as 2030-01-31T09:00:00Z", text)
	}
	return t, nil
}

// compact keeps spacing from making the same payload look like another.
func compact(payload json.RawMessage, into *[]byte) error {
	if len(payload) == 0 {
		return errors.New("is missing")
	}
	var out bytes.Buffer
	if err := json.Compact(&out, payload); err != nil {
		return fmt.Errorf("is not JSON: %w", err)
	}
	*into = out.Bytes()
	return nil
}

// SpecOf is the inverse of Spec.Job, for a job whose payload is JSON.
func SpecOf(job shaper.Job) Spec {
	s := Spec{
		Queue: job.Queue, Type: job.Type, ID: decode.Text(job.ID), Tenant: decode.Text(job.Tenant), Key: decode.Text(job.Key),
		Batch: job.Batch, Priority: string(job.Priority), Retries: job.Retries, Headers: job.Headers, Payload: job.Payload,
		Delay: span(job.Delay), TTL: span(job.TTL), Timeout: span(job.Timeout), RunAt: stamp(job.RunAt), ExpiresAt: stamp(job.ExpiresAt),
	}
	if job.Cost > 1 {
		s.Cost = &job.Cost
	}
	return s
}

func span(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return decode.FormatDuration(d)
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}
