package shaper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
)

// crew is a real worker on a rig, which then keeps Redis's own time.
type crew struct {
	*rig
	worker *Worker
	events chan Event
	cancel context.CancelFunc
	ended  chan error
}

func (r *rig) hire(config WorkerConfig, handler asynq.HandlerFunc) *crew {
	r.Helper()
	c := &crew{rig: r, events: make(chan Event, 10_000), ended: make(chan error, 1)}
	if config.Handler == nil {
		config.Handler = handler
	}
	if config.Queues == nil {
		config.Queues = map[string]Policy{"q": r.layers().Base}
	}
	config.Logger = slog.New(slog.DiscardHandler)
	config.RetryDelay = func(int, error) time.Duration { return ms }
	config.Observe = func(e Event) { c.events <- e }
	var err error
	c.worker, err = NewWorker(r.Client, config)
	r.ok(err)
	ctx, cancel := context.WithCancel(context.Background())
	c.cancel = cancel
	go func() {
		c.ended <- c.worker.Run(ctx)
		close(c.ended)
	}()
	r.Cleanup(c.shutdown)
	return c
}

func liveRig(t *testing.T, policy string) *rig {
	t.Helper()
	r := newRig(t, policy)
	r.store.Clock = nil
	return r
}

// outcomes waits for n attempts. A busy machine may hand any job back first.
func (c *crew) outcomes(n int) (all []Outcome) {
	c.Helper()
	for len(all) < n {
		if e := expect.Receive(c, c.events); e.Outcome != OutcomeReturned {
			all = append(all, e.Outcome)
		}
	}
	return all
}

func (c *crew) shutdown() {
	c.cancel()
	c.ok(expect.Receive(c, c.ended))
}

func TestAHandlersAnswerDecidesItsJobsFate(t *testing.T) {
	r := liveRig(t, `{"retries": 1}`)
	mux := asynq.NewServeMux()
	var wrapped atomic.Int32
	mux.Use(func(next asynq.Handler) asynq.Handler {
		return asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
			wrapped.Add(1)
			return next.ProcessTask(ctx, task)
		})
	})
	mux.HandleFunc("ok", func(ctx context.Context, task *asynq.Task) error {
		return SetResult(ctx, fmt.Appendf(nil, "%s %s", task.Payload(), task.Headers()["h"]))
	})
	mux.HandleFunc("flaky", func(ctx context.Context, _ *asynq.Task) error {
		if job, _ := JobFromContext(ctx); job.Attempts == 1 {
			return errors.New(job.Tenant + " " + job.ID)
		}
		return nil
	})
	mux.HandleFunc("skip", func(context.Context, *asynq.Task) error { return fmt.Errorf("bad: %w", asynq.SkipRetry) })
	mux.HandleFunc("revoke", func(context.Context, *asynq.Task) error { return asynq.RevokeTask })
	mux.HandleFunc("panic", func(context.Context, *asynq.Task) error { panic("boom") })
	mux.HandleFunc("slow", func(ctx context.Context, _ *asynq.Task) error { <-ctx.Done(); return ctx.Err() })
	want := map[string]string{
		"ok":     "done 1 [] p v",
		"flaky":  "done 2 [a flaky] ",
		"skip":   "dead 1 [bad: skip retry for the task] ",
		"revoke": "cancelled 1 [revoke task] ",
		"panic":  "dead 2 [panic: boom] ",
		"slow":   "dead 2 [timed out after 5ms: context deadline exceeded] ",
		"typo":   `dead 2 [handler not found for task "typo"] `,
	}
	c := r.hire(WorkerConfig{Handler: mux}, nil)
	for name := range want {
		job := Job{Queue: "q", ID: name, Type: name, Tenant: "a", Payload: []byte("p"), Headers: map[string]string{"h": "v"}}
		if name == "slow" {
			job.Timeout = 5 * ms
		}
		_, err := r.Enqueue(t.Context(), job)
		r.ok(err)
	}
	c.outcomes(11)
	for name := range want {
		job := r.info(name)
		expect.Equal(t, name, fmt.Sprintf("%s %d [%s] %s", job.State, job.Attempts, job.LastError(), job.Result), want[name])
	}
	expect.Equal(t, "calls through the middleware", wrapped.Load(), 11)
	expect.Equal(t, "a timeout leaves it unknown", r.info("slow").Failures[0].MaybeTaken, true)
	expect.Equal(t, "an error does not", r.info("flaky").Failures[0].MaybeTaken, false)
}

