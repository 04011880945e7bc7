// Package jobs holds the payloads that Spillway's senders deliver: [HTTP], [SMS]
// and [Email]. Each validates and costs itself into a shaper.Job:
//
//	job, err := jobs.SMS{To: "+12025550143", Body: "Your code is 4711"}.Job("sms")
//	job.Priority = shaper.High
//	receipt, err := client.Enqueue(ctx, job)
//
// The senders are in the packages below this one, so that a program links only
// those that it uses.
package jobs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/shaper"
)

// The job types of the three payloads.
const (
	TypeHTTP  = "http"
	TypeSMS   = "sms"
	TypeEmail = "email"
)

// Payload is *[HTTP], *[SMS] or *[Email].
type Payload interface {
	jobType() string
	// prepare validates the payload, puts it in its normal form, and returns its cost.
	prepare() (cost int, err error)
}

// Prepare validates a job that arrived as JSON, puts its payload in normal form,
// and raises its cost to what the payload will use. Jobs of other types than the
// three pass unchanged.
func Prepare(job shaper.Job) (shaper.Job, error) {
	var payload Payload
	switch job.Type {
	case TypeHTTP:
		payload = &HTTP{}
	case TypeSMS:
		payload = &SMS{}
	case TypeEmail:
		payload = &Email{}
	default:
		return job, nil
	}
	if err := decode.Strict(job.Payload, payload); err != nil {
		return job, decode.Invalid(decode.Under("payload", err))
	}
	return fill(job, payload)
}

func fill(job shaper.Job, payload Payload) (shaper.Job, error) {
	cost, err := payload.prepare()
	if err == nil {
		job.Payload, err = decode.Marshal(payload)
	}
	job.Type, job.Cost = payload.jobType(), max(job.Cost, cost)
	return job, decode.Invalid(decode.Under("payload", err))
}

// Read fills and validates a payload in a sender. Its error is permanent, and
// names the field but not the value, since it will be logged.
func Read(task *asynq.Task, into Payload) error {
	if task.Type() != into.jobType() {
		return shaper.Permanent(fmt.Errorf("the job's type is %q, but this sender takes %q", task.Type(), into.jobType()))
	}
	err := decode.Strict(task.Payload(), into)
	if err == nil {
		_, err = into.prepare()
	}
	if bad, ok := errors.AsType[*decode.Error](decode.Under("payload", err)); ok {
		return shaper.Permanent(fmt.Errorf("%s is not valid", bad.Key))
	}
	return nil
}

// DeliveryID returns 32 hex digits that are the same on every attempt of the
// handler's job, and differ between jobs: a key for providers that de-duplicate.
func DeliveryID(ctx context.Context, task *asynq.Task) string {
	job, _ := shaper.JobFromContext(ctx)
	sum := sha256.Sum256(append(fmt.Appendf(nil, "%q%q", job.Queue, job.ID), task.Payload()...))
	return hex.EncodeToString(sum[:16])
}

// Params is named text. In JSON, numbers and booleans are taken as their text.
type Params map[string]string

// UnmarshalJSON implements json.Unmarshaler.
func (p *Params) UnmarshalJSON(data []byte) error {
	var values map[string]decode.Text
	if err := json.Unmarshal(data, &values); err != nil {
		return err
	}
	*p = make(Params, len(values))
	for name, value := range values {
		(*p)[name] = string(value)
	}
	return nil
}
