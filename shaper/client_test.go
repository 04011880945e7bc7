package shaper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
)

func refusal(tb testing.TB, err error) RefusedError {
	tb.Helper()
	refused, ok := errors.AsType[*RefusedError](err)
	if !ok {
		tb.Fatalf("got %v, want a refusal", err)
	}
	return *refused
}

func TestAJobComesBackAsItWent(t *testing.T) {
	r := newRig(t, `{}`)
	job := Job{
		Queue: "q", Type: "t\n", ID: `1:{a} "b"/中`, Tenant: "<script>\x00:}", Key: "+1", Batch: "b", Priority: Low, Cost: 7,
		Payload: []byte("\n\xff\x00"), Headers: map[string]string{"h": "\n"}, Retries: new(0), Timeout: time.Minute,
		RunAt: r.now().Add(time.Minute), ExpiresAt: r.now().Add(time.Hour),
	}
	receipt, err := r.Enqueue(t.Context(), job)
	r.ok(err)
	expect.Equal(t, "receipt", receipt, Receipt{ID: job.ID})
	expect.Equal(t, "job", r.info(job.ID).Job, job)
	expect.Equal(t, "started", r.run(Day), starts{{time.Minute, job.ID, job.Tenant, 7}})
	expect.Equal(t, "payload once done", len(r.info(job.ID).Payload), 0)
}

func TestAnIDIsTakenOnce(t *testing.T) {
	r := newRig(t, `{"max_backlog": 1, "per_key": ["1/h"]}`)
	job := Job{ID: "j", Tenant: "a", Key: "k", Payload: []byte("p")}
	r.add(1, job)
	for range 2 { // waiting, then done
		receipt, err := r.try(job)
		r.ok(err)
		expect.Equal(t, "receipt", receipt, Receipt{ID: "j", Repeat: true})
		_, err = r.try(Job{ID: "j", Tenant: "b", Payload: job.Payload})
		expect.Error(t, err, ErrConflict, `"j"`)
		_, err = r.try(Job{ID: "j", Tenant: "a"})
		expect.Error(t, err, ErrConflict, `"j"`)
		r.run(time.Second)
	}
	expect.Equal(t, "counts", r.status().Counts, Counts{Done: 1})
}

func TestAReusedIDDoesNotTakeItsOldPlace(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(2, Job{ID: "j"})
	r.ok(r.Cancel(t.Context(), "q", "j0"))
	r.add(1, Job{ID: "j0", Payload: []byte("new")})
	page, err := r.List(t.Context(), "q", Filter{State: Waiting})
	r.ok(err)
	expect.Equal(t, "listed", len(page.Jobs), 2)
	expect.Equal(t, "order", r.run(time.Second).ids(), "j1 j0")
}

// hook runs around each script call of a client.
type hook func(run func() error) error

func (hook) DialHook(next redis.DialHook) redis.DialHook { return next }
func (hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() != "evalsha" {
			return next(ctx, cmd)
		}
		return h(func() error { return next(ctx, cmd) })
	}
}

func TestEnqueueManyGivesAResultPerJobInFewRoundTrips(t *testing.T) {
	r := newRig(t, `{"type": "default"}`)
	var trips atomic.Int32
	r.rdb.AddHook(hook(func(run func() error) error { trips.Add(1); return run() }))
	jobs := append(slices.Repeat([]Job{{Queue: "q"}}, 500),
		Job{Queue: "q", ID: "x"}, Job{Queue: "q", ID: "x"}, Job{Queue: "q", Cost: -1}, Job{Queue: "other"})
	results, err := r.EnqueueMany(t.Context(), jobs)
	expect.Error(t, err, ErrInvalid, "2 of 504 jobs were not accepted; jobs[502]: cost")
	expect.Equal(t, "round trips", trips.Load(), 3)
	expect.Equal(t, "the twins", results[500:502], []EnqueueResult{{Receipt: Receipt{ID: "x"}}, {Receipt: Receipt{ID: "x", Repeat: true}}})
	expect.Error(t, results[503].Err, ErrUnknownQueue, `unknown queue "other"; the queues are: q`)
	expect.Equal(t, "waiting", r.status().Counts.Waiting, 501)
	expect.Equal(t, "type", r.info(results[0].ID).Type, "default")
}

