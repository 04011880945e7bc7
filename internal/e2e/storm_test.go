//go:build unix

package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/shaper"
)

var (
	long = flag.Bool("long", false, "run each storm for 100,000 jobs and 50 faults")
	seed = flag.Uint64("seed", 1, "the seed of the storms' faults")
)

const (
	stormWorkers = 3
	stormSlots   = 16
	// margin allows for a job's run and report around a fault, on a busy machine.
	margin = 3 * time.Second
)

// storm is a fleet under faults, with a ledger of what was acknowledged.
type storm struct {
	*fleet
	topology  redistest.Topology
	links     []link // on a single server: one for each worker, and the producer's last
	clockFile string
	random    *rand.Rand
	rate      int
	onUnknown shaper.OnUnknown

	acknowledged atomic.Int64 // the ids below it
	refusedFull  atomic.Int64
	struck       []strike
}

// fault breaks something, and mends it.
type fault struct {
	name string
	// rewinds means that Redis may lose writes or its clock, and with them limits.
	rewinds bool
	// ofWorker means that only the worker it is given may double a job.
	ofWorker bool
	run      func(s *storm, worker int)
}

type strike struct {
	fault
	worker   int
	from, to time.Time
	doubled  int
}

func newStorm(t *testing.T, topology redistest.Topology, onUnknown shaper.OnUnknown) *storm {
	t.Helper()
	s := &storm{fleet: fleetOn(t, topology.URL), topology: topology, random: rand.New(rand.NewPCG(*seed, 0)), rate: 100, onUnknown: onUnknown}
	if *long {
		s.rate = 400
	}
	expect.OK(t, os.WriteFile(s.config, fmt.Appendf(nil, `
slots: %d
queues:
  q:
    rate: %d/s
    on_unknown: %s
    tenant_defaults: {quotas: [1000000/day]}
    send: {http: {base_url: "%s/${WORKER}"}}`, stormSlots, s.rate, onUnknown, s.url), 0o600))
	s.workers = make([]*process, stormWorkers)
	return s
}

func (s *storm) urlFor(party int) string {
	if s.links == nil {
		return s.redisURL
	}
	return s.links[party].url()
}

func (s *storm) startWorker(i int) {
	s.workers[i] = launch(s, "env", fmt.Sprint("WORKER=", i), binary(s, "worker"), "--config", s.config, "--redis", s.urlFor(i), "--listen", "off")
}

// blow strikes with each fault in a random order, round after round in a long run.
func (s *storm) blow(faults ...fault) {
	for i := range s.workers {
		s.startWorker(i)
	}
	producer, err := shaper.NewClient(redistest.Connect(s, s.urlFor(stormWorkers)), shaper.Config{Replicas: 1})
	expect.OK(s, err)
	var producing sync.WaitGroup
	var enough atomic.Bool
	producing.Go(func() {
		for !enough.Load() && s.Context().Err() == nil {
			s.produce(producer)
		}
	})
	s.Cleanup(producing.Wait)

	s.awaitArrivals(s, s.rate)
	for len(s.struck) == 0 || (*long && (len(s.struck) < 50 || s.acknowledged.Load() < 100_000)) {
		for _, i := range s.random.Perm(len(faults)) {
			strike := strike{fault: faults[i], worker: s.random.IntN(stormWorkers), from: time.Now()}
			strike.run(s, strike.worker)
			strike.to = time.Now()
			s.struck = append(s.struck, strike)
			s.awaitArrivals(s, s.count()+s.rate*(1+s.random.IntN(3))) // sending resumes unaided
		}
	}
	enough.Store(true)
	producing.Wait()
	expect.Eventually(s, "the queue to drain", 3*time.Minute, func() bool {
		info, err := s.client.Queue(s.Context(), "q")
		return err == nil && info.Counts.Unfinished() == 0
	})
	s.audit()
}

// awaitBacklog comes before a fault that stops the producer.
func (s *storm) awaitBacklog() {
	expect.Eventually(s, "a backlog", time.Minute, func() bool {
		info, err := s.client.Queue(s.Context(), "q")
		return err == nil && info.Counts.Waiting > 2*s.rate
	})
}

