//go:build unix

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/shaper"
)

const (
	queueKey  = "spillway:{q}:queue"
	pastLease = 19 * time.Second
)

func freeze(name string, span time.Duration) fault {
	return fault{name: name, ofWorker: true, run: func(s *storm, worker int) {
		s.workers[worker].signal(s, syscall.SIGSTOP)
		time.Sleep(span)
		s.workers[worker].signal(s, syscall.SIGCONT)
	}}
}

func stepClock(name string, step int) fault {
	return fault{name: name, rewinds: true, run: func(s *storm, _ int) {
		var offset int
		text, _ := os.ReadFile(s.clockFile)
		_, _ = fmt.Sscan(string(text), &offset)
		expect.OK(s, os.WriteFile(s.clockFile+".new", fmt.Appendf(nil, "%+d\n", offset+step), 0o600))
		expect.OK(s, os.Rename(s.clockFile+".new", s.clockFile))
		expect.Eventually(s, "the clock to step", time.Minute, func() bool {
			info, err := s.client.Queue(s.Context(), "q")
			return err == nil && (time.Until(info.At)-time.Duration(offset+step)*time.Second).Abs() < 2*time.Second
		})
	}}
}

// onLinks spoils every link for a while.
func onLinks(name string, spoil func(link)) fault {
	return fault{name: name, run: func(s *storm, _ int) {
		for _, l := range s.links {
			spoil(l)
			defer l.mend()
		}
		time.Sleep(2 * time.Second)
	}}
}

var (
	killWorker = fault{name: "worker killed", ofWorker: true, run: func(s *storm, worker int) {
		s.workers[worker].signal(s, syscall.SIGKILL)
		s.startWorker(worker)
		s.workers[worker].await(s, "started")
	}}
	freezeBriefly   = freeze("worker frozen for 2s", 2*time.Second)
	freezePastLease = freeze("worker frozen past its lease", pastLease)
	cutOff          = fault{name: "worker cut off past its lease", ofWorker: true, run: func(s *storm, worker int) {
		s.links[worker].cut()
		time.Sleep(pastLease)
		s.links[worker].mend()
	}}
	loseReplies  = onLinks("replies lost", link.loseReplies)
	delayReplies = onLinks("replies delayed", func(l link) { l.delay(400 * time.Millisecond) })

	restartRedis = fault{name: "Redis killed", run: func(s *storm, _ int) {
		s.topology.Nodes[0].Kill()
		time.Sleep(time.Second)
		s.topology.Nodes[0].Restart(s)
		expect.OK(s, s.topology.Nodes[1].AwaitReplica())
	}}
	fillRedis = fault{name: "Redis full", run: func(s *storm, _ int) {
		s.awaitBacklog()
		master, refused := s.topology.Masters(queueKey)[0], s.refusedFull.Load()
		expect.OK(s, master.Do("CONFIG", "SET", "maxmemory", 1).Err())
		s.awaitArrivals(s, s.count()+s.rate)
		expect.Eventually(s, "a refusal", time.Minute, func() bool { return s.refusedFull.Load() > refused })
		expect.OK(s, master.Do("CONFIG", "SET", "maxmemory", 0).Err())
	}}
	failOver = fault{name: "failover", rewinds: true, run: func(s *storm, _ int) {
		s.awaitBacklog()
		master := s.topology.Masters(queueKey)[0]
		master.Kill()
		time.Sleep(time.Second)
		s.awaitArrivals(s, s.count()+s.rate) // with the old master still down
		master.Restart(s)
		expect.OK(s, master.AwaitReplica())
	}}
	migrateSlot = fault{name: "slot migration", run: (*storm).migrate}
)

// migrate moves the queue's slot as redis-cli does, a few keys at a time.
func (s *storm) migrate(int) {
	masters := s.topology.Masters(queueKey)
	from, to := masters[0], masters[1]
	slot := from.Do("CLUSTER", "KEYSLOT", queueKey).Val()
	ip, port, _ := net.SplitHostPort(to.Addr())
	expect.OK(s, to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.ID()).Err())
	expect.OK(s, from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.ID()).Err())
	for {
		keys, err := from.Do("CLUSTER", "GETKEYSINSLOT", slot, 200).Slice()
		if expect.OK(s, err); len(keys) == 0 {
			break
		}
		expect.OK(s, from.Do(append([]any{"MIGRATE", ip, port, "", 0, 60_000, "KEYS"}, keys...)...).Err())
		time.Sleep(20 * time.Millisecond) // so that workers meet the slot half moved
	}
	for _, node := range []redistest.Server{to, from, masters[2]} {
		expect.OK(s, node.Do("CLUSTER", "SETSLOT", slot, "NODE", to.ID()).Err())
	}
}

