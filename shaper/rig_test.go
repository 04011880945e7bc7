package shaper

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/internal/store"
)

func TestMain(m *testing.M) {
	code := redistest.Run(m)
	if err := goleak.Find(goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop")); code == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

const (
	ms        = time.Millisecond
	testSlack = 10 * ms
)

// nextYear keeps the tests' dates inside the zone tables, which begin a year ago.
var nextYear = time.Now().Year() + 1

// rig drives the real scripts on queue "q", by hand and on a replaced clock.
type rig struct {
	*testing.T
	*Client
	rdb      redis.UniversalClient
	prefix   string
	q        store.Queue
	origin   time.Time
	micros   atomic.Int64
	sequence int64
	horizon  time.Duration
	again    time.Time // from the latest claim
	calls    int
	// provider answers the jobs that run starts. Unless set, all succeed.
	provider func(store.Job) store.Report
}

func newRig(t *testing.T, policy string) *rig {
	t.Helper()
	t.Parallel()
	return rigOn(t, redistest.Client(t), policy)
}

func rigOn(t *testing.T, rdb redis.UniversalClient, policy string) *rig {
	t.Helper()
	r := emptyRig(t, rdb)
	r.ok(r.Declare(t.Context(), "q", parsePolicy(t, policy)))
	return r
}

func emptyRig(t *testing.T, rdb redis.UniversalClient) *rig {
	t.Helper()
	r := &rig{T: t, rdb: rdb, prefix: redistest.Prefix(), horizon: 20 * ms}
	var err error
	r.Client, err = NewClient(rdb, Config{Prefix: r.prefix})
	r.ok(err)
	r.store.Clock, r.q = r.now, r.store.Queue("q")
	r.startAt(time.Date(nextYear, 1, 15, 12, 0, 0, 0, time.UTC))
	return r
}

func parsePolicy(t *testing.T, text string) (policy Policy) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &policy); err != nil {
		t.Fatal(err)
	}
	return policy
}

func (r *rig) ok(err error) {
	r.Helper()
	expect.OK(r, err)
}

func (r *rig) now() time.Time          { return time.UnixMicro(r.micros.Load()).UTC() }
func (r *rig) advance(d time.Duration) { r.micros.Add(d.Microseconds()) }
func (r *rig) key(kind string) string  { return r.prefix + ":{q}:" + kind }

func (r *rig) startAt(t time.Time) {
	r.origin = t
	r.micros.Store(t.UnixMicro())
}

// many scales a backlog down for the embedded store.
func (r *rig) many(n int) int {
	if redistest.Embedded(r) {
		return min(n, 1000)
	}
	return n
}

// add enqueues n jobs like job. If it has an ID, theirs are that and a number.
func (r *rig) add(n int, job Job) {
	r.Helper()
	job.Queue, job.Type = "q", "t"
	jobs := slices.Repeat([]Job{job}, n)
	for i := range jobs {
		if job.ID != "" && n > 1 {
			jobs[i].ID += fmt.Sprint(i)
		}
	}
	_, err := r.EnqueueMany(r.Context(), jobs)
	r.ok(err)
}

func (r *rig) try(job Job) (Receipt, error) {
	job.Queue, job.Type = "q", "t"
	return r.Enqueue(r.Context(), job)
}

func (r *rig) patch(patch string) {
	r.Helper()
	r.ok(r.PatchPolicy(r.Context(), "q", []byte(patch)))
}

func (r *rig) info(id string) JobInfo {
	r.Helper()
	info, err := r.Job(r.Context(), "q", id)
	r.ok(err)
	return info
}

func (r *rig) status() QueueInfo {
	r.Helper()
	info, err := r.Queue(r.Context(), "q")
	r.ok(err)
	return info
}

func (r *rig) tenant(name string) TenantInfo {
	r.Helper()
	info, err := r.Tenant(r.Context(), "q", name)
	r.ok(err)
	return info
}

// staff has the queue believe in a live worker.
func (r *rig) staff() {
	r.Helper()
	_, _, err := r.q.Attend(r.Context(), store.Attendance{Worker: "w", Base: "b", Slots: 1000, TTL: store.Span(maxSpan)})
	r.ok(err)
}

