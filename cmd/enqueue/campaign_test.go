package main

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/api"
	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/shaper"
)

// bothWays runs a test with --redis, and again with --server.
func bothWays(t *testing.T, test func(r rig)) {
	t.Helper()
	t.Parallel()
	t.Run("redis", func(t *testing.T) { test(newRig(t)) })
	t.Run("server", func(t *testing.T) {
		r := newRig(t)
		server := httptest.NewServer(api.New(api.Config{
			Client: r.client, Tokens: func() api.Tokens { return api.Tokens{{Secret: "secret", Role: api.Producer}} },
			Metrics: http.NotFoundHandler(), Dashboard: http.NotFoundHandler(), Logger: slog.New(slog.DiscardHandler),
		}))
		t.Cleanup(server.Close)
		r.target = []string{"--server", server.URL}
		_, stderr := r.enqueue(`{"queue": "crm", "payload": {}}`)
		expect.Contains(t, stderr, "set SPILLWAY_TOKEN")
		r.target = append(r.target, "--token=secret")
		test(r)
	})
}

const people = "phone,name\n+12025550143,Li\n+12025550144,=cmd()\n+12025550145,Ann\n"

func TestACampaignIsForecastEnqueuedCancelledAndRunAgain(t *testing.T) {
	bothWays(t, func(r rig) {
		run := func(args ...string) string {
			_, stderr := r.enqueue(people, append([]string{"--queue=sms", "--batch=spring"}, args...)...)
			return stderr
		}
		expect.Contains(r, run("--set=body="+strings.Repeat("中", 71), "--dry-run"), "3 rows, 0 bad, 6 segments", "it would finish in about 4s")
		expect.Equal(r, "after a dry run", r.counts("sms"), shaper.Counts{})
		expect.Contains(r, run("--set=body=Helo {{.name}}"), "3 enqueued, 0 already")
		expect.Contains(r, run("--set=body=Hello {{.name}}"), "0 enqueued, 3 already known and skipped")
		expect.Contains(r, run("--cancel"), "spring has stopped: 0 done, 3 cancelled")
		expect.Contains(r, run("--set=body=Hello {{.name}}"), "3 enqueued, 0 already")
		expect.Equal(r, "counts", r.counts("sms"), shaper.Counts{Waiting: 3, Cancelled: 3})
		expect.Contains(r, run("--queue=nope", "--set=body=x"), "the queues are: crm, sms")
	})
}

func TestWaitReportsTheRowsThatFailedSafelyForASpreadsheet(t *testing.T) {
	bothWays(t, func(r rig) {
		worker, err := shaper.NewWorker(r.client, shaper.WorkerConfig{
			Queues: map[string]shaper.Policy{"sms": {Type: "sms"}}, Logger: slog.New(slog.DiscardHandler),
			Handler: asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error {
				if strings.Contains(string(task.Payload()), "cmd") {
					return shaper.Permanent(errors.New("opted out"))
				}
				return nil
			}),
		})
		expect.OK(r, err)
		ended := make(chan error)
		go func() { ended <- worker.Run(r.Context()) }()
		defer func() {
			worker.Stop()
			expect.OK(r, expect.Receive(r, ended))
		}()

		report := filepath.Join(r.TempDir(), "failed.csv")
		_, stderr := r.enqueue("", "--queue=sms", "--set=body={{.name}}", "--skip-invalid", "--wait", "--report", report, file(r.T, "people.csv", people+"12,@Bo\n"))
		expect.Contains(r, stderr, "people.csv:3: is dead: opted out", "2 done, 1 dead", "wrote the 2 rows", "FAILED: 1 of the jobs were not delivered")
		written, err := os.ReadFile(report)
		expect.OK(r, err)
		expect.Contains(r, string(written), "\ufefffailed_row,failed_id,failed_because,phone,name\n5,", ",12,'@Bo\n3,", "is dead: opted out,'+12025550144,'=cmd()\n")

		again, _ := dry(r.T, "", "--skip-invalid", "--set=body={{.name}}", report)
		expect.Contains(r, again, `{"to":"+12025550144","body":"=cmd()"}`)
	})
}
