package shaper

import (
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
)

// link feeds a redisClock calls to a Redis whose clock is some way ahead.
type link struct {
	redisClock
	now   time.Time
	ahead time.Duration
}

func (l *link) call(out, back time.Duration) {
	sent := l.now
	l.now = sent.Add(out + back)
	l.observe(sent, l.now, sent.Add(out+l.ahead))
}

// lateness is how long after Redis's clock shows a time the worker thinks it does.
func (l *link) lateness() time.Duration {
	return l.local(l.now.Add(l.ahead)).Sub(l.now)
}

func TestTheClockTrustsTheQuickestRecentReply(t *testing.T) {
	t.Parallel()
	l := link{now: time.Now(), ahead: time.Hour}
	l.call(25*ms, 25*ms)
	expect.Equal(t, "on a 50ms link", []time.Duration{l.lateness(), l.horizon(), l.lead(testSlack)}, []time.Duration{25 * ms, 180 * ms, 0})
	l.call(25*ms, 20*ms)
	l.call(25*ms, 90*ms)
	expect.Equal(t, "after a quick and a slow one", l.lateness(), 20*ms)
	l.now = l.now.Add(offsetMemory)
	l.call(25*ms, 30*ms)
	expect.Equal(t, "once the quick one is old", l.lateness(), 30*ms)
}

func TestTheClockFollowsAStepAtOnce(t *testing.T) {
	t.Parallel()
	l := link{now: time.Now()}
	for _, l.ahead = range []time.Duration{0, time.Minute, -time.Minute} {
		l.call(ms, ms)
		expect.Equal(t, "lateness", l.lateness(), ms)
	}
}

func TestSlowRepliesPutSlotsOffButOneStallDoesNot(t *testing.T) {
	t.Parallel()
	l := link{now: time.Now()}
	l.call(ms/10, ms/10)
	l.call(ms/10, 2*time.Second)
	expect.Near(t, "horizon after a freeze", l.horizon(), baseHorizon, 10*ms)
	expect.Near(t, "lead after a freeze", l.lead(testSlack), 0, ms)
	for range 30 {
		l.call(ms/10, 30*ms)
	}
	if lead := l.lead(testSlack); lead+testSlack < 30*ms {
		t.Errorf("with a lead of %v, replies that take 30ms are always late", lead)
	}
}

func TestBackoffDoublesWithJitter(t *testing.T) {
	t.Parallel()
	for n, want := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 10: 512 * time.Second, 999: time.Hour} {
		expect.Near(t, "delay", backoff(n, nil), want, want/4)
	}
	first, second := backoff(9, nil), backoff(9, nil)
	expect.Equal(t, "two delays are the same", first == second, false)
}

func TestLeasesAreJudgedByWhatRedisShowedATickAgo(t *testing.T) {
	t.Parallel()
	var h hindsight
	var judged []time.Time
	local, redis := time.Now(), time.Unix(2e9, 0)
	for _, at := range []time.Duration{0, 5 * ms, time.Second, time.Minute, time.Minute + 5*ms, time.Minute + time.Second} { // with an outage
		judged = append(judged, h.aTickAgo(local.Add(at)))
		h.note(reading{redis.Add(at), local.Add(at)})
	}
	expect.Equal(t, "times", judged, []time.Time{{}, {}, redis, redis.Add(time.Second), redis.Add(time.Second), redis.Add(time.Minute)})
}
