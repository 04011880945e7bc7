package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/spillway-queue/spillway/internal/dashboard"
	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/shaper"
)

func TestMain(m *testing.M) { os.Exit(redistest.Run(m)) }

var testTokens = Tokens{
	{Secret: "admin", Role: Admin},
	{Secret: "monitor", Role: Monitor},
	{Secret: "producer", Role: Producer},
	{Secret: "owner", Role: Producer, Tenant: "acme"},
	{Secret: "stranger", Role: Producer, Tenant: "globex"},
	{Secret: "elsewhere", Role: Producer, Queues: []string{"other", "missing"}},
}

// rig serves the queues "q" and "other". Its calls carry the admin's token.
type rig struct {
	*testing.T
	client *shaper.Client
	policy shaper.Policy
	url    string
	token  string
	header http.Header
}

func newRig(t *testing.T, policy string, tokens Tokens) rig {
	t.Helper()
	return rigOn(t, redistest.Client(t), policy, tokens)
}

func rigOn(t *testing.T, rdb redis.UniversalClient, policy string, tokens Tokens) rig {
	t.Helper()
	client, err := shaper.NewClient(rdb, shaper.Config{Prefix: redistest.Prefix()})
	expect.OK(t, err)
	r := rig{T: t, client: client, token: "admin", policy: shaper.Policy{Type: "t"}}
	expect.OK(t, json.Unmarshal([]byte(policy), &r.policy))
	expect.OK(t, client.Declare(t.Context(), "q", r.policy))
	expect.OK(t, client.Declare(t.Context(), "other", shaper.Policy{Type: "sms"}))
	server := httptest.NewServer(New(Config{
		Client: client, Tokens: func() Tokens { return tokens }, Ready: func() error { return nil }, Dashboard: dashboard.New(),
		Metrics: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), Logger: slog.New(slog.DiscardHandler),
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

// work runs a worker until the test ends. A job whose payload is
// "die" dies once, and the others give their payload as their result.
func (r rig) work() {
	worker, err := shaper.NewWorker(r.client, shaper.WorkerConfig{
		Queues: map[string]shaper.Policy{"q": r.policy}, Logger: slog.New(slog.DiscardHandler),
		Handler: asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
			if job, _ := shaper.JobFromContext(ctx); string(task.Payload()) == `"die"` && job.Attempts == 1 {
				return shaper.Permanent(errors.New("<b>refused</b>"))
			}
			return shaper.SetResult(ctx, task.Payload())
		}),
	})
	expect.OK(r, err)
	ended := make(chan error, 1)
	go func() { ended <- worker.Run(r.Context()) }()
	r.Cleanup(func() { expect.OK(r, expect.Receive(r, ended)) })
}

func (r rig) as(token string) rig {
	r.token = token
	return r
}

type response struct {
	status int
	header http.Header
	body   string
}

// do takes "METHOD path", where a path without a leading slash is under queue q.
func (r rig) do(line, body string) response {
	r.Helper()
	method, path, _ := strings.Cut(line, " ")
	if !strings.HasPrefix(path, "/") {
		path = strings.TrimSuffix("/v1/queues/q/"+path, "/")
	}
	request, err := http.NewRequestWithContext(r.Context(), method, r.url+path, strings.NewReader(body))
	expect.OK(r, err)
	if r.header != nil {
		request.Header, request.Host = r.header.Clone(), r.header.Get("Host")
	}
	if r.token != "" {
		request.Header.Set("Authorization", "Bearer "+r.token)
	}
	answer, err := http.DefaultClient.Do(request)
	expect.OK(r, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	expect.OK(r, err)
	return response{answer.StatusCode, answer.Header, string(text)}
}

// want makes a call, and checks its status and some of its body.
func (r rig) want(status int, line, body string, parts ...string) response {
	r.Helper()
	got := r.do(line, body)
	if got.status != status {
		r.Errorf("%s as %q: got %d, want %d: %.300s", line, r.token, got.status, status, got.body)
	}
	if status >= 400 {
		expect.Equal(r, line+": type", got.header.Get("Content-Type"), "application/problem+json")
	}
	expect.Contains(r, got.body, parts...)
	return got
}
