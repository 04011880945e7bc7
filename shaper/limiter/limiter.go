// Package limiter limits work that cannot wait in a queue, such as incoming
// requests. All processes that use one Redis share its limits.
//
// Each decision is one atomic script on Redis's clock, and keys expire by
// themselves. Use [Limiter.Allow] to refuse what is over the limit, [Limiter.Wait]
// to delay it, and [Limiter.Middleware] in front of an http.Handler.
package limiter

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/store"
	"github.com/spillway-queue/spillway/shaper"
)

// Algorithm is how a limiter counts.
type Algorithm string

const (
	// TokenBucket allows Burst at once after idling, and then the Rate evenly.
	TokenBucket Algorithm = "token_bucket"
	// LeakyBucket allows only the even pace: at 4/s, one every 250ms.
	LeakyBucket Algorithm = "leaky_bucket"
	// SlidingWindow allows Rate.Count in any span of Rate.Per.
	SlidingWindow Algorithm = "sliding_window"
	// FixedWindow allows Rate.Count in each Rate.Per by the UTC calendar, so twice
	// that can pass around a boundary.
	FixedWindow Algorithm = "fixed_window"
)

// Config configures a [Limiter]. Rate is required.
type Config struct {
	// Algorithm is TokenBucket unless set.
	Algorithm Algorithm
	Rate      shaper.Rate
	// Burst is a TokenBucket's capacity. It is 1 unless set.
	Burst int
	// Prefix begins every key. It is "spillway" unless set. Limiters count
	// together only if their whole Config is the same.
	Prefix string
}

// Decision is a limiter's answer.
type Decision struct {
	Allowed bool
	// Remaining is how many more would be allowed at once.
	Remaining int
	// RetryAfter is how long until the same request would be allowed: at 4/s, at
	// most 250ms for one token. It is zero when Allowed is true.
	RetryAfter time.Duration
}

// Limiter applies one limit to each of any number of keys. It is safe for
// concurrent use.
type Limiter struct {
	store      *store.Store
	name, rule string
	largest    int  // request that can ever be allowed
	reserves   bool // a bucket can promise a later slot; a window cannot
}

const (
	maxAmount = 1_000_000_000
	// Longer keys are hashed, so that whoever chooses them cannot choose their price.
	maxKey = 128
	// longestWait bounds a reservation for a context with no deadline.
	longestWait = 365 * shaper.Day
)

// New checks config and returns a limiter on rdb, which the caller owns and closes.
func New(rdb redis.UniversalClient, config Config) (*Limiter, error) {
	config.Algorithm, config.Burst = cmp.Or(config.Algorithm, TokenBucket), cmp.Or(config.Burst, 1)
	s, storeErr := store.New(rdb, config.Prefix)
	rule, largest, ruleErr := config.compile()
	encoded, err := json.Marshal(rule)
	if err = cmp.Or(storeErr, decode.Under("Rate", config.Rate.Validate()), ruleErr, err); err != nil {
		return nil, decode.Invalid(fmt.Errorf("limiter: %w", err))
	}
	return &Limiter{
		store: s, name: fmt.Sprintf("%.1s%d:%s", config.Algorithm, config.Burst, config.Rate), rule: string(encoded),
		largest: largest, reserves: rule.Rate > 0,
	}, nil
}

func (c Config) compile() (rule store.LimitRule, largest int, err error) {
	if c.Burst < 1 || c.Burst > maxAmount || (c.Burst > 1 && c.Algorithm != TokenBucket) {
		return rule, 0, decode.Errorf("Burst", "is %d, want 1 to %d for a TokenBucket, and none for the others", c.Burst, maxAmount)
	}
	bucket := store.LimitRule{Rate: c.Rate.PerSecond() / 1000, Burst: c.Burst}
	window := store.LimitRule{Limit: c.Rate.Count, Window: c.Rate.Per.Milliseconds()}
	switch c.Algorithm {
	case TokenBucket:
		return bucket, c.Burst, nil
	case LeakyBucket:
		return bucket, int(min(maxAmount, max(1, c.Rate.PerSecond()*longestWait.Seconds()))), nil
	case SlidingWindow:
		window.Cell = store.Cell(window.Limit, window.Window)
	case FixedWindow:
		window.Unit = store.CalendarUnit(c.Rate.Per)
	default:
		err = decode.Errorf("Algorithm", "is %q, want TokenBucket, LeakyBucket, SlidingWindow or FixedWindow", c.Algorithm)
	}
	return window, window.Limit, err
}

// Allow takes one from key's limit if it has one left.
//
// An error means that Redis gave no answer. If go-redis sends the call again it may
// count twice, which errs on the side of the limit.
func (l *Limiter) Allow(ctx context.Context, key string) (Decision, error) {
	return l.AllowN(ctx, key, 1)
}

// AllowN takes n or, refusing, nothing. An n that can never fit the burst or the
// window gives shaper.ErrInvalid. A LeakyBucket lets n go in one turn, and puts the
// next turn off by as many.
func (l *Limiter) AllowN(ctx context.Context, key string, n int) (Decision, error) {
	if n < 1 || n > l.largest {
		return Decision{}, decode.Invalid(fmt.Errorf("limiter: n is %d, want 1 to %d", n, l.largest))
	}
	reply, err := l.ask(ctx, key, n, 0)
	return Decision{Allowed: reply.Spent, Remaining: reply.Remaining, RetryAfter: reply.Wait}, err
}

// ErrDeadline is Wait's answer when the turn would come too late. It matches
// context.DeadlineExceeded too.
var ErrDeadline = decode.Mark(errors.New("limiter: the wait would outlast the context's deadline"), context.DeadlineExceeded)

// Wait blocks until it has taken one from key's limit, or ctx ends. If the turn
// would come after ctx's deadline, it takes nothing and returns [ErrDeadline] at once.
//
// The buckets serve callers in order, and a caller who gives up loses the turn. The
// windows serve them in no order.
func (l *Limiter) Wait(ctx context.Context, key string) error {
	for {
		left, patience := longestWait, time.Duration(0)
		if deadline, ok := ctx.Deadline(); ok {
			left = max(0, time.Until(deadline))
		}
		if l.reserves {
			patience = left
		}
		reply, err := l.ask(ctx, key, 1, patience)
		switch {
		case err != nil || (reply.Spent && reply.Wait == 0):
			return err
		case reply.Wait > left:
			return ErrDeadline
		}
		select {
		case <-time.After(reply.Wait):
		case <-ctx.Done():
			return ctx.Err()
		}
		if reply.Spent {
			return nil
		}
	}
}

func (l *Limiter) ask(ctx context.Context, key string, n int, patience time.Duration) (store.Limited, error) {
	meter := l.name + ":" + key
	if len(key) > maxKey {
		meter = fmt.Sprintf("%s#%x", l.name, sha256.Sum256([]byte(key)))
	}
	reply, err := l.store.Limit(ctx, meter, l.rule, n, patience)
	if err != nil {
		return store.Limited{}, fmt.Errorf("limiter: %w", err)
	}
	return reply, nil
}
