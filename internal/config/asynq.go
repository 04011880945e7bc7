package config

import (
	"cmp"
	"errors"
	"io"
	"math"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/redisconn"
	"github.com/spillway-queue/spillway/jobs/asynqbridge"
	"github.com/spillway-queue/spillway/shaper"
)

// AsynqQueue is a queue of asynq's.
type AsynqQueue struct {
	Queue string `json:"queue"`
	// Redis is the worker's own unless set.
	Redis string `json:"redis"`
}

// AsynqTarget is `send: {asynq: …}`.
type AsynqTarget struct {
	AsynqQueue
	MaxPending int  `json:"max_pending"`
	Retries    *int `json:"retries"`
}

// Intake is where a queue takes jobs from, beside enqueueing.
type Intake struct {
	Asynq *struct {
		AsynqQueue
		Concurrency int `json:"concurrency"`
	} `json:"asynq"`
}

func (a AsynqQueue) connect(own string) (redis.UniversalClient, error) {
	if strings.TrimSpace(a.Queue) == "" {
		return nil, decode.Errorf("queue", "is missing")
	}
	rdb, err := redisconn.New(cmp.Or(a.Redis, own))
	return rdb, decode.Under("redis", err)
}

func (a AsynqTarget) open(env Env, rate shaper.Rate) (Sender, error) {
	rdb, err := a.connect(env.Redis)
	if err != nil {
		return nil, err
	}
	if a.MaxPending == 0 && rate.Validate() == nil {
		// An idle asynq server may sleep for a second and a half.
		a.MaxPending = max(10, int(math.Ceil(2*rate.PerSecond())))
	}
	sender, err := asynqbridge.NewSender(rdb, asynqbridge.SenderConfig{Queue: a.Queue, MaxPending: a.MaxPending, Retries: a.Retries})
	if err != nil {
		return nil, errors.Join(err, rdb.Close())
	}
	return struct {
		*asynqbridge.Sender
		io.Closer
	}{sender, rdb}, nil
}

// openIntake gives tasks the type that the queue's sender takes, if it takes only one.
func (q Queue) openIntake(name string, env Env) (*asynqbridge.Intake, io.Closer, error) {
	from := q.Intake.Asynq
	if q.Send.Asynq != nil && q.Send.Asynq.AsynqQueue == from.AsynqQueue {
		return nil, nil, decode.Errorf("queue", "is also where send puts the jobs, so they would go round for ever")
	}
	rdb, err := from.connect(env.Redis)
	if err != nil {
		return nil, nil, err
	}
	config := asynqbridge.IntakeConfig{From: from.Queue, To: name, Concurrency: from.Concurrency, Logger: env.Log}
	if q.Send.Asynq == nil && q.Send.Log == nil {
		config.Type = q.policy().Type
	}
	intake, err := asynqbridge.NewIntake(rdb, env.Client, config)
	if err != nil {
		return nil, nil, errors.Join(err, rdb.Close())
	}
	return intake, rdb, nil
}
