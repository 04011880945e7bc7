// Package metrics reports Spillway's queues to Prometheus.
//
//	collector := metrics.New(client)
//	prometheus.MustRegister(collector)
//	worker, err := shaper.NewWorker(client, shaper.WorkerConfig{Observe: collector.Observe, …})
//
// Series named spillway_worker_* count this process's attempts: sum them over
// workers. Those named spillway_queue_* are read from Redis, so every worker
// reports the same: take their max. No series has a tenant label.
package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway-queue/spillway/shaper"
)

const scrapeTimeout = 2 * time.Second

// Collector is a prometheus.Collector.
type Collector struct {
	client                         *shaper.Client
	attempts, handbacks, lostLease *prometheus.CounterVec
	waited, ran                    *prometheus.HistogramVec
}

// New returns a collector for all the queues that client can see.
func New(client *shaper.Client) *Collector {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "spillway_worker_" + name, Help: help}, append([]string{"queue"}, labels...))
	}
	histogram := func(name, help string, buckets ...float64) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "spillway_worker_" + name, Help: help, Buckets: buckets}, []string{"queue"})
	}
	return &Collector{
		client:    client,
		attempts:  counter("attempts_total", "Attempts that have ended, by outcome.", "outcome"),
		handbacks: counter("handbacks_total", "Jobs handed back unsent because their slot was missed."),
		lostLease: counter("lost_leases_total", "Attempts that ended after their lease had passed to another worker."),
		waited:    histogram("wait_seconds", "Time from being due to starting.", .005, .025, .1, .5, 1, 5, 15, 60, 300, 900, 3600, 21600, 86400),
		ran:       histogram("run_seconds", "Time that a handler took.", .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 120),
	}
}

// Observe is for shaper.WorkerConfig.Observe.
func (c *Collector) Observe(e shaper.Event) {
	if e.Outcome == shaper.OutcomeReturned {
		c.handbacks.WithLabelValues(e.Queue).Inc()
		return
	}
	c.attempts.WithLabelValues(e.Queue, string(e.Outcome)).Inc()
	if e.LeaseLost {
		c.lostLease.WithLabelValues(e.Queue).Inc()
	}
	if e.Outcome != shaper.OutcomeCrashed { // another worker's attempt, of unknown length
		c.waited.WithLabelValues(e.Queue).Observe(e.Waited.Seconds())
		c.ran.WithLabelValues(e.Queue).Observe(e.Ran.Seconds())
	}
}

func (c *Collector) own() []prometheus.Collector {
	return []prometheus.Collector{c.attempts, c.handbacks, c.lostLease, c.waited, c.ran}
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, collector := range c.own() {
		collector.Describe(out)
	}
	for _, desc := range queueDescs {
		out <- desc
	}
}

// Collect implements prometheus.Collector. With Redis out of reach it still reports
// the worker's series, and spillway_redis_up as 0.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	names, err := c.client.Queues(ctx)
	for _, name := range names {
		c.startAtZero(name)
		if info, queueErr := c.client.Queue(ctx, name); queueErr == nil {
			collectQueue(out, info)
		} else {
			err = queueErr
		}
	}
	out <- prometheus.MustNewConstMetric(redisUp, prometheus.GaugeValue, number(err == nil))
	for _, collector := range c.own() {
		collector.Collect(out)
	}
}

// startAtZero makes a counter's first increase visible to rate().
func (c *Collector) startAtZero(queue string) {
	for _, outcome := range []shaper.Outcome{
		shaper.OutcomeDone, shaper.OutcomeFailed, shaper.OutcomePermanent, shaper.OutcomeDeferred, shaper.OutcomeThrottled,
		shaper.OutcomeBroken, shaper.OutcomeRevoked, shaper.OutcomeInterrupted, shaper.OutcomeCrashed,
	} {
		c.attempts.WithLabelValues(queue, string(outcome))
	}
	c.handbacks.WithLabelValues(queue)
	c.lostLease.WithLabelValues(queue)
	c.waited.WithLabelValues(queue)
	c.ran.WithLabelValues(queue)
}
