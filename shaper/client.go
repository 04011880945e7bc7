package shaper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/store"
)

// Config configures a [Client]. The zero Config is ready to use.
type Config struct {
	// Prefix begins every key. It is "spillway" unless set.
	Prefix string
	// Replicas makes enqueueing wait until this many replicas have the job, so that
	// a failover cannot lose it. After a second it gives [ErrNotReplicated].
	Replicas int
}

// Client enqueues, inspects and manages jobs. It is safe for concurrent use, and
// each call returns when its context ends.
type Client struct {
	store *store.Store
}

// NewClient returns a client on rdb, which the caller owns and closes. It makes
// no call to Redis.
func NewClient(rdb redis.UniversalClient, config Config) (*Client, error) {
	s, err := store.New(rdb, config.Prefix)
	if err = cmp.Or(err, decode.Under("Replicas", inRange(config.Replicas, 100))); err != nil {
		return nil, decode.Invalid(fmt.Errorf("shaper: %w", err))
	}
	s.Replicas = config.Replicas
	return &Client{store: s}, nil
}

// Queues lists the names of the declared queues, in order.
func (c *Client) Queues(ctx context.Context) ([]string, error) {
	return c.store.Queues(ctx)
}

// on runs a call on one queue, and makes its error name the queue.
func (c *Client) on(ctx context.Context, queue string, call func(store.Queue) error) error {
	if err := checkQueueName(queue); err != nil {
		return decode.Invalid(decode.Under("queue", err))
	}
	err := call(c.store.Queue(queue))
	switch {
	case err == nil || errors.Is(err, ErrInvalid):
		return err
	case errors.Is(err, ErrUnknownQueue):
		if names, _ := c.Queues(ctx); len(names) > 0 { // without them the error still stands
			return fmt.Errorf("%w %q; the queues are: %s", err, queue, strings.Join(names, ", "))
		}
		return fmt.Errorf("%w %q; no worker has declared a queue yet", err, queue)
	}
	return fmt.Errorf("queue %q: %w", queue, err)
}