func (r *rig) request(want int, reports ...store.Report) store.Claim {
	r.sequence++
	return store.Claim{
		Worker: "w", Sequence: r.sequence, Want: want, Reports: reports,
		Horizon: store.Span(r.horizon), Slack: store.Span(testSlack), Lease: store.Span(leaseLength),
	}
}

func (r *rig) exchange(claim store.Claim) store.Claimed {
	r.Helper()
	reply, err := r.q.Claim(r.Context(), claim)
	r.ok(err)
	r.again, r.calls = reply.Again, r.calls+1
	return reply
}

func (r *rig) claim(want int) []store.Job {
	r.Helper()
	return r.exchange(r.request(want)).Grants
}

func report(job store.Job, outcome Outcome) store.Report {
	return store.Report{Lease: store.Lease{ID: job.ID, Token: job.Lease}, Outcome: string(outcome)}
}

func reports(outcome Outcome, jobs []store.Job) (all []store.Report) {
	for _, job := range jobs {
		all = append(all, report(job, outcome))
	}
	return all
}

// settle returns the states that the reports led to.
func (r *rig) settle(reports ...store.Report) []string {
	r.Helper()
	return r.exchange(r.request(0, reports...)).Settled
}

func (r *rig) sweep() store.Swept {
	r.Helper()
	for {
		swept, err := r.q.Sweep(r.Context(), r.now())
		if r.ok(err); swept.Again.IsZero() || swept.Again.After(swept.Now) {
			return swept
		}
	}
}

// start is a job that was granted a slot, counted from the rig's origin.
type start struct {
	at         time.Duration
	id, tenant string
	cost       int
}

type starts []start

func (r *rig) startsOf(jobs []store.Job) (all starts) {
	for _, job := range jobs {
		all = append(all, start{job.Start.Sub(r.origin).Round(time.Microsecond), job.ID, job.Tenant, max(1, job.Cost)})
	}
	return all
}

// run plays a punctual worker, whose jobs end at once, for a span.
func (r *rig) run(span time.Duration) (all starts) {
	r.Helper()
	var done []store.Report
	for end := r.now().Add(span); r.now().Before(end); {
		reply := r.exchange(r.request(store.Steps, done...))
		done, all = reports(OutcomeDone, reply.Grants), append(all, r.startsOf(reply.Grants)...)
		for i := 0; r.provider != nil && i < len(done); i++ {
			done[i] = r.provider(reply.Grants[i])
		}
		next := end
		if !reply.Due.IsZero() && !reply.Due.After(r.now()) {
			r.sweep()
			next = r.now()
		} else if !reply.Due.IsZero() {
			next = earlier(next, reply.Due)
		}
		if !reply.Again.IsZero() {
			next = earlier(next, reply.Again.Add(-r.horizon/2))
		}
		if len(done) > 0 && next.Sub(r.now()) > r.horizon {
			next = r.now()
		}
		r.advance(max(0, next.Sub(r.now())))
	}
	r.settle(done...)
	return all
}

func (s starts) of(tenant string) starts {
	return slices.DeleteFunc(slices.Clone(s), func(s start) bool { return s.tenant != tenant })
}

func (s starts) times() (times []time.Duration) {
	for _, start := range s {
		times = append(times, start.at)
	}
	return times
}

func (s starts) ids() string {
	var ids []string
	for _, start := range s {
		ids = append(ids, start.id)
	}
	return strings.Join(ids, " ")
}

func (s starts) cost() (total int) {
	for _, start := range s {
		total += start.cost
	}
	return total
}

// worst returns the most cost started in any span of the given length.
func (s starts) worst(span time.Duration) (most int) {
	first, sum := 0, 0
	for _, start := range s {
		for sum += start.cost; start.at-s[first].at >= span; first++ {
			sum -= s[first].cost
		}
		most = max(most, sum)
	}
	return most
}

// bucket returns the smallest token bucket that admits the starts at a rate.
func (s starts) bucket(perSecond float64) (size float64) {
	level := 0.0
	for i, start := range s {
		level = math.Max(0, level-(start.at-s[max(0, i-1)].at).Seconds()*perSecond) + float64(start.cost)
		size = max(size, level)
	}
	return size
}
