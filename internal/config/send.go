package config

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/jobs/aliyun"
	"github.com/spillway-queue/spillway/jobs/httpcall"
	"github.com/spillway-queue/spillway/jobs/logsend"
	"github.com/spillway-queue/spillway/jobs/smtp"
	"github.com/spillway-queue/spillway/jobs/twilio"
	"github.com/spillway-queue/spillway/shaper"
)

// Send names a queue's one sender. It holds secrets, and never leaves the process.
type Send struct {
	HTTP   *httpcall.Config `json:"http"`
	Twilio *twilio.Config   `json:"twilio"`
	Aliyun *aliyun.Config   `json:"aliyun"`
	SMTP   *smtp.Config     `json:"smtp"`
	Asynq  *AsynqTarget     `json:"asynq"`
	Log    *struct{}        `json:"log"`
}

// Sender delivers a queue's jobs.
type Sender interface {
	asynq.Handler
	io.Closer
}

type choice struct {
	key, jobType string
	chosen       bool
	open         func() (Sender, error)
}

func (s Send) chosen(env Env, rate shaper.Rate) []choice {
	return slices.DeleteFunc([]choice{
		{"http", jobs.TypeHTTP, s.HTTP != nil, func() (Sender, error) { return httpcall.New(*s.HTTP) }},
		{"twilio", jobs.TypeSMS, s.Twilio != nil, func() (Sender, error) { return twilio.New(*s.Twilio) }},
		{"aliyun", jobs.TypeSMS, s.Aliyun != nil, func() (Sender, error) { return aliyun.New(*s.Aliyun) }},
		{"smtp", jobs.TypeEmail, s.SMTP != nil, func() (Sender, error) { return smtp.New(*s.SMTP) }},
		{"asynq", "", s.Asynq != nil, func() (Sender, error) { return s.Asynq.open(env, rate) }},
		{"log", "log", s.Log != nil, func() (Sender, error) { return logSender{logsend.New(logsend.Config{Logger: env.Log})}, nil }},
	}, func(c choice) bool { return !c.chosen })
}

func (s Send) open(env Env, rate shaper.Rate) (Sender, error) {
	switch found := s.chosen(env, rate); len(found) {
	case 0:
		return nil, errors.New("want one sender: http, twilio, aliyun, smtp, asynq, or `log: {}` to try things out")
	case 1:
		sender, err := found[0].open()
		return sender, decode.Under(found[0].key, err)
	default:
		return nil, fmt.Errorf("has both %s and %s, but a queue stands for one account", found[0].key, found[1].key)
	}
}

func (s Send) jobType() string {
	return s.chosen(Env{}, shaper.Rate{})[0].jobType
}

type logSender struct{ asynq.Handler }

func (logSender) Close() error { return nil }
