package redisconn

import (
	"context"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"
)

// Warn logs the settings under which Redis can lose jobs. It reads INFO, since hosted
// services disable CONFIG.
func Warn(ctx context.Context, rdb redis.UniversalClient, log *slog.Logger) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	err := EachMaster(ctx, rdb, func(ctx context.Context, node *redis.Client) error {
		info := node.InfoMap(ctx)
		if policy := info.Item("Memory", "maxmemory_policy"); policy != "" && policy != "noeviction" {
			log.WarnContext(ctx, "Redis may evict jobs when it is full; set maxmemory-policy noeviction", "redis", node.Options().Addr, "policy", policy)
		}
		if info.Item("Persistence", "aof_enabled") == "0" {
			log.WarnContext(ctx, "Redis will lose jobs if it restarts; set appendonly yes", "redis", node.Options().Addr)
		}
		return info.Err()
	})
	if err != nil {
		log.InfoContext(ctx, "cannot check that Redis has appendonly yes and maxmemory-policy noeviction", "error", err)
	}
}
