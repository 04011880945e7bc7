// Package schedule enqueues recurring jobs. Every worker enqueues every tick, and
// the tick's id makes that one job.
package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/shaper"
)

// clockSkew is how far behind a worker's clock may be without doubling a tick.
const clockSkew = time.Minute

// Config is one entry under a queue's schedules.
type Config struct {
	Cron string `json:"cron"`
	Zone string `json:"zone"`
	// CatchUp is how late a tick may still be enqueued: 1min unless set.
	CatchUp time.Duration `json:"catch_up"`

	Type     string            `json:"type"`
	Tenant   string            `json:"tenant"`
	Key      string            `json:"key"`
	Priority shaper.Priority   `json:"priority"`
	Cost     int               `json:"cost"`
	TTL      time.Duration     `json:"ttl"` // from the tick
	Retries  *int              `json:"retries"`
	Timeout  time.Duration     `json:"timeout"`
	Headers  map[string]string `json:"headers"`
	Payload  string            `json:"payload"` // JSON
}

// Schedule is one worker's hand in one schedule.
type Schedule struct {
	name         string
	next         ticks
	catchUp, ttl time.Duration
	job          shaper.Job
	// settled is the time up to which each tick is enqueued or given up.
	settled time.Time
}

// New checks a schedule for a queue with a policy.
func New(name, queue string, policy shaper.Policy, c Config) (*Schedule, error) {
	zone, err := time.LoadLocation(c.Zone)
	if err != nil || c.Zone == "Local" {
		return nil, decode.Errorf("zone", "is %q, want an IANA time zone such as Asia/Shanghai or UTC", c.Zone)
	}
	s := &Schedule{name: name, catchUp: cmp.Or(c.CatchUp, time.Minute), ttl: c.TTL, job: shaper.Job{
		Queue: queue, Type: cmp.Or(c.Type, policy.Type), Tenant: c.Tenant, Key: c.Key, Priority: c.Priority, Cost: c.Cost,
		Retries: c.Retries, Timeout: c.Timeout, Headers: c.Headers, Payload: []byte(c.Payload),
	}}
	if s.next, err = parseCron(c.Cron, zone); err != nil {
		return nil, decode.Under("cron", err)
	}
	switch retention := cmp.Or(policy.Retention, shaper.Day); {
	case s.catchUp+clockSkew > retention:
		return nil, decode.Errorf("catch_up", "is %s, so the queue needs a retention of %s or more to remember which ticks ran",
			decode.FormatDuration(s.catchUp), decode.FormatDuration(s.catchUp+clockSkew))
	case s.job.Type == "":
		return nil, decode.Errorf("type", "is missing, and the queue has no default")
	case c.Payload == "":
		return nil, decode.Errorf("payload", "is missing")
	}
	s.job, err = jobs.Prepare(s.job)
	return s, cmp.Or(err, s.jobAt(time.Now()).Validate())
}

// jobAt sets RunAt, so that a worker whose clock is ahead starts nothing early.
func (s *Schedule) jobAt(tick time.Time) shaper.Job {
	job := s.job
	job.ID, job.RunAt = fmt.Sprintf("schedule:%s:%s", s.name, tick.UTC().Format(time.RFC3339)), tick
	if s.ttl > 0 {
		job.ExpiresAt = tick.Add(s.ttl)
	}
	return job
}

// Run enqueues ticks until ctx ends.
func (s *Schedule) Run(ctx context.Context, client *shaper.Client, log *slog.Logger) {
	for failing := false; ctx.Err() == nil; {
		call, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := s.step(call, client, time.Now().Round(0))
		cancel()
		if err != nil && !failing && ctx.Err() == nil {
			log.ErrorContext(ctx, "cannot enqueue a tick; will try until its catch_up ends", "queue", s.job.Queue, "schedule", s.name, "error", err)
		}
		// Sleeps are short, since a timer does not follow the wall clock.
		pause := time.Second
		if failing = err != nil; !failing {
			pause = min(pause, time.Until(s.next(s.settled)))
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// step enqueues the latest tick, unless it is settled or too late.
func (s *Schedule) step(ctx context.Context, client *shaper.Client, now time.Time) error {
	if oldest := now.Add(-s.catchUp); s.settled.Before(oldest) {
		s.settled = oldest
	}
	var latest time.Time
	for tick := s.next(s.settled); tick.After(s.settled) && !tick.After(now); tick = s.next(tick) {
		latest, s.settled = tick, tick.Add(-time.Nanosecond)
	}
	if latest.IsZero() {
		return nil
	}
	// A conflict is the same tick from a worker with another config.
	if _, err := client.Enqueue(ctx, s.jobAt(latest)); err != nil && !errors.Is(err, shaper.ErrConflict) {
		return err
	}
	s.settled = latest
	return nil
}
