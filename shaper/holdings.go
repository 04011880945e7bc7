package shaper

import (
	"sync"
	"time"
)

// holdings is what a dispatcher has leased: the attempts that take up a slot, and
// the endings that Redis has yet to hear of.
type holdings struct {
	mu        sync.Mutex
	running   map[*attempt]struct{}
	abandoned int // handlers that ignored their context, and are still running
	ended     []ending
	changed   chan struct{}
}

func (h *holdings) add(a *attempt) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running[a] = struct{}{}
}

// release frees an attempt's slot, and queues its ending unless it was abandoned.
func (h *holdings) release(a *attempt, e ending) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, ok := h.running[a]; ok {
		delete(h.running, a)
		h.ended = append(h.ended, e)
	} else {
		h.abandoned--
	}
	signal(h.changed)
}

// abandon reports an attempt whose handler will not return. Its slot stays taken
// until it does, so that stuck handlers cannot pile up without bound.
func (h *holdings) abandon(a *attempt, e ending) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, ok := h.running[a]; ok {
		delete(h.running, a)
		h.ended = append(h.ended, e)
		h.abandoned++
		signal(h.changed)
	}
}

func (h *holdings) count() (running, abandoned, ended int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.running), h.abandoned, len(h.ended)
}

func (h *holdings) takeEnded(most, bytes int) []ending {
	h.mu.Lock()
	defer h.mu.Unlock()
	n := 0
	for ; n < min(most, len(h.ended)) && bytes > 0; n++ {
		bytes -= len(h.ended[n].report.Result) + len(h.ended[n].report.Error)
	}
	taken := h.ended[:n:n]
	h.ended = h.ended[n:]
	return taken
}

// each calls visit, with the lock held, on every running attempt.
func (h *holdings) each(visit func(*attempt)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for a := range h.running {
		visit(a)
	}
}

// interrupt tells a handler to stop. The holdings' lock must be held.
func (a *attempt) interrupt(cause error) {
	if now := time.Now(); now.Before(a.stopBy) {
		a.cause, a.stopBy = cause, now
	}
	a.cancel(cause)
}
