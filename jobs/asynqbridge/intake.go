package asynqbridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/shaper"
)

const outagePause = time.Second

// IntakeConfig configures an [Intake]. From and To are required.
type IntakeConfig struct {
	// From is the asynq queue. No other asynq server should read it.
	From string
	// To is the shaped queue.
	To string
	// Type, if set, replaces each task's type.
	Type string
	// Concurrency is how many tasks are moved at once: 8 unless set. Only 1 keeps
	// their exact order.
	Concurrency int
	// Logger is slog.Default() unless set.
	Logger *slog.Logger
}

// Intake is an asynq server that stores each task as a shaped job, and only then
// acknowledges it.
//
// The task's id is the job's, so a task that asynq delivers again is stored once.
// The headers "tenant", "key", "cost" and "priority" fill those fields. The task's
// own retries and timeout give way to the queue's policy.
//
// A task that is refused for now stays in asynq and is tried again, without using
// its retries. One that can never be accepted goes to asynq's archive.
type Intake struct {
	rdb    redis.UniversalClient
	client *shaper.Client
	config IntakeConfig
}

// NewIntake checks config and returns an intake. asynq's queue is on rdb, which the
// caller owns and closes; it need not be client's Redis.
func NewIntake(rdb redis.UniversalClient, client *shaper.Client, config IntakeConfig) (*Intake, error) {
	if rdb == nil || client == nil || strings.TrimSpace(config.From) == "" || config.Concurrency < 0 {
		return nil, decode.Invalid(errors.New("asynqbridge: an intake needs both clients, a From queue, and no Concurrency below 0"))
	}
	if err := (shaper.Job{Queue: config.To, Type: config.Type}).Validate(); err != nil {
		return nil, fmt.Errorf("asynqbridge: To and Type: %w", err)
	}
	config.Logger = cmp.Or(config.Logger, slog.Default()).With("queue", config.To, "intake", config.From)
	return &Intake{rdb: rdb, client: client, config: config}, nil
}

// Run moves tasks until ctx ends, and waits out any outage.
func (in *Intake) Run(ctx context.Context) error {
	server := asynq.NewServerFromRedisClient(in.rdb, asynq.Config{
		Queues: map[string]int{in.config.From: 1}, Concurrency: cmp.Or(in.config.Concurrency, 8),
		TaskCheckInterval: 200 * time.Millisecond, DelayedTaskCheckInterval: time.Second, ShutdownTimeout: 2 * time.Second,
		IsFailure: func(error) bool { return false },
		RetryDelayFunc: func(_ int, err error, _ *asynq.Task) time.Duration {
			return pauseAfter(err)
		},
		Logger: logger{in.config.Logger}, LogLevel: asynq.ErrorLevel,
	})
	if err := server.Start(asynq.HandlerFunc(in.take)); err != nil {
		return err
	}
	<-ctx.Done()
	server.Shutdown()
	return nil
}

// take holds on to a task while what stops it would stop the next one too, and
// while asynq would archive it for want of retries.
func (in *Intake) take(ctx context.Context, task *asynq.Task) error {
	id, _ := asynq.GetTaskID(ctx)
	retried, _ := asynq.GetRetryCount(ctx)
	retries, _ := asynq.GetMaxRetry(ctx)
	for told := false; ; told = true {
		err := in.store(ctx, id, task)
		refusal, refused := errors.AsType[*shaper.RefusedError](err)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, shaper.ErrInvalid), errors.Is(err, shaper.ErrConflict), refused && refusal.Reason == shaper.RefusedCost:
			in.config.Logger.ErrorContext(ctx, "task cannot be accepted; asynq's archive has it, and the reason", "id", id)
			return shaper.Permanent(err)
		case refused && retried < retries && (refusal.Scope == shaper.ScopeTenant || refusal.Reason == shaper.RefusedPerKey):
			return err
		case !refused && !told:
			in.config.Logger.WarnContext(ctx, "cannot store a task; will keep trying", "id", id, "error", err)
		}
		select {
		case <-time.After(pauseAfter(err)):
		case <-ctx.Done():
			return err
		}
	}
}

func pauseAfter(err error) time.Duration {
	if refusal, ok := errors.AsType[*shaper.RefusedError](err); ok {
		return refusal.RetryAfter
	}
	return outagePause
}

func (in *Intake) store(ctx context.Context, id string, task *asynq.Task) error {
	job := shaper.Job{Queue: in.config.To, ID: id, Type: cmp.Or(in.config.Type, task.Type()), Payload: task.Payload(), Headers: task.Headers()}
	if err := readHeaders(&job); err != nil {
		return decode.Invalid(err)
	}
	job, err := in.prepare(ctx, job)
	if err == nil {
		_, err = in.client.Enqueue(ctx, job)
	}
	return err
}

// prepare validates and costs a payload for one of our senders. Elsewhere a type
// such as "email" is the user's own, with a payload of their own.
func (in *Intake) prepare(ctx context.Context, job shaper.Job) (shaper.Job, error) {
	if in.config.Type == "" && (job.Type == jobs.TypeHTTP || job.Type == jobs.TypeSMS || job.Type == jobs.TypeEmail) {
		if usual, err := in.client.DefaultType(ctx, job.Queue); err != nil || usual != job.Type {
			return job, err
		}
	}
	return jobs.Prepare(job)
}

func readHeaders(job *shaper.Job) (err error) {
	for name, value := range job.Headers {
		switch strings.ToLower(name) {
		case "tenant":
			job.Tenant = value
		case "key":
			job.Key = value
		case "priority":
			err = job.Priority.UnmarshalText([]byte(value))
		case "cost":
			if job.Cost, err = strconv.Atoi(strings.TrimSpace(value)); err != nil || job.Cost < 1 {
				err = fmt.Errorf("is %.80q, want a whole number, 1 or more", value)
			}
		}
		if err != nil {
			return decode.Under("header "+name, err)
		}
	}
	return nil
}

// logger is an asynq.Logger.
type logger struct{ to *slog.Logger }

func (l logger) Debug(args ...any) { l.to.Debug("asynq: " + fmt.Sprint(args...)) }
func (l logger) Info(args ...any)  { l.to.Info("asynq: " + fmt.Sprint(args...)) }
func (l logger) Warn(args ...any)  { l.to.Warn("asynq: " + fmt.Sprint(args...)) }
func (l logger) Error(args ...any) { l.to.Error("asynq: " + fmt.Sprint(args...)) }
func (l logger) Fatal(args ...any) { l.Error(args...) }
