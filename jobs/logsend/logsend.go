// Package logsend is a sender that sends nothing, for trying a policy out.
package logsend

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/shaper"
)

// Config configures a [Sender]. The zero Config is ready to use.
type Config struct {
	// Logger is slog.Default() unless set.
	Logger *slog.Logger
}

// Sender is an asynq.Handler that logs.
type Sender struct {
	log  *slog.Logger
	mu   sync.Mutex
	last time.Time
}

// New returns a sender.
func New(config Config) *Sender {
	return &Sender{log: cmp.Or(config.Logger, slog.Default())}
}

// ProcessTask logs the job, without its payload, and how long after the one before
// it came.
func (s *Sender) ProcessTask(ctx context.Context, _ *asynq.Task) error {
	job, _ := shaper.JobFromContext(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	now, gap := time.Now(), time.Duration(0)
	if !s.last.IsZero() {
		gap = now.Sub(s.last).Round(time.Millisecond)
	}
	s.last = now
	s.log.InfoContext(ctx, "sent", "queue", job.Queue, "tenant", job.Tenant, "id", job.ID, "gap", gap)
	return nil
}
