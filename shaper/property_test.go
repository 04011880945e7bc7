package shaper

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/internal/store"
)

// TestPromisesHoldUnderRandomUse drives the real scripts with random policies, live
// changes, enqueues, claims, settles, crashes and clock steps. It keeps its own
// ledger of every job, and its own log of every start to hold against the limits.
func TestPromisesHoldUnderRandomUse(t *testing.T) {
	t.Parallel()
	seeds := 40
	if redistest.Embedded(t) {
		seeds = 4
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &model{
				rig: newRig(t, `{}`), rand: rand.New(rand.NewPCG(uint64(seed), 0)),
				jobs: map[string]*entry{}, own: map[string]TenantPolicy{},
			}
			m.changePolicy()
			steps := []func(){
				m.enqueue, m.enqueue, m.work, m.work, m.work, m.work, m.finish, m.finish,
				m.tick, m.tick, m.tick, m.tidy, m.interfere,
			}
			for range 400 {
				choose(m, steps...)()
				m.checkCounts()
			}
			m.drain()
			m.checkStarts()
		})
	}
}

var modelTenants = []string{"", "a", "b/{c}"}

type model struct {
	*rig
	rand   *rand.Rand
	policy Policy
	own    map[string]TenantPolicy
	era    int // rises with every change of policy
	jobs   map[string]*entry
	ended  Counts // lifetime totals
	held   []*grant
	grants []*grant
}

// entry is a job as the ledger has it. Waiting stands for Scheduled too.
type entry struct {
	Job
	state    State
	failures int
	crashes  int
}

// grant is a slot that was given, with the limits in force then.
type grant struct {
	store.Job
	cost     int
	priority Priority
	era      int
	limits   map[Scope]TenantPolicy
	returned bool
}

func choose[T any](m *model, choices ...T) T { return choices[m.rand.IntN(len(choices))] }
func (m *model) chance(percent int) bool     { return m.rand.IntN(100) < percent }

func (m *model) randomLimits() (p TenantPolicy) {
	if m.chance(70) {
		p.Rate, p.Burst = Rate{choose(m, 3, 20, 170), time.Second}, choose(m, 1, 1, 4, 10)
	}
	p.Concurrency, p.Quotas = choose(m, 0, 0, 2, 7), []Quota{}
	for range m.rand.IntN(3) {
		p.Quotas = append(p.Quotas, Quota{
			Limit:  Rate{choose(m, 5, 12, 40), choose(m, time.Second, time.Second, time.Minute)},
			Window: choose(m, Rolling, Fixed), Count: choose(m, CountCost, CountJobs), UpTo: choose(m, "", "", Normal, Low),
		})
	}
	return p
}

func (m *model) changePolicy() {
	m.era++
	own := m.randomLimits()
	m.policy = Policy{
		Rate: own.Rate, Burst: own.Burst, Concurrency: own.Concurrency, Quotas: own.Quotas,
		Retries: new(1), Retention: Day, TenantDefaults: m.randomLimits(),
	}
	m.policy.Timeout = time.Duration(m.era) * time.Second // makes each a new base
	m.ok(m.Declare(m.Context(), "q", m.policy))
}

func (m *model) limitsOf(tenant string) map[Scope]TenantPolicy {
	p, own := m.policy, m.policy.TenantDefaults
	if set, ok := m.own[tenant]; ok {
		own.Quotas = set.Quotas
		if set.Rate != (Rate{}) {
			own.Rate, own.Burst = set.Rate, set.Burst
		}
		if set.Concurrency > 0 {
			own.Concurrency = set.Concurrency
		}
	}
	return map[Scope]TenantPolicy{ScopeQueue: {Rate: p.Rate, Burst: p.Burst, Concurrency: p.Concurrency, Quotas: p.Quotas}, ScopeTenant: own}
}

func (m *model) enqueue() {
	for range 1 + m.rand.IntN(6) {
		job := Job{
			ID: fmt.Sprint(m.rand.IntN(500)), Tenant: choose(m, modelTenants...), Cost: choose(m, 1, 1, 1, 2, 5),
			Priority: choose(m, High, Normal, Normal, Low), Delay: choose(m, 0, 0, 0, 300*ms), TTL: choose(m, 0, 0, 0, 2*time.Second),
		}
		receipt, err := m.try(job)
		known := m.jobs[job.ID]
		switch {
		case known == nil || known.state == Cancelled:
			m.ok(err)
			expect.Equal(m, "a new id repeats", receipt.Repeat, false)
			if job.TTL > 0 {
				job.ExpiresAt = m.now().Add(job.TTL)
			}
			m.jobs[job.ID] = &entry{Job: job, state: Waiting}
		case known.Tenant == job.Tenant:
			expect.Equal(m, "a known id repeats", receipt.Repeat, true)
		default:
			expect.Equal(m, "a known id conflicts", errors.Is(err, ErrConflict), true)
		}
	}
}

