// Package redistest gives tests a Redis that they started themselves.
//
// SPILLWAY_TEST_REDIS picks it: "server" is redis-server from PATH, "container" is
// the image SPILLWAY_TEST_IMAGE in Docker, and "memory" is the embedded store.
// Unset, it is the first of these that starts. "cluster" is three shards of
// redis-server.
package redistest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-queue/spillway/internal/memstore"
	"github.com/spillway-queue/spillway/internal/redisconn"
)

// backend is a running Redis.
type backend struct {
	url      string
	embedded bool
	stop     func()
}

var (
	started *backend
	shared  = sync.OnceValues(func() (b *backend, err error) {
		started, err = start(choice())
		return started, err
	})
)

// Run runs a package's tests, then stops their Redis. Call it from TestMain.
func Run(m *testing.M) int {
	defer func() {
		if started != nil {
			started.stop()
		}
	}()
	return m.Run()
}

func start(choice string) (*backend, error) {
	kinds := []struct {
		name  string
		start func() (*backend, error)
	}{{"server", startServer}, {"container", startContainer}, {"memory", startMemory}, {"cluster", startCluster}}
	err := fmt.Errorf("SPILLWAY_TEST_REDIS is %q, want server, container, memory or cluster", choice)
	for _, kind := range kinds {
		if choice == "" || choice == kind.name {
			var b *backend
			if b, err = kind.start(); err == nil {
				return b, nil
			}
		}
	}
	return nil, err
}

func startMemory() (*backend, error) {
	store, err := memstore.Start()
	if err != nil {
		return nil, err
	}
	return &backend{url: store.URL(), embedded: true, stop: store.Close}, nil
}

func get(tb testing.TB) *backend {
	tb.Helper()
	b, err := shared()
	if err != nil {
		tb.Fatalf("start Redis: %v", err)
	}
	return b
}

// URL returns the address of the Redis that the package's tests share.
func URL(tb testing.TB) string {
	tb.Helper()
	return get(tb).url
}

// Client connects to the shared Redis until the test ends.
func Client(tb testing.TB) redis.UniversalClient {
	tb.Helper()
	return Connect(tb, URL(tb))
}

// Connect connects to a Redis that the test started, until the test ends.
func Connect(tb testing.TB, url string) redis.UniversalClient {
	tb.Helper()
	rdb, err := redisconn.New(url)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := rdb.Close(); err != nil && !errors.Is(err, redis.ErrClosed) {
			tb.Error(err)
		}
	})
	return rdb
}

// Prefix returns a key prefix that no other test uses.
func Prefix() string {
	return "t" + strings.ToLower(rand.Text()[:7])
}

// Embedded reports whether the shared Redis is the embedded store, on which tests
// should use smaller numbers.
func Embedded(tb testing.TB) bool {
	tb.Helper()
	return get(tb).embedded
}

// NeedReal skips a test on the embedded store.
func NeedReal(tb testing.TB) {
	tb.Helper()
	if Embedded(tb) {
		tb.Skipf("%s needs real Redis", tb.Name())
	}
}

// Keys returns the keys that match a pattern, on every shard.
func Keys(tb testing.TB, rdb redis.UniversalClient, pattern string) (keys []string) {
	tb.Helper()
	var mu sync.Mutex
	list := func(ctx context.Context, node *redis.Client) error {
		found, err := node.Keys(ctx, pattern).Result()
		mu.Lock()
		defer mu.Unlock()
		keys = append(keys, found...)
		return err
	}
	if err := redisconn.EachMaster(tb.Context(), rdb, list); err != nil {
		tb.Fatal(err)
	}
	return keys
}
