//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/shaper"
)

// Each benchmark is one scenario with three workers: run them with -benchtime 1x.

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

const nginxConfig = `daemon off; master_process off; pid nginx.pid; error_log stderr notice; events {}
http {
  access_log access.log;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  limit_req_zone $server_port zone=provider:1m rate=100r/s;
  server {
    listen 127.0.0.1:%d;
    location / { limit_req zone=provider burst=3 nodelay; limit_req_status 429; proxy_pass %s; }
  }
}`

func BenchmarkBehindNginx(b *testing.B) {
	needs(b, "nginx")
	f, dir := newFleet(b), b.TempDir()
	port, err := redistest.FreePort()
	expect.OK(b, err)
	expect.OK(b, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, port, f.baseURL), 0o600))
	launch(b, "nginx", "-p", dir, "-c", "nginx.conf").await(b, "getrlimit")
	f.baseURL = "http://127.0.0.1:" + strconv.Itoa(port)
	f.hire(3, "rate: 100/s").together(func() {
		for range 150 {
			f.add(1, shaper.Job{}, "flaky")
			f.add(9, shaper.Job{}, "")
		}
		f.add(300, shaper.Job{}, "") // so that the last retries are part of the backlog
	})
	got := f.drain()
	log, err := os.ReadFile(filepath.Join(dir, "access.log"))
	expect.OK(b, err)
	b.ReportMetric(float64(strings.Count(string(log), `" 429 `)), "refused")
	b.ReportMetric(float64(strings.Count(string(log), "\n")), "requests")
	b.ReportMetric(got.perSecond(), "per-second")
	b.ReportMetric(got.bucket(100), "bucket")
}

func BenchmarkBurst(b *testing.B) {
	f := newFleet(b).hire(3, "rate: 50/s, burst: 20")
	f.add(30, shaper.Job{}, "")
	f.drain()
	time.Sleep(2 * time.Second)
	f.add(120, shaper.Job{}, "")
	got := f.drain()[30:]
	b.ReportMetric(millis(got[:20].span()), "first-20-ms")
	b.ReportMetric(millis(got[:21].span()), "21st-ms")
	b.ReportMetric(1000/got[20:].perSecond(), "gap-ms")
	b.ReportMetric(got[20:].bucket(50), "bucket-after")
}

func BenchmarkRate(b *testing.B) {
	for _, c := range []struct {
		rate      string
		jobs      int
		roundTrip time.Duration
	}{{"1/min", 3, 0}, {"1/s", 11, 0}, {"100/s", 1000, 0}, {"2000/s", 20_000, 0}, {"100/s", 1000, 50 * time.Millisecond}} {
		b.Run(fmt.Sprint(strings.Replace(c.rate, "/", "-per-", 1), "+", c.roundTrip), func(b *testing.B) {
			f := newFleet(b)
			if c.roundTrip > 0 {
				link := newLink(b, f.redis.Addr())
				link.delay(c.roundTrip)
				f.redisURL = link.url()
			}
			f.hire(3, "rate: "+c.rate).together(func() { f.add(c.jobs, shaper.Job{}, "") })
			rate, _ := shaper.ParseRate(c.rate)
			got := f.drain()
			b.ReportMetric(100*got.perSecond()/rate.PerSecond(), "percent")
			b.ReportMetric(got.bucket(rate.PerSecond()), "bucket")
		})
	}
}

// slowestStart enqueues 20 jobs one by one, and returns the longest wait of any.
func (f *fleet) slowestStart(job shaper.Job) (slowest time.Duration) {
	for range 20 {
		id, began := strconv.Itoa(f.nextID), time.Now()
		f.add(1, job, "")
		var got arrivals
		expect.Eventually(f, "the job", time.Minute, func() bool {
			got = f.arrivals().where(func(a arrival) bool { return a.id == id })
			return len(got) > 0
		})
		slowest = max(slowest, got[0].at.Sub(began))
	}
	return slowest
}

func BenchmarkPastABacklog(b *testing.B) {
	f := newFleet(b).hire(3, "rate: 100/s")
	f.add(100_000, shaper.Job{Tenant: "bulk"}, "")
	b.ReportMetric(millis(f.slowestStart(shaper.Job{Tenant: "other"})), "slowest-ms")
}

func BenchmarkOrder(b *testing.B) {
	f := newFleet(b).hire(3, "rate: 20/s, retries: 0")
	f.add(200, shaper.Job{}, "")
	misplaced := 0.0
	for i, a := range f.drain() {
		if a.id != strconv.Itoa(i) {
			misplaced++
		}
	}
	b.ReportMetric(misplaced, "out-of-order")
}

func BenchmarkFrozenWorkers(b *testing.B) {
	f := newFleet(b).hire(3, "rate: 100/s")
	f.add(700, shaper.Job{}, "")
	for _, arrived := range []int{100, 300, 500} {
		f.awaitArrivals(b, arrived)
		for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT} {
			for _, worker := range f.workers {
				worker.signal(b, signal)
			}
			if signal == syscall.SIGSTOP {
				time.Sleep(2 * time.Second)
			}
		}
	}
	got := f.drain()
	b.ReportMetric(got.bucket(100), "bucket")
	b.ReportMetric(float64(len(got)-700), "duplicates")
}

func BenchmarkKilledWorkers(b *testing.B) {
	f := newFleet(b).hire(3, "rate: 100/s")
	f.add(2200, shaper.Job{}, "takes=1s")
	f.awaitArrivals(b, 200)
	for _, worker := range f.workers[:2] {
		worker.signal(b, syscall.SIGKILL)
	}
	killed, last := time.Now(), time.Now()
	got := f.drain()
	for _, a := range got {
		if id, _ := strconv.Atoi(a.id); id < len(got.between(time.Time{}, killed))+5 {
			last = a.at
		}
	}
	b.ReportMetric(last.Sub(killed).Seconds(), "recovery-s")
	b.ReportMetric(float64(len(got)-2200), "ran-again")
	b.ReportMetric(got.bucket(100), "bucket")
}