func (m *model) work() {
	claim := m.request(1 + m.rand.IntN(8))
	claim.Worker, claim.Horizon = choose(m, "w1", "w2", "w3"), choose(m, 20.0, 20, 170)
	reply := m.exchange(claim)
	if m.chance(10) {
		expect.Equal(m, "replay", m.exchange(claim).Grants, reply.Grants)
	}
	for _, job := range reply.Grants {
		e := m.jobs[job.ID]
		expect.Equal(m, "state of a granted job", e.state, Waiting)
		if !e.ExpiresAt.IsZero() && job.Start.After(e.ExpiresAt.Add(ms)) {
			m.Errorf("job %s starts after it expires", job.ID)
		}
		e.state = Running
		g := &grant{Job: job, cost: e.Cost, priority: e.Priority, era: m.era, limits: m.limitsOf(e.Tenant)}
		m.held, m.grants = append(m.held, g), append(m.grants, g)
		for scope, limits := range g.limits {
			if running := m.running(scope, e.Tenant); limits.Concurrency > 0 && running > limits.Concurrency {
				m.Errorf("%d jobs run in a %s of concurrency %d", running, scope, limits.Concurrency)
			}
		}
	}
}

func (m *model) running(scope Scope, tenant string) (n int) {
	for _, e := range m.jobs {
		if e.state == Running && (scope == ScopeQueue || e.Tenant == tenant) {
			n++
		}
	}
	return n
}

func (m *model) end(e *entry, state State) {
	e.state = state
	switch state { //nolint:exhaustive // The others are not totals.
	case Done:
		m.ended.Done++
	case Expired:
		m.ended.Expired++
	case Cancelled:
		m.ended.Cancelled++
	}
}

// finish reports on some held jobs, in any order. The rest may come to lapse.
func (m *model) finish() {
	m.rand.Shuffle(len(m.held), func(i, j int) { m.held[i], m.held[j] = m.held[j], m.held[i] })
	for range m.rand.IntN(len(m.held) + 1) {
		g := m.held[0]
		m.held = m.held[1:]
		e, outcome := m.jobs[g.ID], choose(m, OutcomeDone, OutcomeDone, OutcomeDone, OutcomeFailed, OutcomeReturned, OutcomePermanent, OutcomeRevoked)
		want := map[Outcome]State{OutcomeDone: Done, OutcomeFailed: Waiting, OutcomeReturned: Waiting, OutcomePermanent: Dead, OutcomeRevoked: Cancelled}[outcome]
		if outcome == OutcomeFailed {
			if e.failures++; e.failures > 1 {
				want = Dead
			}
		}
		g.returned = outcome == OutcomeReturned
		expect.Equal(m, "settled twice", m.settle(report(g.Job, outcome), report(g.Job, outcome)), []string{string(want), store.Lost})
		m.end(e, want)
	}
}

func (m *model) tick() {
	m.advance(time.Duration(m.rand.Int64N(int64(choose(m, 5*ms, 50*ms, 50*ms, 700*ms)))))
	switch m.rand.IntN(40) {
	case 0:
		m.advance(20 * time.Second)
	case 1:
		m.advance(-30 * ms)
	}
}

func (m *model) tidy() {
	m.sweep()
	m.held = slices.DeleteFunc(m.held, func(g *grant) bool {
		if m.now().Before(store.At(g.Start.Add(leaseLength)).Time()) {
			return false
		}
		expect.Equal(m, "a crashed worker's report", m.settle(report(g.Job, OutcomeDone)), []string{store.Lost})
		e := m.jobs[g.ID]
		if e.state, e.crashes = Waiting, e.crashes+1; e.crashes == 5 {
			e.state = Dead
		}
		return true
	})
}