// singleServer is a storm on a master with a replica, which all reach through links.
func singleServer(t *testing.T, onUnknown shaper.OnUnknown, env ...string) *storm {
	t.Helper()
	master, replica := redistest.NewProcess(t, env, redistest.Durable()...), redistest.NewProcess(t, nil, redistest.Durable()...)
	expect.OK(t, replica.Follow(master))
	s := newStorm(t, redistest.Topology{URL: master.URL(), Nodes: []redistest.Server{master, replica}}, onUnknown)
	for range stormWorkers + 1 {
		s.links = append(s.links, newLink(t, master.Addr()))
	}
	return s
}

func TestFaultsOnOneServer(t *testing.T) {
	t.Parallel()
	fakeTime, _ := filepath.Glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
	if len(fakeTime) == 0 {
		t.Skipf("%s needs libfaketime", t.Name())
	}
	clockFile := filepath.Join(t.TempDir(), "offset")
	expect.OK(t, os.WriteFile(clockFile, []byte("+0\n"), 0o600))
	s := singleServer(t, shaper.UnknownRetry, // with libc's malloc, since jemalloc and libfaketime deadlock
		"LD_PRELOAD="+fakeTime[0]+" libc.so.6", "FAKETIME_TIMESTAMP_FILE="+clockFile, "FAKETIME_CACHE_DURATION=1", "FAKETIME_DONT_FAKE_MONOTONIC=1")
	s.clockFile = clockFile
	s.blow(killWorker, freezeBriefly, cutOff, loseReplies, delayReplies, restartRedis, fillRedis,
		stepClock("clock 20s forward", 20), stepClock("clock 20s back", -20))
}

func TestFaultsOfWorkersDoubleNothingUnderOnUnknownDead(t *testing.T) {
	t.Parallel()
	singleServer(t, shaper.UnknownDead).blow(killWorker, killWorker, freezeBriefly, freezePastLease, cutOff, loseReplies)
}

func TestFaultsUnderSentinel(t *testing.T) {
	t.Parallel()
	newStorm(t, redistest.NewSentinel(t), shaper.UnknownRetry).blow(failOver, killWorker, freezeBriefly)
}

func TestFaultsInACluster(t *testing.T) {
	t.Parallel()
	newStorm(t, redistest.NewCluster(t), shaper.UnknownRetry).blow(failOver, migrateSlot, killWorker, fillRedis)
}

func TestFaultsAnEmptyRestartNeedsNoWorkerRestarted(t *testing.T) {
	t.Parallel()
	f := newFleet(t).hire(3, "rate: 100/s")
	f.add(1, shaper.Job{}, "")
	f.drain()
	f.redis.Kill()
	f.redis.Restart(t)
	expect.Eventually(t, "the policy", time.Minute, func() bool {
		info, _ := f.client.Queue(t.Context(), "q")
		return info.Workers == 3 && info.PerSecond == 100
	})
	f.add(20, shaper.Job{}, "")
	expect.Eventually(t, "the new jobs", time.Minute, func() bool { return f.counts() == shaper.Counts{Done: 20} })
	expect.Equal(t, "requests", f.count(), 21)
}

func TestEnqueueIsNotAcknowledgedWithoutItsReplicas(t *testing.T) {
	t.Parallel()
	s := singleServer(t, shaper.UnknownRetry)
	expect.OK(t, s.client.Declare(t.Context(), "q", shaper.Policy{Type: "t"}))
	enqueue := func() *process {
		return command(t, "enqueue", "--redis", s.redisURL, "--replicas=1", "--queue=q", "--id=j", "--payload={}")
	}
	replica := s.topology.Nodes[1]
	replica.Kill()
	for range 2 { // a repeat is no safer
		refused := enqueue()
		expect.Error(t, refused.Wait(), nil, "exit status 1")
		expect.Contains(t, refused.printed(), "0 of 1 replicas confirmed")
	}
	replica.Restart(t)
	expect.OK(t, replica.Follow(s.topology.Nodes[0]))
	expect.Eventually(t, "an acknowledgement", time.Minute, func() bool { return enqueue().Wait() == nil })
	expect.Equal(t, "records on the replica", replica.Do("EXISTS", "spillway:{q}:job:j").Val(), any(int64(1)))
}
