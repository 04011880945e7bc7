package main

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/shaper"
	"github.com/spillway-queue/spillway/shaper/limiter"
)

var payload = bytes.Repeat([]byte("x"), 220)

// unreached is a rate that is checked for every job, and holds none back.
const unreached = 10_000_000

// queue is what every system can do.
type queue interface {
	// limit sets the rate a second. It comes before the other calls.
	limit(ctx context.Context, rate int)
	add(ctx context.Context, tenant int)
	// addMany is the fastest way for one producer. Job i is for tenant i % tenants.
	addMany(ctx context.Context, n, tenants int)
	// work runs one worker until stop is called.
	work(ctx context.Context, handle func()) (stop func())
	// allow is one decision of the system's plain limiter.
	allow(ctx context.Context, key string)
}

type system struct {
	name string
	open func(*server) queue
}

var (
	spillway = system{"Spillway", func(s *server) queue {
		return &spillwayQueue{
			Client:  must(shaper.NewClient(s.rdb, shaper.Config{})),
			limiter: must(limiter.New(s.rdb, limiter.Config{Rate: perSecond(100), Burst: 100})),
		}
	}}
	unlimited = asynqSystem("asynq", nil)
	blocking  = asynqSystem("asynq + redis_rate", block)
	retrying  = asynqSystem("asynq, fail and retry", failAndRetry)
)

func perSecond(n int) shaper.Rate { return shaper.Rate{Count: n, Per: time.Second} }

// spillwayQueue always has a rate, fair turns and a rolling quota for each tenant.
type spillwayQueue struct {
	*shaper.Client
	limiter *limiter.Limiter
	policy  shaper.Policy
}

func (q *spillwayQueue) limit(ctx context.Context, rate int) {
	q.policy = shaper.Policy{
		Rate:           perSecond(rate),
		TenantDefaults: shaper.TenantPolicy{Quotas: []shaper.Quota{{Limit: shaper.Rate{Count: 100_000_000, Per: shaper.Day}}}},
	}
	check(q.Declare(ctx, "q", q.policy))
}

func job(tenant int) shaper.Job {
	return shaper.Job{Queue: "q", Type: "send", Tenant: "t" + strconv.Itoa(tenant), Payload: payload}
}

func (q *spillwayQueue) add(ctx context.Context, tenant int) { must(q.Enqueue(ctx, job(tenant))) }

func (q *spillwayQueue) addMany(ctx context.Context, n, tenants int) {
	var jobs []shaper.Job
	for i := range n {
		if jobs = append(jobs, job(i%tenants)); len(jobs) == 10_000 || i == n-1 {
			must(q.EnqueueMany(ctx, jobs))
			jobs = jobs[:0]
		}
	}
}

func (q *spillwayQueue) work(ctx context.Context, handle func()) func() {
	worker := must(shaper.NewWorker(q.Client, shaper.WorkerConfig{
		Queues:  map[string]shaper.Policy{"q": q.policy},
		Handler: asynq.HandlerFunc(func(context.Context, *asynq.Task) error { handle(); return nil }),
	}))
	var running sync.WaitGroup
	running.Go(func() { check(worker.Run(ctx)) })
	return func() { worker.Stop(); running.Wait() }
}

func (q *spillwayQueue) allow(ctx context.Context, key string) { must(q.limiter.Allow(ctx, key)) }

// asynqQueue limits in its handler, by a gate.
type asynqQueue struct {
	*server
	client  *asynq.Client
	limiter *redis_rate.Limiter
	rate    int
	gate    func(context.Context, *asynqQueue) error
}

func asynqSystem(name string, gate func(context.Context, *asynqQueue) error) system {
	return system{name, func(s *server) queue {
		return &asynqQueue{server: s, client: asynq.NewClientFromRedisClient(s.rdb), limiter: redis_rate.NewLimiter(s.rdb), gate: gate}
	}}
}

func (q *asynqQueue) limit(_ context.Context, rate int) { q.rate = rate }

func (q *asynqQueue) add(ctx context.Context, _ int) {
	must(q.client.EnqueueContext(ctx, asynq.NewTask("send", payload)))
}

func (q *asynqQueue) addMany(ctx context.Context, n, _ int) {
	for range n {
		q.add(ctx, 0)
	}
}

func (q *asynqQueue) allow(ctx context.Context, key string) {
	must(q.limiter.Allow(ctx, key, redis_rate.PerSecond(100)))
}

// ask has a burst of 5 ms of the rate. With less, late timers lose much of the rate.
func (q *asynqQueue) ask(ctx context.Context) (*redis_rate.Result, error) {
	return q.limiter.Allow(ctx, "q", redis_rate.Limit{Rate: q.rate, Burst: max(2, q.rate/200), Period: time.Second})
}

func block(ctx context.Context, q *asynqQueue) error {
	for {
		result, err := q.ask(ctx)
		if err != nil || result.Allowed > 0 {
			return err
		}
		time.Sleep(result.RetryAfter)
	}
}

var errLimited = errors.New("rate limited")

// failAndRetry is asynq's documented recipe, with the limit shared through Redis.
func failAndRetry(ctx context.Context, q *asynqQueue) error {
	result, err := q.ask(ctx)
	if err == nil && result.Allowed == 0 {
		return errLimited
	}
	return err
}

func (q *asynqQueue) work(_ context.Context, handle func()) func() {
	config := asynq.Config{
		Concurrency: 50, LogLevel: asynq.FatalLevel,
		// The defaults poll every 1 and 5 seconds.
		TaskCheckInterval: 100 * time.Millisecond, DelayedTaskCheckInterval: 100 * time.Millisecond,
		IsFailure:      func(err error) bool { return !errors.Is(err, errLimited) },
		RetryDelayFunc: func(int, error, *asynq.Task) time.Duration { return time.Second },
	}
	if q.gate != nil && q.rate < unreached {
		config.Concurrency = 10 // more would only ask more often
	}
	server := asynq.NewServerFromRedisClient(q.rdb, config)
	check(server.Start(asynq.HandlerFunc(func(ctx context.Context, _ *asynq.Task) (err error) {
		if q.gate != nil {
			err = q.gate(ctx, q)
		}
		if err == nil {
			handle()
		}
		return err
	})))
	return server.Shutdown
}