func (m *model) interfere() {
	ctx, id, tenant := m.Context(), fmt.Sprint(m.rand.IntN(500)), choose(m, modelTenants...)
	switch e := m.jobs[id]; {
	case m.chance(10):
		m.changePolicy()
	case m.chance(11):
		m.era++
		m.own[tenant] = m.randomLimits()
		m.ok(m.SetTenant(ctx, "q", tenant, m.own[tenant]))
	case e != nil && e.state == Waiting:
		m.ok(m.Cancel(ctx, "q", id))
		m.end(e, Cancelled)
	case e != nil && e.state == Dead:
		m.ok(m.Retry(ctx, "q", id))
		e.state, e.failures, e.crashes = Waiting, 0, 0
	case e != nil && e.state != Running:
		m.ok(m.Delete(ctx, "q", id))
		delete(m.jobs, id)
	}
}

// checkCounts lets Redis choose when a job past its time expires, and nothing else.
func (m *model) checkCounts() {
	view, err := m.q.Inspect(m.Context(), store.Inspection{})
	m.ok(err)
	got := Counts(view.Queue.Counts)
	for id, e := range m.jobs {
		if got.Expired > m.ended.Expired && e.state == Waiting && !e.ExpiresAt.IsZero() && m.info(id).State == Expired {
			m.end(e, Expired)
		}
	}
	want := m.ended
	for _, e := range m.jobs {
		if count := map[State]*int{Waiting: &want.Waiting, Running: &want.Running, Dead: &want.Dead}[e.state]; count != nil {
			*count++
		}
	}
	got.Waiting, got.Scheduled = got.Waiting+got.Scheduled, 0
	if expect.Equal(m, "counts", got, want); m.Failed() {
		m.FailNow()
	}
}

// drain shows that no job is stranded.
func (m *model) drain() {
	m.advance(time.Minute)
	m.tidy()
	m.checkCounts()
	for _, start := range m.run(Day) {
		m.end(m.jobs[start.id], Done)
	}
	m.checkCounts()
	expect.Equal(m, "unfinished", m.status().Counts.Unfinished(), 0)
	for _, id := range slices.Sorted(maps.Keys(m.jobs)) {
		expect.Equal(m, "state of "+id, m.info(id).State, m.jobs[id].state)
	}
}

// checkStarts holds each start against those before it under the same limits.
func (m *model) checkStarts() {
	started := slices.DeleteFunc(m.grants, func(g *grant) bool { return g.returned })
	if len(started) < 10 {
		m.Errorf("only %d jobs started", len(started))
	}
	for i, g := range started {
		if i > 0 && g.Start.Before(started[i-1].Start.Add(-time.Microsecond)) {
			m.Fatalf("slot %d goes backwards", i)
		}
		for scope, limits := range g.limits {
			before := slices.DeleteFunc(slices.Clone(started[:i+1]), func(b *grant) bool {
				return scope == ScopeTenant && b.Tenant != g.Tenant
			})
			m.checkRate(scope, limits, before)
			for _, quota := range limits.Quotas {
				m.checkQuota(scope, quota, before)
			}
		}
	}
}

func (m *model) checkRate(scope Scope, limits TenantPolicy, grants []*grant) {
	last, cost, size := grants[len(grants)-1], 0, limits.Burst
	for _, g := range slices.Backward(grants) {
		if own := g.limits[scope]; limits.Rate == (Rate{}) || own.Rate != limits.Rate || own.Burst != limits.Burst {
			return
		}
		cost, size = cost+g.cost, max(size, g.cost)
		if span := last.Start.Sub(g.Start); float64(cost) > float64(size)+limits.Rate.PerSecond()*span.Seconds()+0.001 {
			m.Fatalf("a cost of %d started in %v, in a %s of %v and burst %d", cost, span, scope, limits.Rate, limits.Burst)
		}
	}
}

// checkQuota reaches back over policy changes that kept the window and the count.
func (m *model) checkQuota(scope Scope, quota Quota, grants []*grant) {
	last, used := grants[len(grants)-1], 0
	if last.priority.rank() < quota.UpTo.firstStopped() {
		return
	}
	from := last.Start.Add(-quota.Limit.Per - testSlack + time.Microsecond)
	if quota.Window == Fixed {
		from = last.Start.Add(testSlack - time.Microsecond).Truncate(quota.Limit.Per)
	}
	metered := func(q Quota) bool {
		return q.Limit.Per == quota.Limit.Per && q.Window == quota.Window && q.Count == quota.Count
	}
	for _, g := range grants {
		if !g.Start.Before(from) && slices.ContainsFunc(g.limits[scope].Quotas, metered) {
			used += map[Count]int{CountCost: g.cost, CountJobs: 1}[quota.Count]
		}
	}
	if used > quota.Limit.Count || used == 0 {
		m.Fatalf("%d used of the %s's %v at %v", used, scope, quota, last.Start)
	}
}