func TestSetCostAndSetResultCheckTheirInput(t *testing.T) {
	r := liveRig(t, `{"quotas": ["1000/h"]}`)
	expect.Error(t, SetCost(t.Context(), 1), nil, "not a handler's")
	r.add(1, Job{Cost: 500})
	r.hire(WorkerConfig{}, func(ctx context.Context, _ *asynq.Task) error {
		expect.Error(t, SetResult(ctx, make([]byte, MaxResult+1)), ErrInvalid, "64 KiB")
		expect.Error(t, SetCost(ctx, -1), ErrInvalid, "-1")
		return SetCost(ctx, 42)
	}).outcomes(1)
	expect.Equal(t, "used", r.status().Limits[0].Used, 42)
}

func TestWorkersShareAQueueWithoutDoublingAJob(t *testing.T) {
	r := liveRig(t, `{"concurrency": 5}`)
	var mu sync.Mutex
	seen, running, most, done := map[string]int{}, 0, 0, make(chan struct{}, 300)
	for range 3 {
		r.hire(WorkerConfig{Slots: 3}, func(ctx context.Context, _ *asynq.Task) error {
			job, _ := JobFromContext(ctx)
			mu.Lock()
			seen[job.ID]++
			running++
			most = max(most, running)
			mu.Unlock()
			_, err := r.Queue(ctx, "q") // takes a while
			mu.Lock()
			defer mu.Unlock()
			running--
			done <- struct{}{}
			return err
		})
	}
	r.addTenants(3, 100)
	for range 300 {
		expect.Receive(t, done)
	}
	mu.Lock()
	defer mu.Unlock()
	expect.Equal(t, "distinct jobs", len(seen), 300)
	expect.Near(t, "most at once", most, 3, 2)
}

func TestASlowQueueTakesNoOtherQueuesSlots(t *testing.T) {
	r := liveRig(t, `{}`)
	r.ok(r.Declare(t.Context(), "quick", Policy{}))
	r.add(9, Job{})
	busy, release := make(chan struct{}, 9), make(chan struct{})
	defer close(release)
	c := r.hire(WorkerConfig{Slots: 2, Queues: map[string]Policy{"q": {}, "quick": {}}}, func(_ context.Context, task *asynq.Task) error {
		if task.Type() == "t" {
			busy <- struct{}{}
			<-release
		}
		return nil
	})
	expect.Receive(t, busy)
	expect.Receive(t, busy)
	_, err := r.Enqueue(t.Context(), Job{Queue: "quick", Type: "other"})
	r.ok(err)
	expect.Equal(t, "the first to end", expect.Receive(t, c.events).Queue, "quick")
	expect.Equal(t, "the slow queue", r.status().Counts, Counts{Running: 2, Waiting: 7})
}

func TestShutdownLetsJobsFinishAndThenPutsTheRestBack(t *testing.T) {
	r := liveRig(t, `{"retries": 0, "concurrency": 3}`)
	r.add(4, Job{ID: "j"})
	busy, finish, never := make(chan struct{}, 4), make(chan struct{}), make(chan struct{})
	defer close(never)
	c := r.hire(WorkerConfig{ShutdownTimeout: time.Second}, func(ctx context.Context, _ *asynq.Task) error {
		busy <- struct{}{}
		switch job, _ := JobFromContext(ctx); job.ID {
		case "j0":
			<-finish
		case "j1":
			<-ctx.Done()
		default:
			<-never
		}
		return ctx.Err()
	})
	for range 3 {
		expect.Receive(t, busy)
	}
	c.worker.Stop()
	expect.Error(t, c.worker.Ready(), nil, "stopping")
	close(finish)
	expect.Equal(t, "before the deadline", c.outcomes(1), []Outcome{OutcomeDone})
	c.shutdown()
	expect.Equal(t, "counts", r.status().Counts, Counts{Done: 1, Waiting: 3})
	expect.Equal(t, "workers", r.status().Workers, 0)
	expect.Equal(t, "polite", r.info("j1").LastError(), "the worker shut down: context canceled")
	expect.Equal(t, "stuck", r.info("j2").LastError(), "the worker shut down: "+errIgnoredContext.Error())
}

