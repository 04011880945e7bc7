//go:build unix

package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/shaper"
)

var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "spillway-e2e-"); err != nil {
		panic(err)
	}
	code := redistest.Run(m)
	_ = os.RemoveAll(binDir)
	os.Exit(code)
}

var build = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-o", binDir, "../../cmd/...").CombinedOutput()
})

// process is a running command, with what it has printed.
type process struct {
	*exec.Cmd
	mu     sync.Mutex
	output bytes.Buffer
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

func (p *process) printed() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func (p *process) await(tb testing.TB, text string) {
	tb.Helper()
	expect.Eventually(tb, fmt.Sprintf("%s to print %q", p.Path, text), time.Minute, func() bool { return strings.Contains(p.printed(), text) })
}

func (p *process) signal(tb testing.TB, signal syscall.Signal) {
	tb.Helper()
	expect.OK(tb, p.Process.Signal(signal))
}

func launch(tb testing.TB, path string, args ...string) *process {
	tb.Helper()
	p := &process{Cmd: exec.Command(path, args...)}
	p.Stdout, p.Stderr, p.Dir = p, p, tb.TempDir()
	redistest.DieWithParent(p.Cmd)
	expect.OK(tb, p.Start())
	tb.Cleanup(func() {
		_, _ = p.Process.Kill(), p.Wait() // it may have ended already
		if tb.Failed() {
			tb.Logf("%s printed:\n%.4000s", path, p.printed())
		}
	})
	return p
}

func binary(tb testing.TB, name string) string {
	tb.Helper()
	if output, err := build(); err != nil {
		tb.Fatalf("%v\n%s", err, output)
	}
	return filepath.Join(binDir, name)
}

func command(tb testing.TB, name string, args ...string) *process {
	tb.Helper()
	return launch(tb, binary(tb, name), args...)
}

// fleet is a Redis, a receiver, and worker processes that drain queue "q" into it.
type fleet struct {
	testing.TB
	*receiver
	redis   redistest.Server
	client  *shaper.Client
	config  string
	workers []*process
	// Where the workers connect, which a test may reroute before it hires them.
	redisURL, baseURL, send string
	nextID                  int
}

func newFleet(tb testing.TB) *fleet {
	tb.Helper()
	server := redistest.NewServer(tb)
	f := fleetOn(tb, server.URL())
	f.redis = server
	return f
}

func fleetOn(tb testing.TB, redisURL string) *fleet {
	tb.Helper()
	f := &fleet{TB: tb, receiver: newReceiver(tb), config: filepath.Join(tb.TempDir(), "spillway.yaml")}
	f.redisURL, f.baseURL = redisURL, f.url
	var err error
	f.client, err = shaper.NewClient(redistest.Connect(tb, f.redisURL), shaper.Config{})
	expect.OK(tb, err)
	return f
}

// configure writes the config file, given the policy as the inside of a YAML flow mapping.
func (f *fleet) configure(policy string) {
	f.Helper()
	send := cmp.Or(f.send, fmt.Sprintf("http: {base_url: %q}", f.baseURL))
	expect.OK(f, os.WriteFile(f.config, fmt.Appendf(nil, "queues:\n  q: {send: {%s}, %s}\n", send, policy), 0o600))
}

func (f *fleet) hire(workers int, policy string) *fleet {
	f.Helper()
	f.configure(policy)
	for range workers {
		f.workers = append(f.workers, command(f, "worker", "--config", f.config, "--redis", f.redisURL, "--listen", "off"))
	}
	expect.Eventually(f, "the workers", time.Minute, func() bool {
		info, _ := f.client.Queue(f.Context(), "q")
		return info.Workers >= workers
	})
	return f
}

// add enqueues n jobs like job, with ids that count up. The query goes to the receiver.
func (f *fleet) add(n int, job shaper.Job, query string) {
	f.Helper()
	batch := make([]shaper.Job, n)
	for i := range batch {
		job.ID, f.nextID = fmt.Sprint(f.nextID), f.nextID+1
		call, err := jobs.HTTP{Path: fmt.Sprintf("/send?id=%s&tenant=%s&%s", job.ID, job.Tenant, query)}.Job("q")
		expect.OK(f, err)
		job.Queue, job.Type, job.Payload = call.Queue, call.Type, call.Payload
		batch[i] = job
	}
	_, err := f.client.EnqueueMany(f.Context(), batch)
	expect.OK(f, err)
}

// together runs enqueue while the queue is paused, so that the jobs begin as one backlog.
func (f *fleet) together(enqueue func()) {
	f.Helper()
	expect.OK(f, f.client.Pause(f.Context(), "q"))
	enqueue()
	expect.OK(f, f.client.Resume(f.Context(), "q"))
}

func (f *fleet) counts() shaper.Counts {
	f.Helper()
	info, err := f.client.Queue(f.Context(), "q")
	expect.OK(f, err)
	return info.Counts
}

// drain waits for every job to end, and fails unless all are done.
func (f *fleet) drain() arrivals {
	f.Helper()
	expect.Eventually(f, "the queue to drain", 5*time.Minute, func() bool { return f.counts().Unfinished() == 0 })
	got := f.arrivals()
	if counts := f.counts(); counts != (shaper.Counts{Done: f.nextID}) || got.delivered() != f.nextID {
		f.Fatalf("of %d jobs, %d were delivered; the counts are %+v", f.nextID, got.delivered(), counts)
	}
	return got
}

func needs(tb testing.TB, program string) {
	tb.Helper()
	if _, err := exec.LookPath(program); err != nil {
		tb.Skipf("%s needs %s", tb.Name(), program)
	}
}
