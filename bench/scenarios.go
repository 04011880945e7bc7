package main

import (
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const someTenants = 10

type scenario struct {
	name     string
	systems  []system
	mostRuns int
	run      func(*trial) []figure
}

const always = math.MaxInt

var scenarios = []scenario{
	{"drain", []system{spillway, unlimited, blocking}, always, drain(100_000, someTenants)},
	{"drain, 100,000 tenants", []system{spillway}, 3, drain(500_000, 100_000)},
	{"drain, backlog of 5,000,000", []system{spillway}, 1, drain(5_000_000, someTenants)},
	{"enqueue, one producer", []system{spillway, unlimited}, always, enqueueMany},
	{"enqueue, 50 goroutines", []system{spillway, unlimited}, always, concurrently(func(t *trial, i int) { t.add(t.ctx, i%someTenants) })},
	{"at 1,000/s", []system{spillway, blocking, retrying}, always, paced(1000)},
	{"at 10,000/s", []system{spillway, blocking}, always, paced(10_000)},
	{"idle", []system{spillway, unlimited}, 3, idle},
	{"two workers waiting", []system{spillway, blocking}, 1, waiting},
	{"limiter, 50 goroutines", []system{spillway, blocking}, always, concurrently(func(t *trial, i int) { t.allow(t.ctx, strconv.Itoa(i%10_000)) })},
}

// drain times the first 100,000 jobs of a backlog.
func drain(backlog, tenants int) func(*trial) []figure {
	const timed = 100_000
	return func(t *trial) []figure {
		t.limit(t.ctx, unreached)
		t.addMany(t.ctx, backlog, tenants)
		var handled atomic.Int64
		done, cpu, began := make(chan struct{}), t.cpuMicros(), time.Now()
		defer t.work(t.ctx, func() {
			if handled.Add(1) == timed {
				close(done)
			}
		})()
		<-done
		return []figure{
			{"jobs a second", timed / time.Since(began).Seconds()},
			{"Redis CPU per job, µs", (t.cpuMicros() - cpu) / timed},
			{"slowest command, ms", t.slowest()},
		}
	}
}

func enqueueMany(t *trial) []figure {
	const n = 100_000
	t.limit(t.ctx, unreached)
	bytes, began := t.bytes(), time.Now()
	t.addMany(t.ctx, n, someTenants)
	return []figure{{"jobs a second", n / time.Since(began).Seconds()}, {"bytes per waiting job", (t.bytes() - bytes) / n}}
}

func concurrently(call func(t *trial, i int)) func(*trial) []figure {
	const callers, each = 50, 2000
	return func(t *trial) []figure {
		t.limit(t.ctx, unreached)
		var calling sync.WaitGroup
		began := time.Now()
		for caller := range callers {
			calling.Go(func() {
				for i := range each {
					call(t, caller*each+i)
				}
			})
		}
		calling.Wait()
		return []figure{{"calls a second", callers * each / time.Since(began).Seconds()}}
	}
}

// recorder notes when handlers start.
type recorder struct {
	mu    sync.Mutex
	times []time.Time
}

func (r *recorder) note() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.times = append(r.times, time.Now())
}

// paced watches two workers on a backlog for five seconds.
func paced(rate int) func(*trial) []figure {
	const span = 5 * time.Second
	return func(t *trial) []figure {
		t.limit(t.ctx, rate)
		t.addMany(t.ctx, 7*rate, someTenants)
		seen, cpu := &recorder{}, t.cpuMicros()
		stop, stopOther := t.work(t.ctx, seen.note), t.work(t.ctx, seen.note)
		time.Sleep(span)
		cpu = t.cpuMicros() - cpu
		seen.mu.Lock()
		times := seen.times
		seen.mu.Unlock()
		stop()
		stopOther()

		var level, bucket float64
		for i := range times {
			level = 1 + max(0, level-times[i].Sub(times[max(0, i-1)]).Seconds()*float64(rate))
			bucket = max(bucket, level)
		}
		return []figure{
			{"% of the rate used", 100 * float64(len(times)) / span.Seconds() / float64(rate)},
			{"bucket needed", bucket},
			{"Redis CPU per job, µs", cpu / float64(len(times))},
		}
	}
}

// idle measures from the call to enqueue until the handler starts.
func idle(t *trial) []figure {
	t.limit(t.ctx, 1000)
	started := make(chan time.Time, 1)
	defer t.work(t.ctx, func() { started <- time.Now() })()
	var waits []float64
	for end := time.Now().Add(10 * time.Second); time.Now().Before(end); {
		time.Sleep(25 * time.Millisecond)
		began := time.Now()
		t.add(t.ctx, 0)
		waits = append(waits, (<-started).Sub(began).Seconds()*1000)
	}
	return []figure{{"wait at the 99th percentile, ms", quantile(waits, 0.99)}}
}

// waiting counts commands while 100,000 jobs wait at 1/s.
func waiting(t *trial) []figure {
	const span = 10 * time.Second
	t.limit(t.ctx, 1)
	t.addMany(t.ctx, 100_000, someTenants)
	defer t.work(t.ctx, func() {})()
	defer t.work(t.ctx, func() {})()
	time.Sleep(time.Second)
	commands := t.commands()
	time.Sleep(span)
	return []figure{{"Redis commands a second", (t.commands() - commands) / span.Seconds()}}
}
