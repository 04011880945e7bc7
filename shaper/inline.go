package shaper

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/inline"
	"github.com/spillway-queue/spillway/internal/store"
)

//nolint:gochecknoinits // It keeps the door for shapertest out of the API.
func init() {
	inline.Attempt = func(ctx context.Context, handler asynq.Handler, queue string, job *store.Job, timeout time.Duration) store.Report {
		d := &dispatcher{config: &WorkerConfig{Handler: handler, RetryDelay: steadyBackoff}, log: slog.Default()}
		a := &attempt{queue: queue, job: job, slot: time.Now(), timeout: cmp.Or(store.Duration(job.Body.Timeout), timeout)}
		return d.perform(context.WithValue(ctx, attemptKey{}, a), a, maxSpan).report
	}
}