// produce tops up the backlog. It sends jobs again until they are acknowledged, and
// never after.
func (s *storm) produce(client *shaper.Client) {
	first := int(s.acknowledged.Load())
	if first > s.count()+5*s.rate {
		time.Sleep(10 * time.Millisecond)
		return
	}
	batch := make([]shaper.Job, s.rate/2)
	for i := range batch {
		id := first + i
		query := "takes=20ms"
		if id%25 == 0 && s.onUnknown == shaper.UnknownRetry {
			query = "flaky"
		}
		job, _ := jobs.HTTP{Path: fmt.Sprintf("/send?id=%d&%s", id, query)}.Job("q")
		job.ID, job.Tenant, job.Delay = strconv.Itoa(id), strconv.Itoa(id%13), time.Duration(id%10/9)*time.Second
		batch[i] = job
	}
	for s.Context().Err() == nil {
		ctx, cancel := context.WithTimeout(s.Context(), 2*time.Second)
		_, err := client.EnqueueMany(ctx, batch)
		if cancel(); err == nil {
			s.acknowledged.Add(int64(len(batch)))
			return
		} else if errors.Is(err, shaper.ErrRedisFull) {
			s.refusedFull.Add(1)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (s *storm) audit() {
	got, deliveries := s.arrivals(), map[string]arrivals{}
	for _, a := range got.answered(http.StatusOK) {
		deliveries[a.id] = append(deliveries[a.id], a)
	}
	var ledger shaper.Counts
	for i := range int(s.acknowledged.Load()) {
		job, err := s.client.Job(s.Context(), "q", strconv.Itoa(i))
		switch copies := deliveries[job.ID]; {
		case err != nil:
			s.Fatalf("job %d was acknowledged: %v", i, err)
		case job.State == shaper.Dead && s.onUnknown == shaper.UnknownDead && len(copies) < 2:
			ledger.Dead++
		case job.State == shaper.Done && len(copies) > 0 && (len(copies) == 1 || s.onUnknown == shaper.UnknownRetry):
			ledger.Done++
			for _, early := range copies[:len(copies)-1] {
				s.blame(early)
			}
		default:
			s.Errorf("job %d is %s after %d deliveries: %+v", i, job.State, len(copies), job.Failures)
		}
	}
	expect.Equal(s, "counts", s.counts(), ledger)
	s.Logf("%d jobs, %d faults: %d done, %d dead; the receiver needed a bucket of %.1f at %d/s",
		s.acknowledged.Load(), len(s.struck), ledger.Done, ledger.Dead, s.checkRate(got), s.rate)
	s.logFaults(got)
}

// blame finds the nearest fault at which a job that came again was in flight.
func (s *storm) blame(early arrival) {
	blamed, nearest := -1, margin
	for i, strike := range s.struck {
		most := stormWorkers * stormSlots
		switch {
		case strike.rewinds:
			most = int(s.acknowledged.Load())
		case strike.ofWorker && early.worker == fmt.Sprint("/", strike.worker):
			most = stormSlots
		case strike.ofWorker:
			most = 0
		}
		if distance := max(strike.from.Sub(early.at), early.at.Sub(strike.to)); distance < nearest && strike.doubled < most {
			blamed, nearest = i, distance
		}
	}
	if blamed < 0 {
		s.Errorf("job %s came twice, and no fault explains it: %+v", early.id, early)
		return
	}
	s.struck[blamed].doubled++
}

// checkRate allows for the slack, and for every job in flight arriving at once,
// which keeps the check true however slow the machine is.
func (s *storm) checkRate(got arrivals) (bucket float64) {
	var from time.Time
	for _, strike := range append(slices.Clone(s.struck), strike{fault: fault{rewinds: true}, from: time.Now()}) {
		if strike.rewinds {
			bucket, from = max(bucket, got.between(from, strike.from).bucket(float64(s.rate))), strike.to
		}
	}
	if most := 1 + 0.02*float64(s.rate) + stormWorkers*stormSlots; bucket > most {
		s.Errorf("the receiver needed a bucket of %.1f, want at most %.1f", bucket, most)
	}
	return bucket
}

func (s *storm) logFaults(got arrivals) {
	type sum struct {
		strikes, doubled int
		pause            time.Duration
	}
	sums := map[string]sum{}
	for _, strike := range s.struck {
		total := sums[strike.name]
		total.strikes, total.doubled = total.strikes+1, total.doubled+strike.doubled
		for i, a := range got[1:] {
			if a.at.After(strike.from) && got[i].at.Before(strike.to) {
				total.pause = max(total.pause, a.at.Sub(got[i].at))
			}
		}
		sums[strike.name] = total
	}
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		s.Logf("%-28s %2d times, %3d duplicates, longest pause %4.1fs", name, sums[name].strikes, sums[name].doubled, sums[name].pause.Seconds())
	}
}
