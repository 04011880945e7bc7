// Command enqueue puts jobs into Spillway's queues: one from flags, or many from a
// file or standard input.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kong"

	"github.com/spillway-queue/spillway/internal/api"
	"github.com/spillway-queue/spillway/internal/cli"
	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/jobfile"
	"github.com/spillway-queue/spillway/internal/redisconn"
	"github.com/spillway-queue/spillway/shaper"
)

type flags struct {
	File string `arg:"" help:"Job file, or - for standard input." optional:""`

	Redis  string `env:"SPILLWAY_REDIS"  help:"Redis to enqueue into."           placeholder:"URL"`
	Server string `env:"SPILLWAY_SERVER" help:"Worker whose API to enqueue through, in place of --redis." placeholder:"URL"`
	Token  string `env:"SPILLWAY_TOKEN"  help:"Token for --server. The environment keeps it out of ps."`
	Prefix string `env:"SPILLWAY_PREFIX" help:"Key prefix; spillway unless set."`

	cli.FileFlags `embed:""`

	Payload   string `help:"Enqueue one job with this payload, and print its id." placeholder:"JSON"`
	ID        string `help:"Id of that one job."`
	Key       string `help:"Key for per_key limits."`
	Cost      *int   `help:"Cost, if more than the payload's own."`
	Delay     string `help:"Start no sooner than this from now, such as 10m."`
	RunAt     string `help:"Start no sooner than this RFC 3339 time."`
	TTL       string `help:"Expire this long from now."`
	ExpiresAt string `help:"Expire at this RFC 3339 time."`
	Retries   *int   `help:"Retries, in place of the queue's."`
	Timeout   string `help:"Timeout of one attempt, in place of the queue's."`

	Version kong.VersionFlag `help:"Print the version."`
}

func main() {
	os.Exit(cli.Main("enqueue", run))
}

func run(ctx context.Context, args []string, streams cli.Streams) error {
	var f flags
	if err := cli.Parse(&f, args, streams, kong.Name("enqueue"), kong.Description("Put jobs into Spillway's queues.")); err != nil {
		return err
	}
	switch {
	case f.Payload != "" && f.File != "":
		return errors.New("give a file or --payload, not both")
	case f.Payload == "" && f.ID != "":
		return errors.New("--id names one job, so it needs --payload")
	case f.Payload == "" && f.File == "" && cli.IsTerminal(streams.In):
		return errors.New("give a job file, - for standard input, or --payload; see --help")
	}
	target, disconnect, err := f.connect(ctx)
	if err != nil {
		return err
	}
	defer disconnect()

	loader := f.Loader(target)
	loader.Defaults = loader.Defaults.Over(jobfile.Spec{
		Key: decode.Text(f.Key), Cost: f.Cost, Delay: f.Delay, RunAt: f.RunAt, TTL: f.TTL, ExpiresAt: f.ExpiresAt,
		Retries: f.Retries, Timeout: f.Timeout,
	})
	if f.Payload != "" {
		return f.enqueueOne(ctx, loader, streams)
	}
	summary, err := cli.NewConsole(streams.Err).Load(ctx, loader, cmp.Or(f.File, "-"), streams.In)
	if err == nil && summary.Failed > 0 {
		return fmt.Errorf("%d of %d jobs were not accepted", summary.Failed, summary.Rows)
	}
	return err
}

func (f flags) connect(ctx context.Context) (target jobfile.Target, disconnect func(), err error) {
	if f.Server != "" && f.Redis != "" {
		return nil, nil, errors.New("give --redis or --server, not both; SPILLWAY_REDIS and SPILLWAY_SERVER count too")
	}
	if f.Server != "" {
		client, err := api.NewClient(f.Server, f.Token)
		return client, func() {}, err
	}
	if f.Redis == "" || f.Redis == "memory" {
		return nil, nil, errors.New("give --redis URL or --server URL; to run a file without Redis, use worker --jobs")
	}
	rdb, err := redisconn.Open(ctx, f.Redis)
	if err != nil {
		return nil, nil, err
	}
	client, err := shaper.NewClient(rdb, shaper.Config{Prefix: f.Prefix})
	return client, func() { _ = rdb.Close() }, err
}

func (f flags) enqueueOne(ctx context.Context, loader *jobfile.Loader, streams cli.Streams) error {
	job, err := loader.Job(ctx, jobfile.Spec{ID: decode.Text(f.ID), Payload: []byte(f.Payload)})
	if err != nil {
		return err
	}
	results, _ := loader.Target.EnqueueMany(ctx, []shaper.Job{job}) // the result has the error
	if results[0].Err != nil {
		return results[0].Err
	}
	if results[0].Repeat {
		cli.NewConsole(streams.Err).Printf("the queue already has this job")
	}
	_, err = fmt.Fprintln(streams.Out, results[0].ID)
	return err
}
