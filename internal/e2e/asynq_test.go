//go:build unix

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/shaper"
)

// betweenAsynqPrograms has a stock asynq client enqueue n tasks, and a stock asynq
// server handle them, with three workers between.
func (f *fleet) betweenAsynqPrograms(n int, meanwhile func()) arrivals {
	f.send = "asynq: {queue: crm-shaped}"
	connection := asynq.RedisClientOpt{Addr: f.redis.Addr()}
	server := asynq.NewServer(connection, asynq.Config{
		Queues: map[string]int{"crm-shaped": 1}, TaskCheckInterval: 10 * time.Millisecond, LogLevel: asynq.ErrorLevel,
	})
	expect.OK(f, server.Start(asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error {
		f.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/?id="+string(task.Payload()), nil))
		return nil
	})))
	defer server.Shutdown()
	client := asynq.NewClient(connection)
	defer client.Close()
	for ; f.nextID < n; f.nextID++ {
		_, err := client.Enqueue(asynq.NewTask("crm:sync", []byte(strconv.Itoa(f.nextID))), asynq.Queue("crm"))
		expect.OK(f, err)
	}

	meanwhile()
	f.hire(3, bridged)
	f.awaitArrivals(f, n)
	inspector := asynq.NewInspector(connection)
	defer inspector.Close()
	expect.Eventually(f, "asynq's queue to empty", 5*time.Minute, func() bool {
		info, err := inspector.GetQueueInfo("crm")
		return err == nil && info.Size == 0
	})
	got := f.drain()
	expect.Equal(f, "handled", len(got), n)
	return got
}

const bridged = "rate: 100/s, intake: {asynq: {queue: crm}}"

func TestUnchangedAsynqProgramsWorkThroughSpillway(t *testing.T) {
	t.Parallel()
	newFleet(t).betweenAsynqPrograms(200, func() {})
}

// asynq takes up to two minutes to give a killed server's tasks to another.
func BenchmarkKilledIntake(b *testing.B) {
	f := newFleet(b)
	got := f.betweenAsynqPrograms(15_000, func() {
		expect.OK(b, f.client.Declare(b.Context(), "q", shaper.Policy{}))
		expect.OK(b, f.client.Pause(b.Context(), "q"))
		f.configure(bridged)
		for kill := 1; kill <= 5; kill++ {
			worker := command(b, "worker", "--config", f.config, "--redis", f.redisURL, "--listen", "off")
			for f.counts().Waiting < 1000*kill {
				time.Sleep(time.Millisecond)
			}
			worker.signal(b, syscall.SIGKILL)
		}
		inspector := asynq.NewInspector(asynq.RedisClientOpt{Addr: f.redis.Addr()})
		defer inspector.Close()
		info, err := inspector.GetQueueInfo("crm")
		expect.OK(b, err)
		b.ReportMetric(float64(info.Active), "unacknowledged")
		b.ReportMetric(float64(info.Size+f.counts().Waiting-f.nextID), "of-which-stored")
		time.Sleep(10 * time.Second) // until the killed no longer count as live
		expect.OK(b, f.client.Resume(b.Context(), "q"))
	})
	b.ReportMetric(got.perSecond(), "per-second")
	b.ReportMetric(got.bucket(100), "bucket")
}

func TestThreeWorkersEnqueueEachTickOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t).hire(3, `schedules: {beat: {cron: "* * * * * *", payload: {path: "/?id=beat"}}}`)
	f.awaitArrivals(t, 4)
	for _, worker := range f.workers {
		worker.signal(t, syscall.SIGTERM)
		expect.OK(t, worker.Wait())
	}
	page, err := f.client.List(t.Context(), "q", shaper.Filter{State: shaper.Done})
	expect.OK(t, err)
	ticks := map[string]bool{}
	for _, job := range page.Jobs {
		ticks[job.ID] = true
	}
	expect.Equal(t, fmt.Sprint("requests for the ticks ", ticks), len(f.arrivals()), len(ticks))
}
