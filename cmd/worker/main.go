// Command worker drains Spillway's queues through the senders in its config file.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync/atomic"

	"github.com/alecthomas/kong"

	"github.com/spillway-queue/spillway/internal/api"
	"github.com/spillway-queue/spillway/internal/cli"
	"github.com/spillway-queue/spillway/internal/config"
	"github.com/spillway-queue/spillway/internal/memstore"
	"github.com/spillway-queue/spillway/internal/redisconn"
	"github.com/spillway-queue/spillway/shaper"
	"github.com/spillway-queue/spillway/shaper/metrics"
)

type flags struct {
	Config   string `env:"SPILLWAY_CONFIG" help:"YAML file of queues and senders. SIGHUP reloads it."         placeholder:"FILE"`
	Redis    string `env:"SPILLWAY_REDIS"  help:"Redis to drain, or memory for the embedded store."           placeholder:"URL"`
	Prefix   string `env:"SPILLWAY_PREFIX" help:"Key prefix; spillway unless set."`
	Replicas int    `env:"SPILLWAY_REPLICAS" help:"Acknowledge a job only once this many replicas have it."`
	Listen   string `env:"SPILLWAY_LISTEN" help:"Address to serve HTTP on, or off; 127.0.0.1:7480 unless set." placeholder:"ADDR"`
	Jobs     string `env:"SPILLWAY_JOBS"   help:"Enqueue this job file first; - is standard input."           placeholder:"FILE"`
	Drain    bool   `env:"SPILLWAY_DRAIN"  help:"Exit once no job is left."`
	Unsent   string `env:"SPILLWAY_UNSENT" help:"Where the embedded store writes unsent and dead jobs on exit." placeholder:"FILE"`

	cli.FileFlags `embed:"" group:"With --jobs"`

	LogFormat string           `default:"text" enum:"text,json"             env:"SPILLWAY_LOG_FORMAT" help:"text or json."`
	LogLevel  slog.Level       `default:"info" env:"SPILLWAY_LOG_LEVEL"     help:"debug, info, warn or error."`
	Version   kong.VersionFlag `help:"Print the version."`
}

// app is one run of the command.
type app struct {
	flags
	streams  cli.Streams
	console  *cli.Console
	log      *slog.Logger
	config   config.Config // as it was at the start
	redisURL string
	client   *shaper.Client
	metrics  *metrics.Collector
	crew     crew
	tokens   atomic.Pointer[api.Tokens]
}

func main() {
	os.Exit(cli.Main("worker", run))
}

func run(ctx context.Context, args []string, streams cli.Streams) (err error) {
	a := &app{streams: streams, console: cli.NewConsole(streams.Err)}
	if err := cli.Parse(&a.flags, args, streams, kong.Name("worker"), kong.Description("Drain Spillway's queues at their rates.")); err != nil {
		return err
	}
	a.log = a.console.Logger(a.LogFormat, a.LogLevel)
	if a.config, err = a.loadConfig(); err != nil {
		return err
	}
	if err := a.useTokens(a.config.Tokens); err != nil {
		return err
	}
	embedded, err := a.chooseRedis()
	if err != nil {
		return err
	}
	if embedded != nil {
		defer embedded.Close()
	}
	rdb, err := redisconn.Open(ctx, a.redisURL)
	if err != nil {
		return err
	}
	defer rdb.Close()
	if embedded == nil {
		redisconn.Warn(ctx, rdb, a.log)
	}
	if a.client, err = shaper.NewClient(rdb, shaper.Config{Prefix: cmp.Or(a.Prefix, a.config.Prefix), Replicas: cmp.Or(a.Replicas, a.config.Replicas)}); err != nil {
		return err
	}
	a.metrics = metrics.New(a.client)

	err = a.work(ctx)
	if embedded != nil {
		err = errors.Join(err, a.saveUnsent(context.WithoutCancel(ctx)))
	}
	return err
}

// loadConfig gives a run with no file one queue, which logs its jobs.
func (a *app) loadConfig() (config.Config, error) {
	if a.Config != "" {
		return config.Load(a.Config)
	}
	if a.Redis != "" && a.Redis != "memory" {
		return config.Config{}, errors.New("give --config FILE or set SPILLWAY_CONFIG: without senders, the jobs in Redis would only be logged")
	}
	return config.Config{Queues: map[string]config.Queue{cmp.Or(a.Queue, "default"): {Send: config.Send{Log: &struct{}{}}}}}, nil
}

// chooseRedis starts the embedded store if that is the choice.
func (a *app) chooseRedis() (embedded *memstore.Store, err error) {
	a.redisURL = cmp.Or(a.Redis, a.config.Redis)
	switch {
	case a.redisURL == "" && a.Config != "" && a.Jobs == "":
		return nil, errors.New("no Redis is named: give --redis URL, set SPILLWAY_REDIS, or put redis: in the config; --redis memory runs without one")
	case a.redisURL != "" && a.redisURL != "memory":
		return embedded, nil
	}
	if embedded, err = memstore.Start(); err == nil {
		a.log.Warn("using the embedded store, which is memory only; on exit, unsent and dead jobs go to a file")
		a.redisURL = embedded.URL()
	}
	return embedded, err
}

// work runs the queues until ctx ends or, with --drain, until they are empty.
func (a *app) work(ctx context.Context) error {
	if err := a.declare(ctx, a.config); err != nil {
		return err
	}
	stopServing, err := a.serve(ctx)
	if err != nil {
		return err
	}
	defer stopServing()
	tally, err := a.startTally(ctx)
	if err != nil {
		return err
	}
	refused, err := a.loadJobs(ctx)
	if err != nil {
		return err
	}

	running, stop := context.WithCancel(ctx)
	defer stop()
	if a.Drain {
		go func() {
			tally.awaitEmpty(running)
			stop()
		}()
	}
	if err := a.runWorkers(running); err != nil || (!a.Drain && a.Jobs == "") {
		return err
	}
	if err := tally.close(context.WithoutCancel(ctx)); err != nil || refused == 0 {
		return err
	}
	return fmt.Errorf("%d jobs of the file were not accepted", refused)
}

func (a *app) loadJobs(ctx context.Context) (refused int, err error) {
	if a.Jobs == "" {
		return 0, nil
	}
	loader, err := a.Loader(a.client)
	if err != nil {
		return 0, err
	}
	if len(a.config.Queues) == 1 {
		loader.Defaults.Queue = cmp.Or(a.Queue, slices.Collect(maps.Keys(a.config.Queues))[0])
	}
	in, err := a.console.Open(loader, a.Jobs, a.streams.In, a.Report)
	if err != nil {
		return 0, err
	}
	summary, err := in.Enqueue(ctx)
	return summary.Failed, errors.Join(err, in.Close())
}
