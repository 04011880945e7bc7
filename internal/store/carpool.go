package store

import (
	"context"
	"sync"
	"time"
)

const (
	// A few calls at once keep a distant Redis from adding a wait to each.
	carpoolTrips = 3
	carpoolSeats = Steps / 2
	carpoolBytes = 2 << 20
	// tripTimeout bounds a shared call, which no one caller's context may end.
	tripTimeout = 10 * time.Second
)

// carpool lets requests that come while Redis is busy share the next call. A request
// that finds it idle goes at once. Only those on the same route go together.
type carpool[In, Out any] struct {
	mu     sync.Mutex
	routes map[string]*route[In, Out]
}

type route[In, Out any] struct {
	trips   int
	waiting []*rider[In, Out]
}

type rider[In, Out any] struct {
	in    In
	bytes int
	gone  func() error // its context's Err
	out   Out
	err   error
	done  chan struct{}
}

// trip makes one call, and returns an answer for each request.
type trip[In, Out any] func(context.Context, []In) ([]Out, error)

func (c *carpool[In, Out]) ride(ctx context.Context, name string, in In, bytes int, send trip[In, Out]) (out Out, err error) {
	c.mu.Lock()
	r := c.routes[name]
	if r == nil {
		if r = new(route[In, Out]); c.routes == nil {
			c.routes = map[string]*route[In, Out]{}
		}
		c.routes[name] = r
	}
	if r.trips < carpoolTrips {
		r.trips++
		c.mu.Unlock()
		outs, err := send(ctx, []In{in})
		if riders := c.board(name); riders != nil {
			go c.shuttle(context.WithoutCancel(ctx), name, riders, send)
		}
		if err != nil {
			return out, err
		}
		return outs[0], nil
	}
	me := &rider[In, Out]{in: in, bytes: bytes, gone: ctx.Err, done: make(chan struct{})}
	r.waiting = append(r.waiting, me)
	c.mu.Unlock()
	select {
	case <-me.done:
		return me.out, me.err
	case <-ctx.Done():
		return out, ctx.Err()
	}
}

// board returns who goes next. With nobody waiting, it ends the caller's turn.
func (c *carpool[In, Out]) board(name string) (riders []*rider[In, Out]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.routes[name]
	for bytes := 0; len(r.waiting) > 0 && len(riders) < carpoolSeats && bytes < carpoolBytes; r.waiting = r.waiting[1:] {
		if next := r.waiting[0]; next.gone() == nil {
			riders, bytes = append(riders, next), bytes+next.bytes
		}
	}
	if riders == nil {
		if r.trips--; r.trips == 0 {
			delete(c.routes, name)
		}
	}
	return riders
}

func (c *carpool[In, Out]) shuttle(ctx context.Context, name string, riders []*rider[In, Out], send trip[In, Out]) {
	for ; riders != nil; riders = c.board(name) {
		ins := make([]In, len(riders))
		for i, r := range riders {
			ins[i] = r.in
		}
		call, cancel := context.WithTimeout(ctx, tripTimeout)
		outs, err := send(call, ins)
		cancel()
		for i, r := range riders {
			if r.err = err; err == nil {
				r.out = outs[i]
			}
			close(r.done)
		}
	}
}
