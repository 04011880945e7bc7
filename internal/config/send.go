package config

import (
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/jobs/aliyun"
	"github.com/spillway-queue/spillway/jobs/httpcall"
	"github.com/spillway-queue/spillway/jobs/logsend"
	"github.com/spillway-queue/spillway/jobs/smtp"
	"github.com/spillway-queue/spillway/jobs/twilio"
)

// Send names a queue's one sender. It holds secrets, and never leaves the process.
type Send struct {
	HTTP   *httpcall.Config `json:"http"`
	Twilio *twilio.Config   `json:"twilio"`
	Aliyun *aliyun.Config   `json:"aliyun"`
	SMTP   *smtp.Config     `json:"smtp"`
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
	open         func(*slog.Logger) (Sender, error)
}

func (s Send) chosen() (found []choice) {
	for _, c := range []choice{
		{"http", jobs.TypeHTTP, s.HTTP != nil, func(*slog.Logger) (Sender, error) { return httpcall.New(*s.HTTP) }},
		{"twilio", jobs.TypeSMS, s.Twilio != nil, func(*slog.Logger) (Sender, error) { return twilio.New(*s.Twilio) }},
		{"aliyun", jobs.TypeSMS, s.Aliyun != nil, func(*slog.Logger) (Sender, error) { return aliyun.New(*s.Aliyun) }},
		{"smtp", jobs.TypeEmail, s.SMTP != nil, func(*slog.Logger) (Sender, error) { return smtp.New(*s.SMTP) }},
		{"log", "log", s.Log != nil, func(log *slog.Logger) (Sender, error) { return logSender{logsend.New(log)}, nil }},
	} {
		if c.chosen {
			found = append(found, c)
		}
	}
	return found
}

// Open returns the sender. It connects to nothing yet.
func (s Send) Open(log *slog.Logger) (Sender, error) {
	switch found := s.chosen(); len(found) {
	case 0:
		return nil, errors.New("want one sender: http, twilio, aliyun, smtp, or `log: {}` to try things out")
	case 1:
		sender, err := found[0].open(log)
		return sender, decode.Under(found[0].key, err)
	default:
		return nil, fmt.Errorf("has both %s and %s, but a queue stands for one account", found[0].key, found[1].key)
	}
}

func (s Send) jobType() string {
	return s.chosen()[0].jobType
}

type logSender struct{ asynq.Handler }

func (logSender) Close() error { return nil }
