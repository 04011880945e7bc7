package shaper

import (
	"slices"
	"time"
)

const (
	// A claim grants slots this far ahead, and the next is made baseMargin before
	// they run out. Both grow with the round trip.
	baseHorizon = 30 * time.Millisecond
	baseMargin  = 10 * time.Millisecond
	// maxHorizon is MAX_HORIZON in lua/includes/limits.lua.
	maxHorizon = 2 * time.Second
	// offsetMemory is short enough for two clocks not to drift apart within it.
	offsetMemory = 10 * time.Second
)

// redisClock tells when, by this process's monotonic clock, Redis's clock shows a
// given time. It errs only on the late side, and by less than a round trip.
type redisClock struct {
	// readings holds those that are, or may become, the quickest of the last 10s.
	readings []reading
	// roundTrip and lag are smoothed. Lag is how much later than at best a
	// reply gets here.
	roundTrip, lag time.Duration
}

// reading pairs Redis's time with the local time at which it was received.
type reading struct{ redis, local time.Time }

func (r reading) localTime(redis time.Time) time.Time {
	return r.local.Add(redis.Sub(r.redis))
}

func (c *redisClock) measured() bool {
	return len(c.readings) > 0
}

// observe learns from a call in which Redis's clock showed redis.
func (c *redisClock) observe(sent, received, redis time.Time) {
	trip := received.Sub(sent)
	if !c.measured() {
		c.roundTrip = trip
	} else if c.local(redis).Before(sent.Add(-time.Millisecond)) {
		c.readings = nil // Redis cannot answer before it is asked: its clock went back
	}
	c.readings = append(slices.DeleteFunc(c.readings, func(r reading) bool {
		return received.Sub(r.local) > offsetMemory || !r.localTime(redis).Before(received)
	}), reading{redis, received})

	// One stall, such as a frozen process, says little about the next call.
	trip = min(trip, 2*(c.roundTrip+baseMargin))
	c.roundTrip += (trip - c.roundTrip) / 8
	c.lag += (min(trip, received.Sub(c.local(redis))) - c.lag) / 8
}

func (c *redisClock) local(redis time.Time) time.Time {
	return c.readings[0].localTime(redis)
}

// horizon is how far ahead to claim, so that the next claim is answered before
// the slots of this one run out.
func (c *redisClock) horizon() time.Duration {
	return min(baseHorizon+3*c.roundTrip, maxHorizon)
}

func (c *redisClock) margin() time.Duration {
	return min(baseMargin+3*c.roundTrip/2, maxHorizon/2)
}

// lead puts the first slot off while replies are slow to get here. Otherwise a
// busy worker would miss every slot and send nothing.
func (c *redisClock) lead(slack time.Duration) time.Duration {
	return min(max(0, 2*c.lag-slack/2), c.margin())
}
