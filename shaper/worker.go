package shaper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/store"
)

const defaultSlots = 1024

// WorkerConfig configures a [Worker]. Handler and Queues are required.
type WorkerConfig struct {
	// Handler runs the jobs, usually as an asynq.ServeMux.
	Handler asynq.Handler
	// Queues is the queues to drain, each with its base policy.
	Queues map[string]Policy

	// Slots is the most jobs that this worker runs at once for each queue: 1024
	// unless set. A rate needs rate × (handler time + 30ms) across all workers.
	Slots int
	// Slack is how late after its slot a job may start before it is handed back
	// instead: 10ms unless set, and at most 500ms.
	Slack time.Duration
	// ShutdownTimeout is how long running jobs get once Run's context ends: 25s
	// unless set.
	ShutdownTimeout time.Duration
	// RetryDelay gives the pause after a job's nth failure, counted from 1. Unless
	// set it doubles from about 1s up to 1h.
	RetryDelay func(n int, err error) time.Duration

	// Logger is slog.Default() unless set. Payloads are never logged.
	Logger *slog.Logger
	// Observe, if set, hears how each attempt ended. It must be quick, and safe for
	// concurrent use.
	Observe func(Event)
}

// Event is the end of one attempt.
type Event struct {
	Queue   string
	Outcome Outcome
	// LeaseLost means that the job had passed to another worker, so the outcome
	// did not count.
	LeaseLost bool
	// Waited is from when the job was enqueued, or last became due, to its start.
	Waited time.Duration
	Ran    time.Duration
}

// Worker drains queues. Any number may run on the same queues, with no leader.
type Worker struct {
	client      *Client
	config      WorkerConfig
	dispatchers []*dispatcher
	ran         atomic.Bool
	stopped     context.Context //nolint:containedctx // A signal that Stop and Run share.
	stop        context.CancelFunc
}

// NewWorker checks config and returns a worker. It makes no call to Redis.
func NewWorker(client *Client, config WorkerConfig) (*Worker, error) {
	if client == nil || config.Handler == nil || len(config.Queues) == 0 {
		return nil, decode.Invalid(errors.New("shaper: a worker needs a client, a Handler and Queues"))
	}
	if err := cmp.Or(
		decode.Under("Slots", inRange(config.Slots, 1_000_000)),
		decode.Under("Slack", inRange(config.Slack, 500*time.Millisecond)),
		decode.Under("ShutdownTimeout", inRange(config.ShutdownTimeout, maxSpan)),
	); err != nil {
		return nil, decode.Invalid(fmt.Errorf("shaper: %w", err))
	}
	config.Slots = cmp.Or(config.Slots, defaultSlots)
	config.Slack = cmp.Or(config.Slack, 10*time.Millisecond)
	config.ShutdownTimeout = cmp.Or(config.ShutdownTimeout, 25*time.Second)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.RetryDelay == nil {
		config.RetryDelay = backoff
	}
	if config.Observe == nil {
		config.Observe = func(Event) {}
	}

	w := &Worker{client: client, config: config}
	w.stopped, w.stop = context.WithCancel(context.Background())
	for _, name := range slices.Sorted(maps.Keys(config.Queues)) {
		declared, err := newDeclaration(config.Queues[name])
		if err = cmp.Or(checkQueueName(name), err); err != nil {
			return nil, decode.Invalid(fmt.Errorf("shaper: queue %q: %w", name, err))
		}
		w.dispatchers = append(w.dispatchers, newDispatcher(w, name, declared))
	}
	return w, nil
}

// Run declares the queues and drains them until ctx ends. It then takes no more
// jobs, gives those that are running ShutdownTimeout to finish, puts the rest back
// in their place, and returns nil.
//
// It fails at once if it cannot declare a queue; later it waits out any outage.
// Handlers' contexts carry ctx's values. A worker runs once.
func (w *Worker) Run(ctx context.Context) error {
	if w.ran.Swap(true) {
		return errors.New("shaper: the worker has already run")
	}
	defer context.AfterFunc(ctx, w.stop)()
	for i, d := range w.dispatchers {
		if err := w.client.on(ctx, d.name, func(store.Queue) error { return d.attend(ctx) }); err != nil {
			for _, attended := range w.dispatchers[:i+1] {
				attended.leave(ctx)
			}
			if ctx.Err() != nil {
				return nil // being stopped is no failure
			}
			return err
		}
	}

	var running sync.WaitGroup
	errs := make([]error, len(w.dispatchers))
	for i, d := range w.dispatchers {
		running.Go(func() { errs[i] = d.run(ctx) })
	}
	running.Wait()
	return errors.Join(errs...)
}

// Stop makes the worker take no more jobs, and Run return once those that are
// running have finished, however long they take. It does not wait.
func (w *Worker) Stop() {
	w.stop()
}

// Ready returns nil while the worker is draining all of its queues, and otherwise
// why not.
func (w *Worker) Ready() error {
	if w.stopped.Err() != nil {
		return errors.New("the worker is stopping")
	}
	for _, d := range w.dispatchers {
		if err := d.claims.current(); err != nil {
			return fmt.Errorf("queue %q: %w", d.name, err)
		}
	}
	return nil
}
