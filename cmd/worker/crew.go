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

	"golang.org/x/sync/errgroup"

	"github.com/spillway-queue/spillway/internal/config"
	"github.com/spillway-queue/spillway/shaper"
)

// crew is the worker of the latest config. Workers need no leader, so a reload
// starts a new one and lets the old one finish the jobs that it has.
type crew struct {
	current atomic.Pointer[shift]
}

type shift struct {
	*shaper.Worker
	stopFeeds func()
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
	if c.Redis != a.config.Redis || c.Prefix != a.config.Prefix || c.Replicas != a.config.Replicas || c.Listen != a.config.Listen {
		return errors.New("redis, prefix, replicas and listen change only with a restart")
	}
	if err := a.useTokens(c.Tokens); err != nil {
		return err
	}
	if err := a.declare(ctx, c); err != nil {
		return err
	}
	return a.startWorker(ctx, workers, c)
}

func (a *app) startWorker(ctx context.Context, workers *errgroup.Group, c config.Config) error {
	parts, err := c.Open(config.Env{Client: a.client, Redis: a.redisURL, Log: a.log})
	if err != nil {
		return err
	}
	worker, err := shaper.NewWorker(a.client, shaper.WorkerConfig{
		Handler: parts, Queues: c.Policies(), Slots: c.Slots, Slack: c.Slack, ShutdownTimeout: c.ShutdownTimeout,
		Logger: a.log, Observe: a.metrics.Observe,
	})
	if err != nil {
		return errors.Join(err, parts.Close())
	}
	feeding, stopFeeds := context.WithCancel(ctx)
	workers.Go(func() error {
		var feeds errgroup.Group
		for _, feed := range parts.Feeds {
			feeds.Go(func() error { return feed(feeding) })
		}
		err := worker.Run(ctx)
		stopFeeds()
		return errors.Join(err, feeds.Wait(), parts.Close())
	})
	message := "started"
	if old := a.crew.current.Swap(&shift{worker, stopFeeds}); old != nil {
		old.stopFeeds()
		old.Stop()
		message = "reloaded the config"
	}
	a.log.Info(message, "queues", strings.Join(slices.Sorted(maps.Keys(c.Queues)), ","))
	return nil
}