func TestAnEnqueueThatIsSentTwiceStoresOneJob(t *testing.T) {
	r := newRig(t, `{"per_key": ["1/h"]}`)
	r.add(1, Job{}) // loads the script
	r.rdb.AddHook(hook(func(run func() error) error { return errors.Join(run(), run()) }))
	receipt, err := r.try(Job{Key: "k"})
	r.ok(err)
	expect.Equal(t, "repeat", receipt.Repeat, false)
	expect.Equal(t, "waiting", r.status().Counts.Waiting, 2)
}

func TestBadJobsAreRefusedByField(t *testing.T) {
	r := newRig(t, `{}`)
	for want, job := range map[string]Job{
		"payload: is 1048577 bytes":  {Payload: make([]byte, MaxPayload+1)},
		"tenant: is 257 bytes":       {Tenant: strings.Repeat("x", 257)},
		"id: is not UTF-8":           {ID: "\xff"},
		`priority: is "urgent"`:      {Priority: "urgent"},
		"retries: is -1":             {Retries: new(-1)},
		"delay: is -1s":              {Delay: -time.Second},
		"run_at: cannot be given":    {Delay: 1, RunAt: r.now()},
		"ttl: is 1s and counts from": {TTL: time.Second, Delay: time.Minute},
		"expires_at: is not after":   {RunAt: r.now(), ExpiresAt: r.now()},
		"headers: want UTF-8 text":   {Headers: map[string]string{"h": strings.Repeat("x", maxHeaders)}},
	} {
		_, err := r.try(job)
		expect.Error(t, err, ErrInvalid, want)
	}
	_, err := r.Enqueue(t.Context(), Job{Queue: "a}b", Type: "t"})
	expect.Error(t, err, ErrInvalid, `queue: is "a}b"`)
	_, err = r.Enqueue(t.Context(), Job{Queue: "q"})
	expect.Error(t, err, ErrInvalid, "type: is missing")
	expect.Equal(t, "counts", r.status().Counts, Counts{})
}

func TestACallEndsWithItsContextEvenIfRedisHangs(t *testing.T) {
	t.Parallel()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, _ := NewClient(redistest.Connect(t, "redis://"+listener.Addr().String()+"?read_timeout=-1"), Config{})
	ctx, cancel := context.WithCancel(t.Context())
	accepted := make(chan net.Conn, 1)
	go func() {
		conn, _ := listener.Accept()
		accepted <- conn
		cancel()
	}()
	receipt, err := client.Enqueue(ctx, Job{Queue: "q", Type: "t"})
	expect.Error(t, err, context.Canceled, `queue "q"`)
	expect.Equal(t, "the receipt has an id to try again with", receipt.ID != "", true)
	(<-accepted).Close()
}

func TestMaxBacklogIsExactUnderARace(t *testing.T) {
	r := newRig(t, `{"max_backlog": 100, "rate": "1/min"}`)
	var accepted, refused atomic.Int32
	var producers sync.WaitGroup
	for range 10 {
		producers.Go(func() {
			for range 100 {
				_, err := r.try(Job{})
				if e, ok := errors.AsType[*RefusedError](err); ok && *e == (RefusedError{RefusedBacklog, "100", ScopeQueue, time.Minute}) {
					refused.Add(1)
				} else if err == nil {
					accepted.Add(1)
				}
			}
		})
	}
	producers.Wait()
	expect.Equal(t, "accepted, refused", []int32{accepted.Load(), refused.Load()}, []int32{100, 900})
	expect.Equal(t, "waiting", r.status().Counts.Waiting, 100)
}

func TestOneTenantsFullBacklogRefusesNoOther(t *testing.T) {
	r := newRig(t, `{"tenant_defaults": {"max_backlog": 2}}`)
	r.add(2, Job{Tenant: "a", Delay: time.Hour})
	_, err := r.try(Job{Tenant: "a"})
	expect.Equal(t, "refusal", refusal(t, err), RefusedError{RefusedBacklog, "2", ScopeTenant, time.Second})
	r.add(2, Job{Tenant: "b"})
}

