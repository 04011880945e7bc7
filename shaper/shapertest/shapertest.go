// Package shapertest is for testing code that enqueues or handles jobs. It runs
// the real scripts on a store inside the test's process, whose clock moves only
// when the test moves it.
//
//	h := shapertest.New(t, map[string]shaper.Policy{"sms": policy})
//	signUp(h.Client, "+12025550143") // the code under test
//	if jobs := h.Jobs("sms"); len(jobs) != 1 {
//		t.Errorf("enqueued %v", jobs)
//	}
//	attempts := h.Drain(mux) // a day's waiting takes no time
//
// Handlers run one at a time on the test's goroutine. Retries are 1s, 2s, 4s…
// apart, without jitter. The store is slow past a few thousand jobs.
package shapertest

import (
	"cmp"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-queue/spillway/internal/memstore"
	"github.com/spillway-queue/spillway/internal/store"
	"github.com/spillway-queue/spillway/shaper"
)

const worker = "shapertest"

// Harness is a store with a clock. Its methods are for the test's own goroutine,
// and end the test at any error.
type Harness struct {
	// Client is for the code under test.
	Client *shaper.Client
	// Redis is the same store, for a limiter that is to follow the clock.
	Redis redis.UniversalClient

	tb       testing.TB
	memory   *memstore.Store
	store    *store.Store
	now      time.Time
	sequence int64
}

// New starts a store with these queues, until the test ends. Its clock starts at
// the present.
func New(tb testing.TB, queues map[string]shaper.Policy) *Harness {
	tb.Helper()
	h := &Harness{tb: tb, now: time.Now().UTC().Truncate(time.Millisecond)}
	var err error
	h.memory, err = memstore.StartAt(h.now)
	h.ok(err)
	tb.Cleanup(h.memory.Close)
	options, err := redis.ParseURL(h.memory.URL())
	h.ok(err)
	options.ReadTimeout = time.Minute
	h.Redis = redis.NewClient(options)
	tb.Cleanup(func() { _ = h.Redis.Close() })
	h.Client, err = shaper.NewClient(h.Redis, shaper.Config{})
	h.ok(err)
	h.store, err = store.New(h.Redis, "")
	h.ok(err)
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		h.ok(h.Client.Declare(tb.Context(), name, queues[name]))
		h.attend(h.store.Queue(name))
	}
	return h
}

// attend has a queue believe in a worker, without which no job has an ETA.
func (h *Harness) attend(q store.Queue) {
	policy, err := q.Policy(h.tb.Context())
	h.ok(err)
	_, _, err = q.Attend(h.tb.Context(), store.Attendance{Worker: worker, Slots: 1, Base: policy.Rules.Base, TTL: store.Span(36500 * shaper.Day)})
	h.ok(err)
}

func (h *Harness) ok(err error) {
	h.tb.Helper()
	if err != nil {
		h.tb.Fatalf("shapertest: %v", err)
	}
}

// Now returns what the clock shows.
func (h *Harness) Now() time.Time {
	return h.now
}

// Advance moves the clock on. Jobs fall due and expire, but none runs.
func (h *Harness) Advance(d time.Duration) {
	h.tb.Helper()
	if d < 0 {
		h.tb.Fatalf("shapertest: cannot advance the clock by %s", d)
	}
	h.memory.MoveClock(h.now, h.now.Add(d))
	h.now = h.now.Add(d)
	for _, name := range h.queues() {
		h.sweep(h.store.Queue(name))
	}
}

func (h *Harness) sweep(q store.Queue) {
	for {
		swept, err := q.Sweep(h.tb.Context(), time.Time{})
		if h.ok(err); swept.Again.IsZero() || swept.Again.After(swept.Now) {
			return
		}
	}
}

func (h *Harness) queues() []string {
	names, err := h.Client.Queues(h.tb.Context())
	h.ok(err)
	return names
}

// Jobs returns a queue's waiting and scheduled jobs, with their payloads, in the
// order they were enqueued.
func (h *Harness) Jobs(queue string) []shaper.JobInfo {
	h.tb.Helper()
	_, err := h.Client.DefaultType(h.tb.Context(), queue) // a mistyped name must not pass for an empty queue
	h.ok(err)
	var records []store.Record
	for _, state := range []shaper.State{shaper.Waiting, shaper.Scheduled} {
		for cursor, more := "", true; more; more = cursor != "" {
			var page []store.Record
			page, cursor, err = h.store.Queue(queue).List(h.tb.Context(), string(state), nil, cursor, store.Steps)
			h.ok(err)
			records = append(records, page...)
		}
	}
	slices.SortFunc(records, func(a, b store.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	jobs := make([]shaper.JobInfo, len(records))
	for i, record := range records {
		jobs[i], err = h.Client.Job(h.tb.Context(), queue, record.ID)
		h.ok(err)
	}
	return jobs
}
