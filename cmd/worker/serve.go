package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/spillway-queue/spillway/internal/api"
	"github.com/spillway-queue/spillway/internal/dashboard"
)

const defaultListen = "127.0.0.1:7480"

// serve starts the HTTP server. Only an address that someone chose has to be free,
// so that several workers can start on one machine.
func (a *app) serve(ctx context.Context) (stop func(), err error) {
	chosen := cmp.Or(a.Listen, a.config.Listen)
	if chosen == "off" {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(chosen, defaultListen))
	if err != nil && chosen == "" {
		a.log.Warn("not serving HTTP; give --listen to choose another address", "error", err)
		return func() {}, nil
	} else if err != nil {
		return nil, err
	}
	server := &http.Server{
		Handler: a.routes(), ErrorLog: slog.NewLogLogger(a.log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: 2 * time.Minute,
		IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			a.log.Error("stopped serving HTTP", "error", err)
		}
	}()
	a.log.Info("listening", "url", "http://"+listener.Addr().String())
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	}, nil
}

func (a *app) routes() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(a.metrics, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return api.New(api.Config{
		Client: a.client, Tokens: func() api.Tokens { return *a.tokens.Load() }, Ready: a.crew.ready,
		Metrics: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), Dashboard: dashboard.New(), Logger: a.log,
	})
}

// useTokens never leaves an address that others can reach without any.
func (a *app) useTokens(tokens api.Tokens) error {
	address := cmp.Or(a.Listen, a.config.Listen, defaultListen)
	if len(tokens) == 0 && address != "off" && !api.IsLoopback(address) {
		return fmt.Errorf("listening on %s would let in anyone who can reach it: add tokens to the config, or listen on 127.0.0.1", address)
	}
	a.tokens.Store(&tokens)
	return nil
}
