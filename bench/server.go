package main

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-queue/spillway/internal/redistest"
)

// server is a redis-server on loopback TCP, with no persistence.
type server struct {
	cmd *exec.Cmd
	rdb *redis.Client
}

func startServer(ctx context.Context) *server {
	port := strconv.Itoa(must(redistest.FreePort()))
	s := &server{cmd: exec.Command("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
		"--dir", os.TempDir(), "--slowlog-log-slower-than", "1000", "--slowlog-max-len", "1000000")}
	redistest.DieWithParent(s.cmd)
	check(s.cmd.Start())
	s.rdb = redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + port, PoolSize: 64})
	for time.Sleep(50 * time.Millisecond); s.rdb.Ping(ctx).Err() != nil; {
		check(ctx.Err())
	}
	return s
}

func (s *server) stop() {
	_, _, _ = s.rdb.Close(), s.cmd.Process.Kill(), s.cmd.Wait() // being killed is an error
}

// stat sums fields of INFO.
func (s *server) stat(section string, fields ...string) (sum float64) {
	info := must(s.rdb.InfoMap(context.Background(), section).Result())[section]
	for _, field := range fields {
		sum += must(strconv.ParseFloat(info[field], 64))
	}
	return sum
}

func (s *server) cpuMicros() float64 { return 1e6 * s.stat("CPU", "used_cpu_sys", "used_cpu_user") }
func (s *server) bytes() float64     { return s.stat("Memory", "used_memory") }
func (s *server) commands() float64  { return s.stat("Stats", "total_commands_processed") }

// slowest returns the longest command in ms, or 1 if none took longer. It is wall
// time, so it includes any wait for a core.
func (s *server) slowest() float64 {
	longest := time.Millisecond
	for _, entry := range must(s.rdb.SlowLogGet(context.Background(), -1).Result()) {
		longest = max(longest, entry.Duration)
	}
	return longest.Seconds() * 1000
}
