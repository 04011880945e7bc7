// Command enqueue puts jobs into Spillway's queues: one from flags, or many from a
// sheet, JSON Lines or standard input.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"runtime/debug"
	"time"

	"github.com/alecthomas/kong"
	"github.com/rs/xid"

	"github.com/spillway-queue/spillway/internal/api"
	"github.com/spillway-queue/spillway/internal/cli"
	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/jobfile"
	"github.com/spillway-queue/spillway/internal/redisconn"
	"github.com/spillway-queue/spillway/shaper"
)

type flags struct {
	File string `arg:"" help:"CSV, TSV or JSON Lines, or - for standard input." optional:""`

	Redis    string `env:"SPILLWAY_REDIS"  help:"Redis to enqueue into."                                    placeholder:"URL"`
	Server   string `env:"SPILLWAY_SERVER" help:"Worker whose API to enqueue through, in place of --redis." placeholder:"URL"`
	Token    string `env:"SPILLWAY_TOKEN"  help:"Token for --server. The environment keeps it out of ps."`
	Prefix   string `env:"SPILLWAY_PREFIX" help:"Key prefix; spillway unless set."`
	Replicas int    `env:"SPILLWAY_REPLICAS" help:"With --redis, count a job as accepted only once this many replicas have it."`

	DryRun bool `help:"Print the jobs and a summary, and enqueue nothing. With --type it needs no Redis." xor:"mode"`
	Wait   bool `help:"Follow delivery, and fail unless every job is done."                               xor:"mode"`
	Cancel bool `help:"Cancel what --batch has yet to send, and enqueue nothing."                         xor:"mode"`

	cli.FileFlags `embed:"" group:"Reading a file"`

	Payload   string `group:"One job, or defaults for a file's" help:"Enqueue one job with this payload, and print its id." placeholder:"JSON"`
	ID        string `group:"One job, or defaults for a file's" help:"Id of that one job."`
	Key       string `group:"One job, or defaults for a file's" help:"Key for per_key limits."`
	Cost      *int   `group:"One job, or defaults for a file's" help:"Cost, if more than the payload's own."`
	Delay     string `group:"One job, or defaults for a file's" help:"Start no sooner than this from now, such as 10m."`
	RunAt     string `group:"One job, or defaults for a file's" help:"Start no sooner than this RFC 3339 time."`
	TTL       string `group:"One job, or defaults for a file's" help:"Expire this long from now."`
	ExpiresAt string `group:"One job, or defaults for a file's" help:"Expire at this RFC 3339 time."`
	Retries   *int   `group:"One job, or defaults for a file's" help:"Retries, in place of the queue's."`
	Timeout   string `group:"One job, or defaults for a file's" help:"Timeout of one attempt, in place of the queue's."`

	Version kong.VersionFlag `help:"Print the version."`
}

// target is a *shaper.Client, or an *api.Client.
type target interface {
	jobfile.Target
	Estimate(ctx context.Context, queue string, load shaper.Load) (*time.Duration, error)
	Batch(ctx context.Context, queue, batch string) (shaper.BatchInfo, error)
	CancelBatch(ctx context.Context, queue, batch string) error
	DeadJobs(ctx context.Context, queue string, filter shaper.DeadFilter) iter.Seq2[shaper.JobInfo, error]
}

// app is one run of the command.
type app struct {
	flags
	streams cli.Streams
	console *cli.Console
	target  target // nil in a dry run without one
}

func main() {
	debug.SetGCPercent(50) // the ids of a large file are most of the heap, and cheap to mark
	os.Exit(cli.Main("enqueue", run))
}

func run(ctx context.Context, args []string, streams cli.Streams) error {
	a := &app{streams: streams, console: cli.NewConsole(streams.Err)}
	if err := cli.Parse(&a.flags, args, streams, kong.Name("enqueue"), kong.Description("Put jobs into Spillway's queues.")); err != nil {
		return err
	}
	if err := a.check(); err != nil {
		return err
	}
	disconnect, err := a.connect(ctx)
	switch {
	case err == nil:
		defer disconnect()
	case !a.DryRun || a.Type == "":
		return err
	case !errors.Is(err, errNoTarget):
		a.console.Printf("going on without the queue: %v", err)
	}
	if a.Cancel {
		return a.cancel(ctx)
	}
	loader, err := a.loader()
	if err != nil {
		return err
	}
	if a.Payload != "" {
		return a.enqueueOne(ctx, loader)
	}
	in, err := a.console.Open(loader, cmp.Or(a.File, "-"), streams.In, a.Report)
	if err != nil {
		return err
	}
	if a.DryRun {
		return errors.Join(a.dryRun(ctx, in), in.Close())
	}
	return errors.Join(a.enqueueFile(ctx, in), in.Close())
}