func TestPerKeySaysWhenToTryAgain(t *testing.T) {
	r := newRig(t, `{"per_key": ["1/min", "2/h"]}`)
	r.add(1, Job{Key: "phone"})
	r.advance(20 * time.Second)
	_, err := r.try(Job{Key: "phone"})
	expect.Equal(t, "too soon", refusal(t, err), RefusedError{RefusedPerKey, "1/min", ScopeQueue, 40 * time.Second})
	r.add(1, Job{Key: "another"})
	r.add(5, Job{})
	r.advance(40 * time.Second)
	r.add(1, Job{Key: "phone"}) // the refusal spent nothing
	r.advance(time.Minute)
	_, err = r.try(Job{Key: "phone"})
	expect.Equal(t, "too many", refusal(t, err), RefusedError{RefusedPerKey, "2/h", ScopeQueue, 58 * time.Minute})
}

func TestACostThatCanNeverFitIsRefused(t *testing.T) {
	r := newRig(t, `{"tenant_defaults": {"quotas": [{"limit": "10/day", "up_to": "normal"}]}}`)
	_, err := r.try(Job{Cost: 11})
	expect.Equal(t, "refusal", refusal(t, err), RefusedError{Reason: RefusedCost, Limit: "10/day up to normal", Scope: ScopeTenant})
	r.add(1, Job{Cost: 11, Priority: High})
}

func TestCancelRetryAndDeleteRespectTheState(t *testing.T) {
	r := newRig(t, `{}`)
	ctx := t.Context()
	r.add(4, Job{ID: "j"})
	r.add(1, Job{ID: "later", Delay: Day})
	jobs := r.claim(3)
	r.settle(report(jobs[0], OutcomeDone), report(jobs[1], OutcomePermanent))

	expect.Error(t, r.Cancel(ctx, "q", "j2"), ErrJobState, `cannot cancel "j2", which is running`)
	expect.Error(t, r.Delete(ctx, "q", "j2"), ErrJobState, "running")
	expect.Error(t, r.Retry(ctx, "q", "j0"), ErrJobState, "done")
	expect.Error(t, r.Cancel(ctx, "q", "nobody"), ErrJobNotFound, "nobody")
	for _, id := range []string{"j0", "j1", "j3"} {
		r.ok(r.Delete(ctx, "q", id))
		_, err := r.Job(ctx, "q", id)
		expect.Error(t, err, ErrJobNotFound, id)
	}
	r.ok(r.Retry(ctx, "q", "later"))
	expect.Equal(t, "counts", r.status().Counts, Counts{Waiting: 1, Running: 1, Done: 1, Cancelled: 1})
	expect.Equal(t, "started", r.run(ms).ids(), "later")
}

func TestListPagesThroughEachState(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(9, Job{ID: "a", Tenant: "a", Payload: []byte("p")})
	jobs := r.claim(4)
	r.settle(report(jobs[0], OutcomeDone), report(jobs[1], OutcomePermanent), report(jobs[2], OutcomePermanent))
	r.ok(r.Cancel(t.Context(), "q", "a5"))
	r.add(2, Job{ID: "b", Tenant: "b", Priority: Low})
	r.add(1, Job{ID: "urgent", Tenant: "b", Priority: High})
	r.add(3, Job{ID: "s", Tenant: "b", Delay: Day})
	for want, filter := range map[string]Filter{
		"a4 a6 a7 a8 urgent b0 b1": {State: Waiting},
		"urgent b0 b1":             {State: Waiting, Tenant: new("b")},
		"s0 s1 s2":                 {State: Scheduled},
		"a3":                       {State: Running},
		"a2=p a1=p":                {State: Dead, Payloads: true},
		"":                         {State: Dead, Tenant: new("b")},
		"a0":                       {State: Done},
		"a5":                       {State: Cancelled},
	} {
		var ids []string
		for more := true; more; more = filter.Cursor != "" {
			filter.Limit = 2
			page, err := r.List(t.Context(), "q", filter)
			r.ok(err)
			for _, job := range page.Jobs {
				ids = append(ids, strings.TrimSuffix(fmt.Sprintf("%s=%s", job.ID, job.Payload), "="))
			}
			filter.Cursor = page.Next
		}
		expect.Equal(t, string(filter.State), strings.Join(ids, " "), want)
	}
	_, err := r.List(t.Context(), "q", Filter{State: Waiting, Cursor: "?"})
	expect.Error(t, err, ErrInvalid, "cursor")
}
