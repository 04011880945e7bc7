package limiter

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/shaper"
)

func TestMain(m *testing.M) { os.Exit(redistest.Run(m)) }

const ms = time.Millisecond

var algorithms = []Algorithm{TokenBucket, LeakyBucket, SlidingWindow, FixedWindow}

func per(count int, length time.Duration) shaper.Rate { return shaper.Rate{Count: count, Per: length} }

// rig is a limiter on a clock that shows origin plus elapsed.
type rig struct {
	*Limiter
	rdb     redis.UniversalClient
	prefix  string
	elapsed atomic.Int64
}

var origin = time.Date(2031, 1, 31, 23, 59, 0, 0, time.UTC)

func newRig(t *testing.T, config Config) *rig {
	t.Helper()
	r := &rig{rdb: redistest.Client(t), prefix: redistest.Prefix()}
	config.Prefix = r.prefix
	var err error
	r.Limiter, err = New(r.rdb, config)
	expect.OK(t, err)
	r.store.Clock = func() time.Time { return origin.Add(time.Duration(r.elapsed.Load())) }
	return r
}

// step asks for n at a time. It is allowed unless it has a wait.
type step struct {
	at      time.Duration
	n, left int
	wait    time.Duration
}

func TestTimelines(t *testing.T) {
	t.Parallel()
	const s = time.Second
	for name, c := range map[string]struct {
		config Config
		steps  []step
	}{
		"a bucket of 3 at 1/s": {Config{Rate: per(1, s), Burst: 3}, []step{
			{0, 1, 2, 0}, {0, 1, 1, 0}, {0, 1, 0, 0}, {0, 1, 0, s}, {s, 1, 0, 0}, {s, 1, 0, s}, {time.Hour, 3, 0, 0},
		}},
		"a token returns between whole seconds": {Config{Rate: per(10, s), Burst: 300}, []step{
			{30 * ms, 300, 0, 0}, {30 * ms, 1, 0, 100 * ms}, {129 * ms, 1, 0, ms}, {130 * ms, 1, 0, 0},
		}},
		"a refusal takes nothing":              {Config{Rate: per(1, s), Burst: 3}, []step{{0, 2, 1, 0}, {0, 3, 1, 2 * s}, {0, 1, 0, 0}}},
		"a clock that goes back frees nothing": {Config{Rate: per(1, s), Burst: 2}, []step{{5 * s, 2, 0, 0}, {3 * s, 1, 0, 3 * s}, {6 * s, 1, 0, 0}}},
		"a leak is even, and a large request pays afterwards": {Config{Algorithm: LeakyBucket, Rate: per(4, time.Minute)}, []step{
			{0, 1, 0, 0}, {10 * s, 1, 0, 5 * s}, {15 * s, 1, 0, 0}, {90 * s, 8, 0, 0}, {100 * s, 1, 0, 110 * s},
		}},
		"a sliding window frees each in its turn": {Config{Algorithm: SlidingWindow, Rate: per(3, time.Minute)}, []step{
			{10 * s, 1, 2, 0}, {59 * s, 2, 0, 0}, {61 * s, 1, 0, 9 * s}, {70 * s, 2, 1, 49 * s}, {70 * s, 1, 0, 0},
		}},
		"a fixed window starts afresh": {Config{Algorithm: FixedWindow, Rate: per(3, time.Minute)}, []step{
			{50 * s, 3, 0, 0}, {59 * s, 1, 0, s}, {60 * s, 3, 0, 0},
		}},
		"a fixed window may be any length": {Config{Algorithm: FixedWindow, Rate: per(1, 10*s)}, []step{{13 * s, 1, 0, 0}, {14 * s, 1, 0, 6 * s}}},
		"a fixed month is the calendar's": {Config{Algorithm: FixedWindow, Rate: per(1, shaper.Month)}, []step{
			{0, 1, 0, 0}, {60 * s, 1, 0, 0}, {60 * s, 1, 0, 28 * shaper.Day},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.config)
			for i, step := range c.steps {
				r.elapsed.Store(int64(step.at))
				got, err := r.AllowN(t.Context(), "k", step.n)
				expect.OK(t, err)
				expect.Equal(t, fmt.Sprint("step ", i), got, Decision{step.wait == 0, step.left, step.wait})
				// The key's TTL runs on Redis's own clock, which a slow machine might outlast.
				expect.OK(t, r.rdb.Persist(t.Context(), r.prefix+":limit:"+r.name+":k").Err())
			}
		})
	}
}

