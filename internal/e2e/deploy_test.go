//go:build unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/shaper"
)

func TestPromtoolAcceptsTheMetricsAndTheAlerts(t *testing.T) {
	t.Parallel()
	needs(t, "promtool")
	_, url := newFleet(t).serve("rate: 100/s, quotas: [5/h]")
	for _, args := range []string{"check metrics", "check rules ../../deploy/alerts.yaml", "test rules ../../deploy/alerts_test.yaml"} {
		check := exec.Command("promtool", strings.Fields(args)...)
		check.Stdin = strings.NewReader(get(t, url+"/metrics"))
		if output, err := check.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", args, err, output)
		}
	}
}

func TestEveryMetricThatTheAlertsAndGrafanaUseExists(t *testing.T) {
	t.Parallel()
	_, url := newFleet(t).serve("rate: 100/s, quotas: [5/h]")
	scrape := get(t, url+"/metrics")
	for _, file := range []string{"alerts.yaml", "grafana.json"} {
		text, err := os.ReadFile("../../deploy/" + file)
		expect.OK(t, err)
		names := regexp.MustCompile(`spillway_\w+`).FindAllString(string(text), -1)
		expect.Equal(t, file+" names metrics", len(names) > 0, true)
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^` + name + `[{ ]`).MatchString(scrape) {
				t.Errorf("%s uses %s, which a worker does not report", file, name)
			}
		}
	}
}

func TestRedisTakesTheShippedConfigWithoutAWarning(t *testing.T) {
	t.Parallel()
	here, err := os.Getwd()
	expect.OK(t, err)
	worker, _ := fleetOn(t, redistest.NewProcess(t, nil, "--include", here+"/../../deploy/redis.conf").URL()).serve("")
	expect.Lacks(t, worker.printed(), "WRN")
	worker, _ = newFleet(t).serve("")
	expect.Contains(t, worker.printed(), "WRN Redis will lose jobs")
}

// BenchmarkBackToBase shows that a million jobs leave nothing behind.
func BenchmarkBackToBase(b *testing.B) {
	f := newFleet(b)
	worker, url := f.serve("concurrency: 64, retention: 5s, tenant_defaults: {rate: 100/s, quotas: [100/10s]}")
	report := func(when string) {
		time.Sleep(150 * time.Second) // tenants linger for one minute, and Go collects every two
		scrape := get(b, url+"/metrics")
		for unit, metric := range map[string]string{"goroutines": "go_goroutines", "heap-bytes": "go_memstats_heap_alloc_bytes"} {
			value, _ := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + metric + ` (.*)`).FindStringSubmatch(scrape)[1], 64)
			b.ReportMetric(value, when+"-"+unit)
		}
		keys, err := f.redis.Do("DBSIZE").Float64()
		expect.OK(b, err)
		b.ReportMetric(keys, when+"-keys")
	}
	report("before")
	for tenant := range 100_000 {
		f.add(10, shaper.Job{Tenant: fmt.Sprint(tenant)}, "")
	}
	f.drain()
	b.ReportMetric(worker.peakMB(), "peak-MB")
	report("after")
}
