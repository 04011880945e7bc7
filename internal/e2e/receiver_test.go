//go:build unix

package e2e

import (
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
)

// arrival is a request as the provider saw it.
type arrival struct {
	at         time.Time
	id, tenant string
	worker     string // if its base_url has a path
	status     int
}

type arrivals []arrival

// receiver stands for a provider. A request with "flaky" in its query fails once,
// and one with "takes=200ms" is answered that much later.
type receiver struct {
	url  string
	mu   sync.Mutex
	seen arrivals
	ids  map[string]bool
	// judge, if set, gives a status other than 200 by returning one. It runs under mu.
	judge func(arrival, http.Header) int
}

func newReceiver(tb testing.TB) *receiver {
	tb.Helper()
	r := &receiver{ids: map[string]bool{}}
	server := httptest.NewServer(r)
	tb.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	query := request.URL.Query()
	r.mu.Lock()
	a := arrival{time.Now(), query.Get("id"), query.Get("tenant"), path.Dir(request.URL.Path), http.StatusOK}
	if query.Has("flaky") && !r.ids[a.id] {
		a.status = http.StatusInternalServerError
	} else if r.judge != nil {
		a.status = max(a.status, r.judge(a, w.Header()))
	}
	r.seen, r.ids[a.id] = append(r.seen, a), true
	r.mu.Unlock()
	if takes, err := time.ParseDuration(query.Get("takes")); err == nil {
		select {
		case <-time.After(takes):
		case <-request.Context().Done():
		}
	}
	w.WriteHeader(a.status)
}

func (r *receiver) setJudge(judge func(arrival, http.Header) int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.judge = judge
}

func (r *receiver) arrivals() arrivals {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.seen)
}

func (r *receiver) awaitArrivals(tb testing.TB, n int) {
	tb.Helper()
	expect.Eventually(tb, "arrivals", 5*time.Minute, func() bool { return r.count() >= n })
}

func (r *receiver) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.seen)
}

func (a arrivals) where(keep func(arrival) bool) arrivals {
	return slices.DeleteFunc(slices.Clone(a), func(a arrival) bool { return !keep(a) })
}

func (a arrivals) of(tenant string) arrivals {
	return a.where(func(a arrival) bool { return a.tenant == tenant })
}

func (a arrivals) answered(status int) arrivals {
	return a.where(func(a arrival) bool { return a.status == status })
}

func (a arrivals) between(from, to time.Time) arrivals {
	return a.where(func(a arrival) bool { return a.at.After(from) && a.at.Before(to) })
}

// delivered counts the distinct jobs that were accepted.
func (a arrivals) delivered() int {
	ids := map[string]bool{}
	for _, a := range a.answered(http.StatusOK) {
		ids[a.id] = true
	}
	return len(ids)
}

func (a arrivals) span() time.Duration {
	return a[len(a)-1].at.Sub(a[0].at)
}

func (a arrivals) perSecond() float64 {
	return float64(len(a)-1) / a.span().Seconds()
}

// bucket returns the smallest token bucket that admits them all at a rate.
func (a arrivals) bucket(perSecond float64) (size float64) {
	level := 0.0
	for i := range a {
		level = 1 + max(0, level-a[i].at.Sub(a[max(0, i-1)].at).Seconds()*perSecond)
		size = max(size, level)
	}
	return size
}

// most returns the most arrivals in any span of a length.
func (a arrivals) most(span time.Duration) (most float64) {
	first := 0
	for i := range a {
		for a[i].at.Sub(a[first].at) >= span {
			first++
		}
		most = max(most, float64(i-first+1))
	}
	return most
}