// race returns how many of 100 goroutines are allowed.
func (r *rig) race(t *testing.T) int {
	t.Helper()
	var allowed atomic.Int32
	var racers sync.WaitGroup
	for range 100 {
		racers.Go(func() {
			if decision, err := r.Allow(t.Context(), "a {b} c"); err != nil {
				t.Error(err)
			} else if decision.Allowed {
				allowed.Add(1)
			}
		})
	}
	racers.Wait()
	return int(allowed.Load())
}

func TestRacersGetExactlyTheLimitAndLeaveOnlyKeysThatExpire(t *testing.T) {
	t.Parallel()
	for _, algorithm := range algorithms {
		for _, clock := range []string{"in one instant", "on the clock of Redis"} {
			t.Run(fmt.Sprint(algorithm, " ", clock), func(t *testing.T) {
				t.Parallel()
				config, want := Config{Algorithm: algorithm, Rate: per(37, 3650*shaper.Day)}, 37
				switch algorithm {
				case TokenBucket:
					config.Burst = 37
				case LeakyBucket:
					want = 1
				default:
				}
				r := newRig(t, config)
				if clock != "in one instant" {
					r.store.Clock = nil
				}
				expect.Equal(t, "allowed", r.race(t), want)
				keys := redistest.Keys(t, r.rdb, r.prefix+"*")
				if len(keys) != 1 || r.rdb.PTTL(t.Context(), keys[0]).Val() <= 0 {
					t.Errorf("the keys are %q, want one with a TTL", keys)
				}
			})
		}
	}
}

func TestKeysAndConfigsCountApart(t *testing.T) {
	t.Parallel()
	r, long := newRig(t, Config{Rate: per(1, time.Hour)}), strings.Repeat("x", 1<<20)
	other, err := New(r.rdb, Config{Rate: per(2, time.Hour), Prefix: r.prefix})
	expect.OK(t, err)
	for _, want := range []bool{true, false} {
		for _, limiter := range []*Limiter{r.Limiter, other} {
			for _, key := range []string{"", "a", "\xff\n", long + "a", long + "b"} {
				got, err := limiter.Allow(t.Context(), key)
				expect.OK(t, err)
				expect.Equal(t, fmt.Sprintf("%.5q", key), got.Allowed, want)
			}
		}
	}
	for _, key := range redistest.Keys(t, r.rdb, r.prefix+"*") {
		expect.Near(t, "key length", len(key), 0, 200)
	}
}

