package limiter_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/spillway-queue/spillway/shaper"
	"github.com/spillway-queue/spillway/shaper/limiter"
)

func Example() {
	server, err := miniredis.Run() // in place of your Redis, with a clock that stands still
	if err != nil {
		log.Fatal(err)
	}
	server.SetTime(time.Unix(2e9, 0))
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})

	lim, err := limiter.New(rdb, limiter.Config{Algorithm: limiter.TokenBucket, Rate: shaper.Rate{Count: 1, Per: time.Second}, Burst: 3})
	if err != nil {
		log.Fatal(err)
	}
	for range 4 {
		decision, err := lim.Allow(context.Background(), "user:123")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%+v\n", decision)
	}
	// Output:
	// {Allowed:true Remaining:2 RetryAfter:0s}
	// {Allowed:true Remaining:1 RetryAfter:0s}
	// {Allowed:true Remaining:0 RetryAfter:0s}
	// {Allowed:false Remaining:0 RetryAfter:1s}
}
