package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway-queue/spillway/shaper"
)

var (
	redisUp = prometheus.NewDesc("spillway_redis_up", "Whether this scrape could read every queue.", nil, nil)

	jobs       = queueDesc("jobs", "Jobs now in each state.", "state")
	finished   = queueDesc("finished_total", "Jobs that have ended done, expired or cancelled.", "state")
	started    = queueDesc("started_cost_total", "Cost of attempts, each counted when it ends.")
	oldest     = queueDesc("oldest_wait_seconds", "About how long the longest-waiting job has waited.")
	drain      = queueDesc("drain_seconds", "Estimated time until the last waiting job starts. Absent when it cannot be told.")
	configured = queueDesc("configured_rate", "The policy's rate, in cost per second. Absent with no limit.")
	effective  = queueDesc("effective_rate", "The rate allowed now, after any pause or hold. Absent with no limit.")
	quotaUsed  = queueDesc("quota_used", "What is used of a quota of the queue.", "quota")
	quotaLimit = queueDesc("quota_limit", "The size of a quota of the queue.", "quota")
	hold       = queueDesc("hold", "1 for the kind of hold that the queue is under.", "kind")
	probing    = queueDesc("circuit_open", "Whether only probes go out.")
	held       = queueDesc("held_tenants", "Tenants that are backing off from their provider.")
	paused     = queueDesc("paused", "Whether the queue is paused.")
	tenants    = queueDesc("tenants", "Tenants with waiting jobs.")
	workers    = queueDesc("workers", "Live workers.")

	queueDescs = []*prometheus.Desc{
		redisUp, jobs, finished, started, oldest, drain, configured, effective, quotaUsed, quotaLimit, hold, probing, held, paused, tenants, workers,
	}
)

func queueDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("spillway_queue_"+name, help, append([]string{"queue"}, labels...), nil)
}

func number(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}

func collectQueue(out chan<- prometheus.Metric, q shaper.QueueInfo) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{q.Name}, labels...)...)
	}
	for state, n := range map[shaper.State]int{
		shaper.Scheduled: q.Counts.Scheduled, shaper.Waiting: q.Counts.Waiting, shaper.Running: q.Counts.Running, shaper.Dead: q.Counts.Dead,
	} {
		gauge(jobs, float64(n), string(state))
	}
	for state, n := range map[shaper.State]int{shaper.Done: q.Counts.Done, shaper.Expired: q.Counts.Expired, shaper.Cancelled: q.Counts.Cancelled} {
		out <- prometheus.MustNewConstMetric(finished, prometheus.CounterValue, float64(n), q.Name, string(state))
	}
	out <- prometheus.MustNewConstMetric(started, prometheus.CounterValue, float64(q.Started), q.Name)

	gauge(oldest, q.OldestWait.Seconds())
	gauge(paused, number(q.Paused))
	gauge(tenants, float64(q.Tenants))
	gauge(held, float64(q.HeldTenants))
	gauge(workers, float64(q.Workers))
	gauge(probing, number(q.Hold != nil && q.Hold.Probing))
	for _, kind := range []shaper.HoldKind{shaper.HoldThrottled, shaper.HoldBroken, shaper.HoldFailing, shaper.HoldWarmUp} {
		gauge(hold, number(q.Hold != nil && q.Hold.Kind == kind), string(kind))
	}
	if q.TimeToDrain != nil {
		gauge(drain, q.TimeToDrain.Seconds())
	}
	if q.PerSecond > 0 {
		gauge(configured, q.PerSecond)
	}
	if rate, limited := q.EffectiveRate(); limited {
		gauge(effective, rate)
	}
	seen := map[string]bool{} // a policy may list a quota twice
	for _, usage := range q.Limits {
		if usage.Kind == shaper.LimitQuota && !seen[usage.Limit] {
			seen[usage.Limit] = true
			gauge(quotaUsed, float64(usage.Used), usage.Limit)
			gauge(quotaLimit, float64(usage.Size), usage.Limit)
		}
	}
}
