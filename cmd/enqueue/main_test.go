package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/cli"
	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/shaper"
)

func TestMain(m *testing.M) { os.Exit(redistest.Run(m)) }

// rig has the queues "crm", of type http, and "sms".
type rig struct {
	*testing.T
	client *shaper.Client
	target []string
}

func newRig(t *testing.T) rig {
	t.Helper()
	t.Parallel()
	prefix := redistest.Prefix()
	client, err := shaper.NewClient(redistest.Client(t), shaper.Config{Prefix: prefix})
	expect.OK(t, err)
	expect.OK(t, client.Declare(t.Context(), "crm", shaper.Policy{Type: "http", PerKey: []shaper.Rate{{Count: 1, Per: time.Hour}}}))
	expect.OK(t, client.Declare(t.Context(), "sms", shaper.Policy{Type: "sms", Rate: shaper.Rate{Count: 1, Per: time.Second}}))
	return rig{t, client, []string{"--redis", redistest.URL(t), "--prefix", prefix}}
}

// enqueue returns standard output, and standard error with the command's error.
func (r rig) enqueue(stdin string, args ...string) (stdout, stderr string) {
	var out, errs strings.Builder
	pipe := struct{ io.Reader }{strings.NewReader(stdin)}
	if err := run(r.Context(), slices.Concat(r.target, args), cli.Streams{In: pipe, Out: &out, Err: &errs}); err != nil {
		fmt.Fprintf(&errs, "FAILED: %v", err)
	}
	return out.String(), errs.String()
}

func (r rig) counts(queue string) shaper.Counts {
	r.Helper()
	info, err := r.client.Queue(r.Context(), queue)
	expect.OK(r, err)
	return info.Counts
}

func TestOneJobFromFlags(t *testing.T) {
	r := newRig(t)
	args := []string{"--queue=sms", "--tenant=a", "--priority=HIGH", "--delay=1h", "--payload", `{"to": "+1 202 555 0143", "body": "` + strings.Repeat("中", 71) + `"}`}
	stdout, stderr := r.enqueue("", args...)
	expect.Equal(t, "stderr", stderr, "")
	job, err := r.client.Job(t.Context(), "sms", strings.TrimSpace(stdout))
	expect.OK(t, err)
	expect.Equal(t, "job", fmt.Sprintln(job.Type, job.Tenant, job.Priority, job.Cost, job.State), "sms a high 2 scheduled\n")

	stdout, stderr = r.enqueue("", append(args, "--id", job.ID)...)
	expect.Equal(t, "again", stdout+stderr, job.ID+"\nthe queue already has this job\n")
}

var mixed = `{"id": "a", "key": "k", "payload": {}}

{"payload": {}
{"payload": {}, "tenat": "a"}
{"queue": "cmr", "payload": {}}
{"queue": "cmr", "payload": {}}
{"payload": {"text": "` + strings.Repeat("x", shaper.MaxPayload) + `"}}
{"payload": {"text": "` + strings.Repeat("x", 5*shaper.MaxPayload) + `"}}
{"payload": {}, "cost": 0}
{"payload": {}, "ttl": "soon"}
{"tenant": "caf` + "\xe9" + `", "payload": {}}
{"id": "b"}
{"id": "a", "payload": {"path": "/other"}}
{"key": "k", "payload": {}}
{ "payload":{ }, "id": "a"}`

func TestABadLineIsNamedAndStopsTheWholeFile(t *testing.T) {
	r := newRig(t)
	_, stderr := r.enqueue(mixed, "--queue=crm")
	expect.Equal(t, "stderr", stderr, `stdin:3: is not JSON: it ends too soon
stdin:4: tenat: unknown key
stdin:5-6: unknown queue "cmr"; the queues are: crm, sms
stdin:7: payload: is 1048587 bytes, want at most 1 MiB
stdin:8: the line is over 2 MiB, and a payload may be 1 MiB at most
stdin:9: cost: is 0, want 1 or more
stdin:10: ttl: is "soon", want a length of time above 0, such as 30s, 10min or 2h
stdin:11: is not UTF-8 text
stdin:12: payload: is missing
FAILED: stdin: 10 of 14 jobs are not valid, so nothing was enqueued; mend them, or give --skip-invalid to enqueue the rest`)
	expect.Equal(t, "counts", r.counts("crm"), shaper.Counts{})
}

func TestSkipInvalidSaysExactlyWhatWasNotAccepted(t *testing.T) {
	r := newRig(t)
	_, stderr := r.enqueue(mixed, "--queue=crm", "--skip-invalid")
	expect.Contains(t, stderr, "stdin:12: payload: is missing\n", `stdin:13: id "a": the id belongs to`, "stdin:14: refused: its key has reached",
		"1 enqueued, 1 already known and skipped, 12 not accepted", "FAILED: 12 of 14")
	expect.Equal(t, "counts", r.counts("crm"), shaper.Counts{Waiting: 1})
}

func TestAPipesJobsDoNotWaitForItsEnd(t *testing.T) {
	r := newRig(t)
	in, feed := io.Pipe()
	ended := make(chan error)
	go func() {
		ended <- run(t.Context(), append(r.target, "--queue=crm", "--skip-invalid"), cli.Streams{In: in, Out: io.Discard, Err: io.Discard})
	}()
	fmt.Fprintln(feed, `{"payload": {}}`)
	expect.Eventually(t, "the job", time.Minute, func() bool { return r.counts("crm").Waiting == 1 })
	expect.OK(t, feed.Close())
	expect.OK(t, expect.Receive(t, ended))
}

func TestAnOutageSaysWhereItStopped(t *testing.T) {
	t.Parallel()
	server := redistest.NewServer(t)
	rdb := redistest.Connect(t, server.URL())
	client, _ := shaper.NewClient(rdb, shaper.Config{})
	expect.OK(t, client.Declare(t.Context(), "q", shaper.Policy{Type: "t"}))
	expect.OK(t, rdb.ConfigSet(t.Context(), "maxmemory", "1").Err())
	_, stderr := rig{t, client, []string{"--redis", server.Addr()}}.enqueue(strings.Repeat(`{"payload": 1}`+"\n", 2000), "--queue=q")
	expect.Contains(t, stderr, "stdin:1", "redis is out of memory; nothing after line")
}