func (a *app) check() error {
	switch {
	case a.Server != "" && a.Redis != "":
		return errors.New("give --redis or --server, not both; SPILLWAY_REDIS and SPILLWAY_SERVER count too")
	case a.Cancel && (a.Batch == "" || a.Queue == ""):
		return errors.New("--cancel needs --queue and --batch")
	case a.Payload != "" && a.File != "":
		return errors.New("give a file or --payload, not both")
	case a.Payload != "" && (a.Wait || len(a.Set) > 0):
		return errors.New("--wait and --set are for a file, not for --payload")
	case a.Payload == "" && a.ID != "":
		return errors.New("--id names one job, so it needs --payload")
	case a.Payload == "" && a.File == "" && !a.Cancel && cli.IsTerminal(a.streams.In):
		return errors.New("give a job file, - for standard input, or --payload; see --help")
	}
	return nil
}

var errNoTarget = errors.New("give --redis URL or --server URL; without either, use --dry-run with --type, or worker --jobs")

func (a *app) connect(ctx context.Context) (disconnect func(), err error) {
	if a.Server != "" {
		client, err := api.NewClient(a.Server, a.Token)
		if err == nil {
			a.target = client
		}
		return func() {}, err
	}
	if a.Redis == "" || a.Redis == "memory" {
		return nil, errNoTarget
	}
	rdb, err := redisconn.Open(ctx, a.Redis)
	if err != nil {
		return nil, err
	}
	client, err := shaper.NewClient(rdb, shaper.Config{Prefix: a.Prefix, Replicas: a.Replicas})
	if err != nil {
		return nil, errors.Join(err, rdb.Close())
	}
	a.target = client
	return func() { _ = rdb.Close() }, nil
}

func (a *app) loader() (*jobfile.Loader, error) {
	loader, err := a.Loader(a.target)
	if err != nil {
		return nil, err
	}
	loader.Defaults = loader.Defaults.Over(jobfile.Spec{
		Key: decode.Text(a.Key), Cost: a.Cost, Delay: a.Delay, RunAt: a.RunAt, TTL: a.TTL, ExpiresAt: a.ExpiresAt,
		Retries: a.Retries, Timeout: a.Timeout,
	})
	if a.DryRun && a.Type != "" {
		loader.Target, loader.Defaults.Queue = nil, cmp.Or(a.Queue, anyQueue)
	}
	if a.Wait && a.Batch == "" {
		loader.Tally = "enqueue-" + xid.New().String()
		loader.Defaults.Batch = loader.Tally
	}
	return loader, nil
}

func (a *app) enqueueFile(ctx context.Context, in *cli.Input) error {
	summary, err := in.Enqueue(ctx)
	if err == nil && a.Wait {
		err = a.wait(ctx, in, summary.Batches)
	}
	if err == nil && summary.Failed > 0 {
		return fmt.Errorf("%d of %d jobs were not accepted", summary.Failed, summary.Rows)
	}
	return err
}

func (a *app) enqueueOne(ctx context.Context, loader *jobfile.Loader) error {
	job, err := loader.Job(ctx, jobfile.Spec{ID: decode.Text(a.ID), Payload: []byte(a.Payload)})
	if err != nil {
		return err
	}
	if a.DryRun {
		job.Queue = a.Queue
		return jobfile.Write(a.streams.Out, job)
	}
	results, _ := a.target.EnqueueMany(ctx, []shaper.Job{job}) // the result has the error
	if results[0].Err != nil {
		return results[0].Err
	}
	if results[0].Repeat {
		a.console.Printf("the queue already has this job")
	}
	_, err = fmt.Fprintln(a.streams.Out, results[0].ID)
	return err
}

func (a *app) cancel(ctx context.Context) (err error) {
	if err := a.target.CancelBatch(ctx, a.Queue, a.Batch); err != nil {
		return err
	}
	batch, err := a.target.Batch(context.WithoutCancel(ctx), a.Queue, a.Batch)
	if err == nil {
		a.console.Printf("%s has stopped: %s", a.Batch, cli.Describe(batch.Counts))
	}
	if batch.Cancelling {
		a.console.Printf("the workers are clearing away the rest, none of which will start")
	}
	return err
}
