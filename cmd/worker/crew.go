package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/hibiken/asynq"
	"golang.org/x/sync/errgroup"

	"github.com/spillway-queue/spillway/internal/config"
	"github.com/spillway-queue/spillway/shaper"
)

// crew is the worker of the latest config. Workers need no leader, so a reload
// starts a new one and lets the old one finish the jobs that it has.
type crew struct {
	current atomic.Pointer[shaper.Worker]
}

func (c *crew) ready() error {
	if worker := c.current.Load(); worker != nil {
		return worker.Ready()
	}
	return errors.New("the worker is starting")
}

func (a *app) declare(ctx context.Context, c config.Config) error {
	for name, policy := range c.Policies() {
		if err := a.client.Declare(ctx, name, policy); err != nil {
			return fmt.Errorf("declare %s: %w", name, err)
		}
	}
	return nil
}

// runWorkers returns when ctx has ended and every worker has shut down.
func (a *app) runWorkers(ctx context.Context) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	workers, ctx := errgroup.WithContext(ctx)
	if err := a.startWorker(ctx, workers, a.config); err != nil {
		return err
	}
	for {
		select {
		case <-hangups:
			if err := a.reload(ctx, workers); err != nil {
				a.log.Error("cannot reload, so the old config stays", "error", err)
			}
		case <-ctx.Done():
			return workers.Wait()
		}
	}
}

func (a *app) reload(ctx context.Context, workers *errgroup.Group) error {
	c, err := a.loadConfig()
	if err != nil {
		return err
	}
	if c.Redis != a.config.Redis || c.Prefix != a.config.Prefix || c.Listen != a.config.Listen {
		return errors.New("redis, prefix and listen change only with a restart")
	}
	if err := a.useTokens(c.Tokens); err != nil {
		return err
	}
	if err := a.declare(ctx, c); err != nil {
		return err
	}
	return a.startWorker(ctx, workers, c)
}

func (a *app) startWorker(ctx context.Context, workers *errgroup.Group, c config.Config) (err error) {
	senders := map[string]config.Sender{}
	for name, queue := range c.Queues {
		if senders[name], err = queue.Send.Open(a.log); err != nil {
			return err
		}
	}
	worker, err := shaper.NewWorker(a.client, shaper.WorkerConfig{
		Handler: asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
			job, _ := shaper.JobFromContext(ctx)
			return senders[job.Queue].ProcessTask(ctx, task)
		}),
		Queues: c.Policies(), Slots: c.Slots, Slack: c.Slack, ShutdownTimeout: c.ShutdownTimeout,
		Logger: a.log, Observe: a.metrics.Observe,
	})
	if err != nil {
		return err
	}
	workers.Go(func() error {
		err := worker.Run(ctx)
		for _, sender := range senders {
			err = errors.Join(err, sender.Close())
		}
		return err
	})
	message := "started"
	if old := a.crew.current.Swap(worker); old != nil {
		old.Stop()
		message = "reloaded the config"
	}
	a.log.Info(message, "queues", strings.Join(slices.Sorted(maps.Keys(c.Queues)), ","))
	return nil
}
