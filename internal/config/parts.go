package config

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/schedule"
	"github.com/spillway-queue/spillway/shaper"
)

// Env is what a config's parts take from the worker.
type Env struct {
	Client *shaper.Client
	Redis  string // the client's URL
	Log    *slog.Logger
}

// Parts is a config at work. It is the handler of all its queues.
type Parts struct {
	// Feeds are the intakes and schedules. Each runs until its context ends.
	Feeds   []func(context.Context) error
	senders map[string]Sender
	closers []io.Closer
}

// Open builds the parts. It connects to nothing yet.
func (c Config) Open(env Env) (*Parts, error) {
	parts := &Parts{senders: map[string]Sender{}}
	for _, name := range slices.Sorted(maps.Keys(c.Queues)) {
		if err := parts.add(name, c.Queues[name], env); err != nil {
			return nil, errors.Join(decode.Under("queues."+name, err), parts.Close())
		}
	}
	return parts, nil
}

func (p *Parts) add(name string, q Queue, env Env) error {
	sender, err := q.Send.open(env, q.Rate)
	if err != nil {
		return decode.Under("send", err)
	}
	p.senders[name], p.closers = sender, append(p.closers, sender)
	if q.Intake.Asynq != nil {
		intake, connection, err := q.openIntake(name, env)
		if err != nil {
			return decode.Under("intake.asynq", err)
		}
		p.Feeds, p.closers = append(p.Feeds, intake.Run), append(p.closers, connection)
	}
	for _, title := range slices.Sorted(maps.Keys(q.Schedules)) {
		s, err := schedule.New(title, name, q.policy(), q.Schedules[title])
		if err != nil {
			return decode.Under("schedules."+title, err)
		}
		p.Feeds = append(p.Feeds, func(ctx context.Context) error {
			s.Run(ctx, env.Client, env.Log)
			return nil
		})
	}
	return nil
}

// ProcessTask implements asynq.Handler.
func (p *Parts) ProcessTask(ctx context.Context, task *asynq.Task) error {
	job, _ := shaper.JobFromContext(ctx)
	return p.senders[job.Queue].ProcessTask(ctx, task)
}

// Close closes the parts' connections.
func (p *Parts) Close() (err error) {
	for _, closer := range p.closers {
		err = errors.Join(err, closer.Close())
	}
	return err
}