func TestAHandlerIsStoppedWhenItsLeasePassesOn(t *testing.T) {
	r := liveRig(t, `{"on_unknown": "dead"}`)
	r.add(1, Job{})
	busy, cause := make(chan struct{}), make(chan error, 1)
	c := r.hire(WorkerConfig{}, func(ctx context.Context, _ *asynq.Task) error {
		close(busy)
		<-ctx.Done()
		cause <- context.Cause(ctx)
		return nil
	})
	expect.Receive(t, busy)
	future, _ := NewClient(r.rdb, Config{Prefix: r.prefix})
	future.store.Clock = func() time.Time { return time.Now().Add(time.Minute) }
	_, err := future.store.Queue("q").Sweep(t.Context(), future.store.Clock())
	r.ok(err)
	expect.Error(t, expect.Receive(t, cause), errLeaseLost, "")
	expect.Equal(t, "lease lost", expect.Receive(t, c.events).LeaseLost, true)
	expect.Equal(t, "counts", r.status().Counts, Counts{Dead: 1})
}

func TestLostRepliesLoseAndDoubleNothing(t *testing.T) {
	r := liveRig(t, `{}`)
	r.add(40, Job{})
	var calls, ran atomic.Int32
	var lossy atomic.Bool
	r.rdb.AddHook(hook(func(run func() error) error {
		if err := run(); err != nil || !lossy.Load() || calls.Add(1)%3 != 0 {
			return err
		}
		return io.ErrUnexpectedEOF
	}))
	c := r.hire(WorkerConfig{Slots: 4}, func(context.Context, *asynq.Task) error {
		lossy.Store(true)
		ran.Add(1)
		return nil
	})
	c.outcomes(40)
	lossy.Store(false)
	expect.Equal(t, "handler calls", ran.Load(), 40)
	expect.Equal(t, "counts", r.status().Counts, Counts{Done: 40})
}

func TestAWorkerThatMissesItsSlotHandsTheJobBack(t *testing.T) {
	r := liveRig(t, `{"rate": "1/h"}`)
	var stall atomic.Bool
	r.rdb.AddHook(hook(func(run func() error) error {
		err := run()
		if stall.Load() {
			time.Sleep(100 * ms) // the process is frozen while the reply waits
		}
		return err
	}))
	c := r.hire(WorkerConfig{}, func(context.Context, *asynq.Task) error { return nil })
	for c.worker.Ready() != nil {
		r.status()
	}
	stall.Store(true)
	r.add(1, Job{ID: "j"})
	expect.Equal(t, "first", expect.Receive(t, c.events).Outcome, OutcomeReturned)
	stall.Store(false)
	expect.Equal(t, "then, in the slot that was refunded", c.outcomes(1), []Outcome{OutcomeDone})
	expect.Equal(t, "attempts", r.info("j").Attempts, 1)
}

func TestNewWorkWakesIdleWorkersOnce(t *testing.T) {
	r := newRig(t, `{}`)
	subscription := r.q.Subscribe(t.Context())
	defer subscription.Close()
	messages := subscription.ChannelWithSubscriptions()
	expect.Receive(t, messages) // subscribed
	r.claim(1)
	r.add(1, Job{Tenant: "a"})
	r.add(1, Job{Tenant: "b"})
	r.ok(r.rdb.Publish(t.Context(), r.key("wake"), "end").Err())
	channel := "Message<" + r.key("wake") + ": "
	expect.Equal(t, "messages", fmt.Sprint(expect.Receive(t, messages), expect.Receive(t, messages)), channel+"> "+channel+"end>")
}

func TestAWorkerDeclaresItsPolicyAgainAfterRedisForgetsIt(t *testing.T) {
	t.Parallel()
	r := rigOn(t, redistest.Connect(t, redistest.NewServer(t).URL()), `{"rate": "9/s"}`)
	r.store.Clock = nil
	c := r.hire(WorkerConfig{}, func(context.Context, *asynq.Task) error { return nil })
	r.add(1, Job{})
	c.outcomes(1)
	subscription := r.q.Subscribe(t.Context())
	defer subscription.Close()
	messages := subscription.ChannelWithSubscriptions()
	expect.Receive(t, messages)
	r.ok(r.rdb.FlushAll(t.Context()).Err())
	expect.Receive(t, messages)
	r.add(1, Job{})
	expect.Equal(t, "outcomes", c.outcomes(1), []Outcome{OutcomeDone})
	expect.Equal(t, "rate", r.layers().Effective.Rate.String(), "9/s")
}

func TestNewWorkerNamesWhatIsWrong(t *testing.T) {
	r := newRig(t, `{}`)
	_, err := NewWorker(r.Client, WorkerConfig{Queues: map[string]Policy{"q": {}}})
	expect.Error(t, err, ErrInvalid, "Handler")
	_, err = NewWorker(r.Client, WorkerConfig{Handler: asynq.NewServeMux(), Queues: map[string]Policy{"sms": {Burst: -1}}})
	expect.Error(t, err, ErrInvalid, `shaper: queue "sms": burst: is -1`)
}
