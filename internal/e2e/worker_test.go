//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/shaper"
)

func TestSIGHUPReloadsAGoodConfigAndKeepsTheOldOverABadOne(t *testing.T) {
	t.Parallel()
	f := newFleet(t).hire(1, "rate: 1/h")
	worker := f.workers[0]
	f.add(1, shaper.Job{}, "takes=1s")
	f.add(4, shaper.Job{}, "")
	f.awaitArrivals(t, 1)

	f.configure("rate: ten/s")
	worker.signal(t, syscall.SIGHUP)
	worker.await(t, `spillway.yaml:2: queues.q.rate: is \"ten/s\"`)
	f.configure("rate: 100/s")
	worker.signal(t, syscall.SIGHUP)
	if got := f.drain(); len(got) != 5 {
		t.Errorf("5 jobs made %d requests: the reload interrupted one", len(got))
	}

	f.configure("rate: 1/h")
	worker.signal(t, syscall.SIGHUP)
	expect.Eventually(t, "the rollback", time.Minute, func() bool {
		layers, err := f.client.Policy(t.Context(), "q")
		return err == nil && fmt.Sprint(layers.Effective.Rate) == "1/h"
	})
}

func TestSIGTERMLetsRunningJobsFinish(t *testing.T) {
	t.Parallel()
	f := newFleet(t).hire(1, "concurrency: 2")
	f.add(5, shaper.Job{}, "takes=2s")
	f.awaitArrivals(t, 2)
	f.workers[0].signal(t, syscall.SIGTERM)
	expect.OK(t, f.workers[0].Wait())
	if got := f.counts(); got.Running != 0 || got.Done != len(f.arrivals()) || got.Done+got.Waiting != 5 {
		t.Errorf("counts are %+v after %d requests", got, len(f.arrivals()))
	}
}

func TestAKilledWorkersJobsRunAgain(t *testing.T) {
	t.Parallel()
	f := newFleet(t).hire(1, "retries: 0")
	f.add(3, shaper.Job{}, "takes=2s")
	f.awaitArrivals(t, 3)
	f.workers[0].signal(t, syscall.SIGKILL)
	f.hire(1, "retries: 0").drain()
	if log := f.workers[1].printed(); !strings.Contains(log, "took back jobs") {
		t.Errorf("the new worker does not say what happened:\n%s", log)
	}
}
