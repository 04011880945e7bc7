package asynqbridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/shaper"
)

const (
	// originHeader tells a job's own task from another with the same id.
	originHeader = "spillway-origin"
	// A finished task keeps its id for longer than a crashed worker's job takes to run again.
	retention = 5 * time.Minute
)

// SenderConfig configures a [Sender]. Queue is required.
type SenderConfig struct {
	// Queue is the asynq queue.
	Queue string
	// MaxPending is the asynq backlog at which the shaped queue is held, and so
	// about the largest burst that a stalled fleet can save up. It is 100 unless
	// set. An idle asynq server looks for work every second or so: allow for that
	// many jobs, or lower its TaskCheckInterval.
	MaxPending int
	// Retries is each task's MaxRetry. It is asynq's default when nil. asynq's
	// retries do not pass the limits again.
	Retries *int
}

// Sender is an asynq.Handler that passes jobs on as asynq tasks, with the same id,
// type, payload and headers, and a "tenant" header. A job is done once asynq has it.
type Sender struct {
	config    SenderConfig
	client    *asynq.Client
	inspector *asynq.Inspector
}

// NewSender checks config and returns a sender. asynq's queue is on rdb, which the
// caller owns and closes.
func NewSender(rdb redis.UniversalClient, config SenderConfig) (*Sender, error) {
	if rdb == nil || strings.TrimSpace(config.Queue) == "" || config.MaxPending < 0 {
		return nil, decode.Invalid(errors.New("want a Redis, a queue, and no max_pending below 0"))
	}
	config.MaxPending = cmp.Or(config.MaxPending, 100)
	return &Sender{config: config, client: asynq.NewClientFromRedisClient(rdb), inspector: asynq.NewInspectorFromRedisClient(rdb)}, nil
}

// ProcessTask implements asynq.Handler.
func (s *Sender) ProcessTask(ctx context.Context, task *asynq.Task) error {
	last, err := s.inspector.ListPendingTasks(s.config.Queue, asynq.PageSize(1), asynq.Page(s.config.MaxPending))
	if err != nil && !errors.Is(err, asynq.ErrQueueNotFound) {
		return err
	}
	if len(last) > 0 {
		return fmt.Errorf("asynq's queue %q has %d tasks pending: %w", s.config.Queue, s.config.MaxPending, shaper.Throttled(time.Second))
	}

	job, _ := shaper.JobFromContext(ctx)
	headers := map[string]string{}
	maps.Copy(headers, task.Headers())
	if headers[originHeader] = fmt.Sprint(job.Queue, " ", job.EnqueuedAt.UnixMilli()); job.Tenant != "" {
		headers["tenant"] = job.Tenant
	}
	options := []asynq.Option{asynq.Queue(s.config.Queue), asynq.TaskID(job.ID), asynq.Retention(retention)}
	if s.config.Retries != nil {
		options = append(options, asynq.MaxRetry(*s.config.Retries))
	}
	_, err = s.client.EnqueueContext(ctx, asynq.NewTaskWithHeaders(task.Type(), task.Payload(), headers), options...)
	if errors.Is(err, asynq.ErrTaskIDConflict) {
		return s.judgeConflict(job.ID, headers[originHeader])
	}
	return err
}

func (s *Sender) judgeConflict(id, origin string) error {
	holder, err := s.inspector.GetTaskInfo(s.config.Queue, id)
	switch {
	case err != nil:
		return err
	case holder.Headers[originHeader] == origin:
		return nil // an earlier attempt got through
	case holder.State == asynq.TaskStateArchived:
		return shaper.Permanent(errors.New("another task with this id is in asynq's archive"))
	}
	return fmt.Errorf("another asynq task has this id: %w", shaper.RetryAt(time.Now().Add(time.Minute)))
}