func TestWaitBlocksForATurnUnlessItWouldComeTooLate(t *testing.T) {
	t.Parallel()
	for _, algorithm := range algorithms {
		t.Run(string(algorithm), func(t *testing.T) {
			t.Parallel()
			quick := newRig(t, Config{Algorithm: algorithm, Rate: per(1, 50*ms)})
			quick.store.Clock = nil
			began := time.Now()
			for range 4 {
				expect.OK(t, quick.Wait(t.Context(), "k"))
			}
			if took := time.Since(began); took < 100*ms { // a fixed window's first may be about to end
				t.Errorf("four turns took only %s", took)
			}

			slow := newRig(t, Config{Algorithm: algorithm, Rate: per(1, shaper.Day)})
			slow.elapsed.Store(int64(time.Minute))
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			expect.OK(t, slow.Wait(ctx, "k"))
			expect.Error(t, slow.Wait(ctx, "k"), context.DeadlineExceeded, "would outlast")
			got, err := slow.Allow(ctx, "k")
			expect.OK(t, err)
			expect.Equal(t, "wait after a refused Wait", got.RetryAfter, shaper.Day)

			ctx, cancel = context.WithCancel(t.Context())
			time.AfterFunc(10*ms, cancel)
			expect.Error(t, slow.Wait(ctx, "k"), context.Canceled, "")
		})
	}
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	rdb, rate := redistest.Client(t), per(5, time.Second)
	for want, config := range map[string]Config{
		"Rate: has a count of 0":  {},
		"Rate: has a period of 0": {Rate: shaper.Rate{Count: 1}},
		"Burst: is -1":            {Rate: rate, Burst: -1},
		"none for the others":     {Rate: rate, Burst: 2, Algorithm: LeakyBucket},
		`Algorithm: is "gcra"`:    {Rate: rate, Algorithm: "gcra"},
		"braces":                  {Rate: rate, Prefix: "{a}"},
	} {
		_, err := New(rdb, config)
		expect.Error(t, err, shaper.ErrInvalid, want)
	}
	for _, n := range []int{0, 6} {
		_, err := newRig(t, Config{Algorithm: FixedWindow, Rate: rate}).AllowN(t.Context(), "k", n)
		expect.Error(t, err, shaper.ErrInvalid, "want 1 to 5")
	}
}

func TestMiddleware(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Rate: per(1, 90500*ms)})
	ask := func(ctx context.Context, from string, config MiddlewareConfig) string {
		request, response := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil), httptest.NewRecorder()
		request.RemoteAddr = from
		r.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), config).ServeHTTP(response, request)
		return fmt.Sprint(response.Code, " ", response.Header().Values("Retry-After"))
	}
	patient := MiddlewareConfig{Timeout: time.Minute}
	for _, c := range [][2]string{
		{"192.0.2.1:1", "200 []"},
		{"192.0.2.1:2", "429 [91]"},
		{"192.0.2.2:1", "200 []"},
		{"[2001:db8::1]:1", "200 []"},
		{"[2001:db8::2]:1", "429 [91]"},
		{"[2001:db8:0:1::1]:1", "200 []"},
	} {
		expect.Equal(t, c[0], ask(t.Context(), c[0], patient), c[1])
	}

	open := MiddlewareConfig{OnError: func(*http.Request, error) bool { return true }}
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	expect.Equal(t, "a caller who hung up", ask(gone, "192.0.2.1:1", open), "503 [1]")
	expect.OK(t, r.rdb.Close())
	expect.Equal(t, "no Redis", ask(t.Context(), "192.0.2.9:1", patient), "503 [1]")
	expect.Equal(t, "no Redis, failing open", ask(t.Context(), "192.0.2.9:1", open), "200 []")
}

// BenchmarkMemory reports what a busy key takes of Redis's memory.
func BenchmarkMemory(b *testing.B) {
	rdb := redistest.Connect(b, redistest.NewServer(b).URL())
	for _, limit := range []int{10, 100, 10_000} {
		for _, algorithm := range algorithms {
			b.Run(fmt.Sprint(algorithm, "/", limit), func(b *testing.B) {
				l, err := New(rdb, Config{Algorithm: algorithm, Rate: per(limit, time.Hour)})
				expect.OK(b, err)
				now := origin.Add(time.Minute)
				l.store.Clock = func() time.Time { return now }
				for range limit {
					_, err = l.Allow(b.Context(), "user:123456")
					expect.OK(b, err)
					now = now.Add(time.Hour / time.Duration(limit))
				}
				b.ReportMetric(float64(rdb.MemoryUsage(b.Context(), "spillway:limit:"+l.name+":user:123456").Val()), "bytes")
			})
		}
	}
}
