package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/cli"
	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
)

func TestMain(m *testing.M) { os.Exit(redistest.Run(m)) }

// output is a stream that a test can read while the command writes it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func worker(ctx context.Context, out *output, stdin string, args ...string) error {
	return run(ctx, append([]string{"--listen=off"}, args...), cli.Streams{In: strings.NewReader(stdin), Out: out, Err: out})
}

func file(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	expect.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestItRefusesAnOpenAddressAndANewerFormat(t *testing.T) {
	t.Parallel()
	var out output
	expect.Error(t, worker(t.Context(), &out, "", "--listen=0.0.0.0:0"), nil, "add tokens to the config")
	prefix := redistest.Prefix()
	expect.OK(t, redistest.Client(t).HSet(t.Context(), prefix+":{sms}:queue", "format", 2).Err())
	err := worker(t.Context(), &out, "", "--config=../../deploy/demo.yaml", "--redis", redistest.URL(t), "--prefix", prefix)
	expect.Error(t, err, nil, "written by a newer release: the queue is stored in format 2, and this release reads 1")
}

func TestTheDemoSendsEveryJobAndLogsNoPayload(t *testing.T) {
	t.Parallel()
	var out output
	expect.OK(t, worker(t.Context(), &out, "", "--config=../../deploy/demo.yaml", "--jobs=../../deploy/demo.jsonl", "--drain"))
	expect.Contains(t, out.String(), "memory only", "24 enqueued", "24 done in")
	expect.Equal(t, "lines", strings.Count(out.String(), " sent "), 24)
	expect.Lacks(t, out.String(), "+1202", "shipped", "\x1b")
}

func TestAFileNeedsNoConfigAndLogsMayBeJSON(t *testing.T) {
	t.Parallel()
	var out output
	expect.OK(t, worker(t.Context(), &out, `{"id": 7, "payload": "x"}`, "--jobs=-", "--drain", "--log-format=json"))
	expect.Contains(t, out.String(), `"msg":"sent","queue":"default","tenant":"","id":"7"`, "1 done")
}

func TestItStopsRatherThanRiskJobs(t *testing.T) {
	t.Parallel()
	port, err := redistest.FreePort()
	expect.OK(t, err)
	const demo = "--config=../../deploy/demo.yaml"
	for want, args := range map[string][]string{
		"no Redis is named":               {demo},
		"give --config FILE":              {"--redis=" + redistest.URL(t)},
		"cannot reach Redis at 127.0.0.1": {demo, fmt.Sprint("--redis=redis://:hunter2@127.0.0.1:", port)},
		"the Redis URL is malformed":      {demo, "--redis=redis://:hunter2%zz@127.0.0.1"},
		"unknown flag --drian":            {"--drian"},
		"no such file":                    {"--jobs=nowhere.jsonl"},
	} {
		err := worker(t.Context(), &output{}, "", args...)
		expect.Error(t, err, nil, want)
		expect.Lacks(t, fmt.Sprint(err), "hunter2")
	}
}

func TestVersionAndTheEnvironment(t *testing.T) {
	var out output
	expect.Error(t, worker(t.Context(), &out, "", "--version"), cli.ErrExit, "")
	expect.Contains(t, out.String(), "spillway ")
	t.Setenv("SPILLWAY_CONFIG", "from-env.yaml")
	expect.Error(t, worker(t.Context(), &out, ""), os.ErrNotExist, "from-env.yaml")
}

func TestUnsentAndDeadJobsGoToAFileThatRunsAgain(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	arrived := make(chan string, 9)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if arrived <- r.URL.Path; r.URL.Path == "/bad" && !mended.Load() {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	defer provider.Close()
	config := func(policy string) string {
		return "--config=" + file(t, "c.yaml", fmt.Sprintf("queues: {q: {send: {http: {base_url: %q}}, %s}}", provider.URL, policy))
	}
	unsent := filepath.Join(t.TempDir(), "unsent.jsonl")
	jobs := `{"payload": {"path": "/good"}}
{"payload": {"path": "/bad"}}
{"id": "w", "priority": "low", "cost": 2, "key": "k", "timeout": "5s", "payload": {"path": "/waiting"}}`

	ctx, interrupt := context.WithCancel(t.Context())
	var out output
	go func() {
		<-arrived
		<-arrived
		interrupt()
	}()
	expect.Error(t, worker(ctx, &out, jobs, config("quotas: [2/day]"), "--jobs=-", "--drain", "--unsent", unsent), nil, "1 of the jobs died")
	expect.Contains(t, out.String(), "1 done, 1 dead, 1 not yet sent", unsent)
	saved, err := os.ReadFile(unsent)
	expect.OK(t, err)
	expect.Contains(t, string(saved), `{"queue":"q","type":"http","id":"w","key":"k","priority":"low","cost":2,"timeout":"5s","payload":{"path":"/waiting"}}`)

	mended.Store(true)
	expect.OK(t, worker(t.Context(), &out, "", config("concurrency: 1"), "--jobs", unsent, "--drain"))
	expect.Equal(t, "second run", []string{<-arrived, <-arrived}, []string{"/bad", "/waiting"})
}

func TestProbesAndMetrics(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithCancel(t.Context())
	var out output
	ended := make(chan error, 1)
	go func() {
		ended <- worker(ctx, &out, `{"payload": 1}`, "--jobs=-", "--listen=127.0.0.1:0", "--redis", redistest.URL(t), "--prefix", redistest.Prefix(),
			"--config", file(t, "c.yaml", "queues: {q: {rate: 5/s, quotas: [9/day], send: {log: {}}}}"))
	}()
	get := func(path string) string {
		response, err := http.Get(regexp.MustCompile(`http://\S+`).FindString(out.String()) + path)
		if err != nil {
			return ""
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return response.Status + "\n" + string(body)
	}
	expect.Eventually(t, "the job", time.Minute, func() bool {
		return strings.Contains(get("/metrics"), `spillway_worker_attempts_total{outcome="done",queue="q"} 1`)
	})
	expect.Equal(t, "probes", get("/healthz")+get("/readyz"), "200 OK\nok\n200 OK\nok\n")
	metrics := get("/metrics")
	expect.Contains(t, metrics, "spillway_redis_up 1", `spillway_queue_finished_total{queue="q",state="done"} 1`,
		`spillway_queue_configured_rate{queue="q"} 5`+"\n", `spillway_queue_quota_used{queue="q",quota="9/day"} 1`)
	t.Run("promtool", func(t *testing.T) {
		if _, err := exec.LookPath("promtool"); err != nil {
			t.Skip("needs promtool")
		}
		check := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
		check.Stdin = strings.NewReader(strings.TrimPrefix(metrics, "200 OK\n"))
		if problems, err := check.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, problems)
		}
	})
	stop()
	expect.OK(t, expect.Receive(t, ended))
}
