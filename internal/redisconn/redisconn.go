// Package redisconn connects the commands to Redis: one server, Sentinel or Cluster.
package redisconn

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

//nolint:gochecknoinits // go-redis has one logger, and it repeats what the errors say.
func init() { logging.Disable() }

// Open is New, and checks that Redis answers.
func Open(ctx context.Context, address string) (redis.UniversalClient, error) {
	rdb, err := New(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	where, _ := parseURL(address)
	if err = rdb.Ping(ctx).Err(); err != nil {
		err = fmt.Errorf("cannot reach Redis at %s: %w", where.Host+where.Path, err)
	} else if node, ok := rdb.(*redis.Client); ok && strings.Contains(node.Info(ctx, "cluster").Val(), "cluster_enabled:1") {
		err = fmt.Errorf("%s is part of a Redis Cluster, so begin its URL with %s+cluster://", where.Host, where.Scheme)
	}
	if err != nil {
		return nil, errors.Join(err, rdb.Close())
	}
	return rdb, nil
}

// EachMaster visits the one server that takes writes, or all of a Cluster's at once.
func EachMaster(ctx context.Context, rdb redis.UniversalClient, visit func(context.Context, *redis.Client) error) error {
	switch rdb := rdb.(type) {
	case *redis.ClusterClient:
		return rdb.ForEachMaster(ctx, visit)
	case *redis.Client:
		return visit(ctx, rdb)
	}
	return fmt.Errorf("cannot tell the servers of a %T", rdb)
}
