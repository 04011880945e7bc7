//go:build unix

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/shaper"
)

func sheetOf(tb testing.TB, rows int) string {
	tb.Helper()
	file, err := os.Create(filepath.Join(tb.TempDir(), "people.csv"))
	expect.OK(tb, err)
	defer file.Close()
	out := bufio.NewWriter(file)
	fmt.Fprintln(out, "phone,name")
	for i := range rows {
		fmt.Fprintf(out, "+86138%08d,Customer %[1]d\n", i)
	}
	expect.OK(tb, out.Flush())
	return file.Name()
}

func (f *fleet) enqueue(args ...string) *process {
	return command(f, "enqueue", append([]string{"--redis", f.redisURL, "--queue=q", "--batch=spring"}, args...)...)
}

func (f *fleet) campaign(sheet, wording string) *process {
	return f.enqueue("--priority=low", "--set=path=/send?id={{.phone}}&tenant="+wording, sheet)
}

// mendedCampaign kills enqueue partway and runs it again. Halfway through delivery
// it cancels, and runs it again with other words. Every recipient must get one message.
func (f *fleet) mendedCampaign(rows int, meanwhile func()) {
	sheet := sheetOf(f, rows)
	f.together(func() {
		first := f.campaign(sheet, "typo")
		for f.counts().Waiting < rows/3 {
			time.Sleep(time.Millisecond)
		}
		first.signal(f, syscall.SIGKILL)
		f.Logf("enqueue was killed after %d of %d rows", f.counts().Waiting, rows)
		expect.OK(f, f.campaign(sheet, "typo").Wait())
		expect.Equal(f, "waiting", f.counts().Waiting, rows)
	})
	meanwhile()
	expect.Eventually(f, "half", 5*time.Minute, func() bool { return f.counts().Done > rows/2 })
	expect.OK(f, f.enqueue("--cancel").Wait())
	expect.OK(f, f.campaign(sheet, "mended").Wait())
	expect.Eventually(f, "the rest", 5*time.Minute, func() bool { return f.counts().Unfinished() == 0 })

	got := f.arrivals().where(func(a arrival) bool { return a.tenant != "" })
	f.Logf("%d got the typo, %d the mended text", len(got.of("typo")), len(got.of("mended")))
	expect.Equal(f, "messages and recipients", []int{len(got), got.delivered()}, []int{rows, rows})
	expect.Equal(f, "any got the mended text", len(got.of("mended")) > 0, true)
}

func TestACampaignSurvivesAKillAndACancel(t *testing.T) {
	t.Parallel()
	newFleet(t).hire(2, "rate: 300/s").mendedCampaign(3000, func() {})
}

func BenchmarkCampaign(b *testing.B) {
	f := newFleet(b).hire(3, "rate: 3000/s")
	f.mendedCampaign(200_000, func() {
		b.ReportMetric(millis(f.slowestStart(shaper.Job{Priority: shaper.High})), "slowest-code-ms")
	})
}

// slowestCommand returns the longest that Redis took over one command during work.
func (f *fleet) slowestCommand(work func()) (slowest time.Duration) {
	rdb := redistest.Connect(f, f.redis.URL())
	expect.OK(f, rdb.Do(f.Context(), "CONFIG", "SET", "slowlog-log-slower-than", "2000", "slowlog-max-len", "100000").Err())
	expect.OK(f, rdb.Do(f.Context(), "SLOWLOG", "RESET").Err())
	work()
	entries, err := rdb.SlowLogGet(f.Context(), -1).Result()
	expect.OK(f, err)
	for _, entry := range entries {
		slowest = max(slowest, entry.Duration)
	}
	return slowest
}

func BenchmarkLargeSheet(b *testing.B) {
	for _, rows := range []int{200_000, 2_000_000} {
		b.Run(strconv.Itoa(rows), func(b *testing.B) {
			f, sheet := newFleet(b), sheetOf(b, rows)
			expect.OK(b, f.client.Declare(b.Context(), "q", shaper.Policy{Type: "sms"}))
			enqueue := f.enqueue("--set=body=Hi {{.name}}, our spring sale starts today.", sheet)
			began, peak := time.Now(), 0.0
			for ; f.counts().Waiting < rows; time.Sleep(100 * time.Millisecond) {
				peak = max(peak, enqueue.peakMB())
			}
			expect.OK(b, enqueue.Wait())
			b.ReportMetric(time.Since(began).Seconds(), "seconds")
			b.ReportMetric(peak, "peak-MB")
			began = time.Now()
			b.ReportMetric(millis(f.slowestCommand(func() { expect.OK(b, f.enqueue("--cancel").Wait()) })), "cancel-slowest-ms")
			b.ReportMetric(time.Since(began).Seconds(), "cancel-seconds")
			expect.Equal(b, "counts", f.counts(), shaper.Counts{Cancelled: rows})
		})
	}
}

var peakMemory = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// peakMB is 0 once the process has ended, and where there is no /proc.
func (p *process) peakMB() float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	if match := peakMemory.FindSubmatch(status); match != nil {
		kib, _ := strconv.ParseFloat(string(match[1]), 64)
		return kib / 1024
	}
	return 0
}

// serve starts a worker with its API, and returns the API's address.
func (f *fleet) serve(policy string) (*process, string) {
	f.configure(policy)
	worker := command(f, "worker", "--config", f.config, "--redis", f.redisURL, "--listen", "127.0.0.1:0")
	worker.await(f, "started")
	return worker, regexp.MustCompile(`http://[\d.:]+`).FindString(worker.printed())
}

func get(tb testing.TB, url string) string {
	tb.Helper()
	response, err := http.Get(url)
	expect.OK(tb, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	expect.OK(tb, err)
	expect.Equal(tb, url, response.StatusCode, http.StatusOK)
	return string(body)
}

func BenchmarkPagesOfALargeQueue(b *testing.B) {
	f := newFleet(b)
	_, url := f.serve("rate: 100/s, tenant_defaults: {rate: 10/s, quotas: [1000/day]}")
	for tenant := range 100_000 {
		f.add(10, shaper.Job{Tenant: fmt.Sprint("t", tenant), Batch: fmt.Sprint("b", tenant%30)}, "")
	}
	slowest, which := time.Duration(0), ""
	for _, path := range []string{
		"/", "/metrics", "/v1/queues", "/v1/queues/q", "/v1/queues/q/tenants", "/v1/queues/q/tenants/t99999", "/v1/queues/q/batches",
		"/v1/queues/q/jobs/999999", "/v1/queues/q/jobs?state=waiting", "/v1/queues/q/jobs?state=dead", "/v1/queues/q/jobs?state=done&tenant=t5",
	} {
		for range 20 {
			began := time.Now()
			if get(b, url+path); time.Since(began) > slowest {
				slowest, which = time.Since(began), path
			}
		}
	}
	b.Log("slowest:", which)
	b.ReportMetric(millis(slowest), "slowest-ms")
}
