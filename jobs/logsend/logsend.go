// Package logsend is a sender that sends nothing, for trying a policy out.
package logsend

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/shaper"
)

// New returns a handler that logs each job, without its payload, and how long
// after the one before it came.
func New(logger *slog.Logger) asynq.HandlerFunc {
	var mu sync.Mutex
	var last time.Time
	return func(ctx context.Context, _ *asynq.Task) error {
		job, _ := shaper.JobFromContext(ctx)
		mu.Lock()
		defer mu.Unlock()
		now, gap := time.Now(), time.Duration(0)
		if !last.IsZero() {
			gap = now.Sub(last).Round(time.Millisecond)
		}
		last = now
		logger.InfoContext(ctx, "sent", "queue", job.Queue, "tenant", job.Tenant, "id", job.ID, "gap", gap)
		return nil
	}
}
