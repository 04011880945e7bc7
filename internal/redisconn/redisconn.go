// Package redisconn connects the commands to Redis.
package redisconn

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/spillway-queue/spillway/shaper"
)

//nolint:gochecknoinits // go-redis has one logger, and it repeats what the errors say.
func init() { logging.Disable() }

// Open connects to a redis://, rediss:// or unix:// URL, and checks that Redis
// answers. Its errors leave out the password.
func Open(ctx context.Context, address string) (redis.UniversalClient, error) {
	if !strings.Contains(address, "://") {
		address = "redis://" + address
	}
	options, err := redis.ParseURL(address)
	if _, quotesURL := errors.AsType[*url.Error](err); quotesURL {
		return nil, errors.New("the Redis URL is malformed; want redis://[user:password@]host:port/db, with special characters in the password %-escaped")
	} else if err != nil {
		return nil, fmt.Errorf("the Redis URL is malformed: %w", err)
	}
	rdb := New(options)
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := rdb.Ping(ctx).Err(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot reach Redis at %s: %w", options.Addr, err), rdb.Close())
	}
	return rdb, nil
}

// New returns a client that fails quickly, so that callers can say so and try again.
func New(options *redis.Options) *redis.Client {
	options.ContextTimeoutEnabled, options.DialerRetries = true, 1
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(options)
}

// Client is Open, with a shaper client on top.
func Client(ctx context.Context, address, prefix string) (*shaper.Client, redis.UniversalClient, error) {
	rdb, err := Open(ctx, address)
	if err != nil {
		return nil, nil, err
	}
	client, err := shaper.NewClient(rdb, shaper.Config{Prefix: prefix})
	if err != nil {
		return nil, nil, errors.Join(err, rdb.Close())
	}
	return client, rdb, nil
}
