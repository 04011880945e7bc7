package shaper

import (
	"math"
	"time"

	"github.com/spillway-queue/spillway/internal/store"
)

// supply models how fast one scope's limits let one priority through. Inside it,
// times are milliseconds from now.
type supply struct {
	store.Scope
	rank     int
	now      store.Millis
	inFlight int     // the most jobs at once, by concurrency and the workers' slots
	runTime  float64 // of one job
}

func supplyOf(view store.View, scope store.Scope, rank int) supply {
	s := supply{Scope: scope, rank: rank, now: view.Now, inFlight: view.Slots, runTime: view.RunTime}
	if scope.Concurrency > 0 {
		s.inFlight = min(s.inFlight, scope.Concurrency)
	}
	return s
}

func (s supply) stopped() bool {
	return s.Paused || (s.Brake != nil && s.Brake.Open)
}

// rampTime returns how long work takes at a rate that doubles every 10s, given how
// long it would take at the rate now.
func rampTime(steady float64) float64 {
	const doubling = 10_000
	return doubling * math.Log2(1+steady*math.Ln2/doubling)
}

// wait returns how long until a job of some cost can start behind other work.
func (s supply) wait(ahead work, cost float64) time.Duration {
	if s.stopped() || s.inFlight == 0 {
		return unknowable
	}
	busy := max(0, ahead.jobs+float64(s.Counts.Running+1-s.inFlight)) / float64(s.inFlight) * s.runTime
	if b := s.Bucket; b != nil {
		busy = max(busy, (ahead.cost+min(cost, float64(b.Burst))-b.Tokens)/b.Rate)
	}
	held := 0.0
	if b := s.Brake; b != nil {
		held, busy = max(0, float64(b.Hold-s.now)), max(busy, rampTime(ahead.cost/b.Rate))
	}
	wait := s.inHours(held, busy)
	for _, quota := range s.Quotas {
		need := ahead.cost + cost
		if quota.Rule.Jobs {
			need = ahead.jobs + 1
		}
		if s.rank >= quota.Rule.Stops {
			opens, share := s.quotaOpens(quota, need)
			wait = max(wait, s.inHours(opens, busy*share))
		}
	}
	return store.Duration(min(wait, store.Span(10*maxSpan)))
}

// quotaOpens returns when a quota has made room for need, and the share of need
// that only goes out after that.
func (s supply) quotaOpens(quota store.QuotaView, need float64) (opens, share float64) {
	limit, used, window := float64(quota.Rule.Limit), float64(quota.Used), float64(quota.Rule.Window)
	excess := math.Ceil(need + used - limit - 1e-6)
	if excess <= 0 {
		return 0, 0
	}
	windows := math.Floor((excess - 1) / limit)
	rest := excess - windows*limit
	first, last := float64(quota.FreesAt-s.now), float64(quota.ResetsAt-s.now)
	switch {
	case quota.Rule.Unit != "":
		return windows*window + last, (rest - 1) / need
	case rest <= used: // room returns as what is used lapses
		return windows*window + first + (last-first)*(rest-1)/max(1, used-1), 0
	}
	return (windows + 1) * window, (rest - used - 1) / need
}

// inHours returns when work that begins at from, and takes busy, is through.
func (s supply) inHours(from, busy float64) float64 {
	if s.Hours == nil || s.rank < s.Hours.Stops {
		return from + busy
	}
	zone, err := time.LoadLocation(s.Hours.Zone)
	if err != nil {
		return from + busy // this machine lacks the zone, and it is only an estimate
	}
	day, length := store.Span(Day), float64(s.Hours.Length)
	clock := sinceMidnight(s.now.Time().Add(store.Duration(min(from, store.Span(maxSpan)))).In(zone))
	elapsed := math.Mod(store.Span(clock)-float64(s.Hours.From)+day, day)
	open := min(elapsed, length) + busy // counted from the latest opening
	return from - elapsed + math.Floor(open/length)*day + math.Mod(open, length)
}

// within returns the most cost that can start in a span.
func (s supply) within(span time.Duration) float64 {
	ms, most := store.Span(span), math.Inf(1)
	if s.stopped() || s.inHours(0, 0) > ms {
		return 0
	}
	if b := s.Bucket; b != nil {
		most = b.Tokens + b.Rate*ms
	}
	for _, quota := range s.Quotas {
		if s.rank >= quota.Rule.Stops {
			renewals := math.Max(0, math.Ceil((ms-float64(quota.FreesAt-s.now))/float64(quota.Rule.Window)))
			most = min(most, float64(quota.Rule.Limit)*(1+renewals)-float64(quota.Used))
		}
	}
	return most
}
