//go:build unix

package e2e

import (
	"fmt"
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/shaper"
)

func BenchmarkRollingQuota(b *testing.B) {
	f := newFleet(b).hire(3, "quotas: [17/30s]")
	f.add(5, shaper.Job{}, "")
	time.Sleep(20 * time.Second)
	f.add(40, shaper.Job{}, "")
	b.ReportMetric(f.drain().most(30*time.Second), "most-in-30s")
}

func BenchmarkStackedLimits(b *testing.B) {
	f := newFleet(b).hire(3, "rate: 10/s, tenant_defaults: {rate: 2/s, quotas: [20/min]}")
	f.together(func() {
		for i := range 10 {
			f.add(25, shaper.Job{Tenant: fmt.Sprint(i)}, "")
		}
	})
	got, bucket, minute := f.drain(), 0.0, 0.0
	for i := range 10 {
		own := got.of(fmt.Sprint(i))
		bucket, minute = max(bucket, own.bucket(2)), max(minute, own.most(time.Minute))
	}
	b.ReportMetric(got.bucket(10), "queue-bucket")
	b.ReportMetric(got[:200].perSecond(), "per-second")
	b.ReportMetric(bucket, "tenant-bucket")
	b.ReportMetric(minute, "tenant-most-in-1min")
}

func BenchmarkWeightsAndETA(b *testing.B) {
	f := newFleet(b).hire(3, "rate: 100/s, tenants: {a: {weight: 3}}")
	f.together(func() {
		f.add(900, shaper.Job{Tenant: "a"}, "")
		f.add(400, shaper.Job{Tenant: "b"}, "")
	})
	asked, etas := time.Now(), map[string]time.Time{}
	for _, id := range []string{"300", "899", "1000", "1299"} {
		info, err := f.client.Job(b.Context(), "q", id)
		expect.OK(b, err)
		etas[id] = info.ETA
	}
	got, worst := f.drain(), 0.0
	for _, a := range got {
		if eta, ok := etas[a.id]; ok {
			worst = max(worst, math.Abs(eta.Sub(a.at).Seconds())/a.at.Sub(asked).Seconds())
		}
	}
	b.ReportMetric(float64(len(got[:1000].of("a")))/float64(len(got[:1000].of("b"))), "share-ratio")
	b.ReportMetric(100*worst, "eta-error-percent")
}

func BenchmarkHighPastLow(b *testing.B) {
	closed := time.Now().UTC().Add(12 * time.Hour)
	for name, policy := range map[string]string{
		"flowing":     "",
		"quota-spent": "quotas: [{limit: 10/day, up_to: low}]",
		"closed":      fmt.Sprintf("hours: {from: %q, to: %q, up_to: low}", closed.Format("15:04"), closed.Add(time.Hour).Format("15:04")),
	} {
		b.Run(name, func(b *testing.B) {
			f := newFleet(b).hire(3, "rate: 100/s, "+policy)
			f.add(100_000, shaper.Job{Priority: shaper.Low}, "")
			b.ReportMetric(millis(f.slowestStart(shaper.Job{Priority: shaper.High})), "slowest-ms")
		})
	}
}

func BenchmarkRetryAfter(b *testing.B) {
	f := newFleet(b).hire(3, "rate: 100/s, throttle_scope: tenant")
	f.setJudge(func(a arrival, header http.Header) int {
		if a.id != "50" || f.ids[a.id] {
			return 0
		}
		header.Set("Retry-After", "10")
		return http.StatusTooManyRequests
	})
	f.together(func() {
		f.add(100, shaper.Job{Tenant: "a"}, "")
		f.add(1200, shaper.Job{Tenant: "b"}, "")
	})
	got := f.drain()
	from := got.answered(http.StatusTooManyRequests)[0].at
	held := got.between(from.Add(100*time.Millisecond), from.Add(10*time.Second))
	b.ReportMetric(float64(len(held.of("a"))), "held-tenant-starts")
	b.ReportMetric(held.of("b").perSecond(), "other-per-second")
}

func BenchmarkProviderAllowsAQuarter(b *testing.B) {
	f := newFleet(b).hire(3, "rate: 200/s, retries: 0")
	tokens, filled := 0.0, time.Time{}
	f.setJudge(func(a arrival, header http.Header) int {
		if tokens, filled = min(50, tokens+50*a.at.Sub(filled).Seconds()), a.at; tokens >= 1 {
			tokens--
			return 0
		}
		header.Set("Retry-After", "1")
		return http.StatusTooManyRequests
	})
	f.add(1500, shaper.Job{}, "")
	got := f.drain()
	b.ReportMetric(100*float64(len(got)-1500)/float64(len(got)), "throttled-percent")
	b.ReportMetric(1500/got.span().Seconds(), "per-second")
}

func BenchmarkOutage(b *testing.B) {
	for name, status := range map[string]int{"503": http.StatusServiceUnavailable, "401": http.StatusUnauthorized} {
		b.Run(name, func(b *testing.B) {
			f := newFleet(b).hire(3, "rate: 500/s, retries: 1")
			f.setJudge(func(arrival, http.Header) int { return status })
			f.add(10_000, shaper.Job{}, "")
			time.Sleep(time.Minute)
			f.setJudge(nil)
			mended := time.Now()
			got := f.drain()
			failed := got.answered(status)
			b.ReportMetric(float64(len(failed)), "failed-requests")
			b.ReportMetric(float64(len(failed.between(failed[0].at.Add(500*time.Millisecond), mended))), "probes")
			b.ReportMetric(got.answered(http.StatusOK)[0].at.Sub(mended).Seconds(), "resumed-s")
		})
	}
}
