// Package store knows where things are in Redis, and makes one typed call per
// script. It decides nothing: the rules are in the scripts and in shaper.
package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-queue/spillway/lua"
)

// Steps is the most jobs for one script call. Enqueueing is cheaper, and takes twice that.
const Steps = 128

var (
	// ErrNoQueue means that no policy is stored for the queue.
	ErrNoQueue = errors.New("unknown queue")
	// ErrFormat means that a newer release wrote the queue.
	ErrFormat = errors.New("written by a newer release")
	// ErrFull means that Redis has reached maxmemory.
	ErrFull = errors.New("redis is out of memory")
	// ErrNotReplicated means that too few replicas confirmed a write in time.
	ErrNotReplicated = errors.New("stored, but not safe from a failover")
)

// Store is the queues under one key prefix.
type Store struct {
	rdb    redis.UniversalClient
	prefix string
	// Replicas is how many must have a job before Enqueue returns.
	Replicas int
	// Clock replaces Redis's clock when it is not nil.
	Clock func() time.Time

	enqueues carpool[jobArgs, Verdict]
	limits   carpool[limitCall, *redis.Cmd]
}

// New returns the store under prefix, which is "spillway" if empty.
func New(rdb redis.UniversalClient, prefix string) (*Store, error) {
	if rdb == nil {
		return nil, errors.New("the Redis client is nil")
	}
	if strings.ContainsAny(prefix, "{}") {
		return nil, fmt.Errorf("the Prefix is %q, but braces would put every key in one hash slot", prefix)
	}
	return &Store{rdb: rdb, prefix: cmp.Or(prefix, "spillway")}, nil
}

// Queue is one queue's keys.
type Queue struct {
	*Store
	name string
}

// Queue returns the named queue, which need not exist.
func (s *Store) Queue(name string) Queue {
	return Queue{s, name}
}

// Queues lists, in order, the queues that have a policy.
func (s *Store) Queues(ctx context.Context) ([]string, error) {
	names, err := await(ctx, func() ([]string, error) { return s.rdb.SMembers(ctx, s.registry()).Result() })
	slices.Sort(names)
	return names, err
}

func (s *Store) registry() string {
	return s.prefix + ":queues"
}

func (q Queue) key(kind string) string {
	return q.prefix + ":{" + q.name + "}:" + kind
}

// Subscribe returns a subscription to the queue's wake-ups.
func (q Queue) Subscribe(ctx context.Context) *redis.PubSub {
	return q.rdb.Subscribe(ctx, q.key("wake"))
}

func script(name string) *redis.Script {
	return redis.NewScript(lua.Script(name))
}

// run calls a script by the convention of lua/includes/request.lua.
func (q Queue) run(ctx context.Context, script *redis.Script, request any, more ...any) (any, error) {
	return q.runOn(ctx, q.rdb, script, request, more...)
}

func (q Queue) runOn(ctx context.Context, conn redis.Scripter, script *redis.Script, request any, more ...any) (any, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	args := append([]any{q.now(), encoded}, more...)
	reply, err := await(ctx, func() (any, error) {
		return script.Run(ctx, conn, []string{q.key("queue"), q.key("nothing")}, args...).Result()
	})
	return reply, classify(err)
}

func (s *Store) now() string {
	if s.Clock == nil {
		return ""
	}
	return strconv.FormatInt(s.Clock().UnixMicro(), 10)
}

// await returns when ctx ends even if call does not: go-redis lets a context
// interrupt a socket only if the client's owner has asked for that.
func await[T any](ctx context.Context, call func() (T, error)) (T, error) {
	if ctx.Done() == nil {
		return call()
	}
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := call()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		var zero T
		return zero, ctx.Err()
	}
}

func classify(err error) error {
	switch {
	case err == nil:
		return nil
	case redis.HasErrorPrefix(err, "NOQUEUE"):
		return ErrNoQueue
	case redis.HasErrorPrefix(err, "FORMAT"):
		return fmt.Errorf("%w: %s", ErrFormat, strings.TrimPrefix(err.Error(), "FORMAT "))
	case strings.Contains(err.Error(), "OOM command not allowed"):
		return ErrFull
	}
	return err
}
