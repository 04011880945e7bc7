// Package sendtest runs a sender under a real worker, for the senders' tests.
package sendtest

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/shaper"
)

// Run gives a job to a sender until it ends or has had the given number of
// attempts, skipping any wait between them. It returns the job as it is then.
func Run(t *testing.T, sender asynq.Handler, job shaper.Job, attempts int) shaper.JobInfo {
	t.Helper()
	client, err := shaper.NewClient(redistest.Client(t), shaper.Config{Prefix: redistest.Prefix()})
	expect.OK(t, err)
	return RunOn(t, client, sender, job, attempts)
}

// RunOn is Run through a given client.
func RunOn(t *testing.T, client *shaper.Client, sender asynq.Handler, job shaper.Job, attempts int) shaper.JobInfo {
	t.Helper()
	ctx := t.Context()
	expect.OK(t, client.Declare(ctx, "q", shaper.Policy{}))
	job.Queue, job.ID = "q", "j"
	_, err := client.Enqueue(ctx, job)
	expect.OK(t, err)

	var info shaper.JobInfo
	for info.Attempts < attempts && info.EndedAt.IsZero() {
		expect.OK(t, client.ClearHold(ctx, "q"))
		expect.OK(t, client.Retry(ctx, "q", "j"))
		var worker *shaper.Worker
		worker, err = shaper.NewWorker(client, shaper.WorkerConfig{
			Handler: asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
				worker.Stop()
				return sender.ProcessTask(ctx, task)
			}),
			Queues: map[string]shaper.Policy{"q": {}}, Logger: slog.New(slog.DiscardHandler),
		})
		expect.OK(t, err)
		limited, cancel := context.WithTimeout(ctx, time.Minute)
		expect.OK(t, worker.Run(limited))
		expect.OK(t, limited.Err())
		cancel()
		info, err = client.Job(ctx, "q", "j")
		expect.OK(t, err)
	}
	return info
}

// Verdict sums up a job's latest attempt as its outcome, any error, and "(unknown)"
// if the provider may have taken it.
func Verdict(job shaper.JobInfo) string {
	if job.State == shaper.Done {
		return "done"
	}
	last := job.Failures[len(job.Failures)-1]
	verdict := string(last.Outcome) + ": " + last.Error
	if last.MaybeTaken {
		verdict += " (unknown)"
	}
	return verdict
}
