// Package inline lets shapertest run one attempt as a worker would, without adding
// to shaper's API.
package inline

import (
	"context"
	"time"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/store"
)

// Attempt passes a leased job to a handler, and returns how that ended. Package
// shaper sets it.
var Attempt func(ctx context.Context, handler asynq.Handler, queue string, job *store.Job, timeout time.Duration) store.Report
