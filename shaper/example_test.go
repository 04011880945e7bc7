package shaper_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/spillway-queue/spillway/shaper"
)

// connect stands in for connecting to your Redis.
func connect() (client *shaper.Client, disconnect func()) {
	server := must(miniredis.Run())
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	return must(shaper.NewClient(rdb, shaper.Config{})), func() {
		_ = rdb.Close()
		server.Close()
	}
}

// work declares a queue and runs a worker on it, which is usually another process.
func work(client *shaper.Client, queue string, policy shaper.Policy, handler asynq.Handler) (stop func()) {
	check(client.Declare(context.Background(), queue, policy))
	worker := must(shaper.NewWorker(client, shaper.WorkerConfig{
		Handler: handler, Queues: map[string]shaper.Policy{queue: policy}, Logger: slog.New(slog.DiscardHandler),
	}))
	ended := make(chan error)
	go func() { ended <- worker.Run(context.Background()) }()
	return func() {
		worker.Stop()
		check(<-ended)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func Example() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()

	mux := asynq.NewServeMux()
	mux.HandleFunc("sync", func(ctx context.Context, task *asynq.Task) error {
		job, _ := shaper.JobFromContext(ctx)
		fmt.Printf("syncing %s for %s\n", task.Payload(), job.Tenant)
		return nil
	})
	defer work(client, "crm", shaper.Policy{Rate: shaper.Rate{Count: 100, Per: time.Second}}, mux)()

	receipt := must(client.Enqueue(ctx, shaper.Job{Queue: "crm", Type: "sync", Tenant: "acme", Payload: []byte("contact 17")}))
	fmt.Println(must(client.Await(ctx, "crm", receipt.ID)).State)
	// Output:
	// syncing contact 17 for acme
	// done
}

// A request handler answers at once. Only per_key and max_backlog refuse a job.
func ExampleClient_Enqueue_httpHandler() {
	client, disconnect := connect()
	defer disconnect()
	check(client.Declare(context.Background(), "sms", shaper.Policy{PerKey: []shaper.Rate{{Count: 1, Per: time.Hour}}}))

	sendCode := func(w http.ResponseWriter, r *http.Request) {
		phone := r.FormValue("phone")
		_, err := client.Enqueue(r.Context(), shaper.Job{
			Queue: "sms", Type: "code", Payload: []byte(phone), Key: phone, Priority: shaper.High, TTL: 5 * time.Minute,
		})
		switch refusal, refused := errors.AsType[*shaper.RefusedError](err); {
		case refused:
			w.Header().Set("Retry-After", strconv.Itoa(int(refusal.RetryAfter.Seconds())+1))
			w.WriteHeader(http.StatusTooManyRequests)
		case err != nil:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			w.WriteHeader(http.StatusAccepted)
		}
	}

	for range 2 {
		response := httptest.NewRecorder()
		sendCode(response, httptest.NewRequest(http.MethodPost, "/code?phone=%2B12025550143", nil))
		fmt.Println(response.Code)
	}
	// Output:
	// 202
	// 429
}

// The provider's 429 holds the queue on every worker, and costs the job no retry.
func ExampleThrottled() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()

	answers := make(chan int, 2) // the provider's
	answers <- http.StatusTooManyRequests
	answers <- http.StatusOK
	defer work(client, "crm", shaper.Policy{Retries: new(0)}, asynq.HandlerFunc(func(context.Context, *asynq.Task) error {
		if <-answers == http.StatusTooManyRequests {
			return shaper.Throttled(200 * time.Millisecond) // from its Retry-After
		}
		return nil
	}))()

	receipt := must(client.Enqueue(ctx, shaper.Job{Queue: "crm", Type: "sync"}))
	job := must(client.Await(ctx, "crm", receipt.ID))
	fmt.Printf("%s on attempt %d, after being %s\n", job.State, job.Attempts, job.LastError())
	// Output: done on attempt 2, after being throttled for 200ms
}

// A tenant that has used its quota waits, and holds up nobody else.
func ExampleClient_SetTenant() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()

	daily := func(n int) []shaper.Quota { return []shaper.Quota{{Limit: shaper.Rate{Count: n, Per: shaper.Day}}} }
	policy := shaper.Policy{
		TenantDefaults: shaper.TenantPolicy{Quotas: daily(1)},
		Plans:          map[string]shaper.TenantPolicy{"pro": {Quotas: daily(1000), Weight: 3}},
	}
	defer work(client, "crm", policy, asynq.HandlerFunc(func(context.Context, *asynq.Task) error { return nil }))()

	for _, id := range []string{"first", "second"} {
		must(client.Enqueue(ctx, shaper.Job{Queue: "crm", Type: "sync", Tenant: "acme", ID: id}))
	}
	must(client.Await(ctx, "crm", "first"))
	wait := must(client.Job(ctx, "crm", "second")).WaitingFor
	fmt.Println("waiting for:", wait.Scope, wait.Kind, wait.Limit)

	check(client.SetTenant(ctx, "crm", "acme", shaper.TenantPolicy{Plan: "pro"}))
	fmt.Println(must(client.Await(ctx, "crm", "second")).State)
	usage := must(client.Tenant(ctx, "crm", "acme")).Limits[0]
	fmt.Println(usage.Used, "of", usage.Limit)
	// Output:
	// waiting for: tenant quota 1/day
	// done
	// 2 of 1000/day
}

// A call to a language model reserves the most tokens that it may use, and gives
// back the rest.
func ExampleSetCost() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()

	policy := shaper.Policy{Quotas: []shaper.Quota{
		{Limit: shaper.Rate{Count: 90_000, Per: time.Minute}},
		{Limit: shaper.Rate{Count: 500, Per: time.Minute}, Count: shaper.CountJobs},
	}}
	defer work(client, "llm", policy, asynq.HandlerFunc(func(ctx context.Context, _ *asynq.Task) error {
		answer, tokens := "Paris", 120 // from the model's response
		return errors.Join(shaper.SetCost(ctx, tokens), shaper.SetResult(ctx, []byte(answer)))
	}))()

	receipt := must(client.Enqueue(ctx, shaper.Job{Queue: "llm", Type: "ask", Cost: 4000, Payload: []byte("The capital of France?")}))
	fmt.Printf("%s\n", must(client.Await(ctx, "llm", receipt.ID)).Result)
	for _, usage := range must(client.Queue(ctx, "llm")).Limits {
		fmt.Println(usage.Used, "of", usage.Limit)
	}
	// Output:
	// Paris
	// 120 of 90000/min
	// 1 of 500/min jobs
}
