package shaper

import (
	"context"
	"errors"
	"log/slog"
	"sync"
)

var errStarting = errors.New("the worker is starting")

// health logs when a recurring call starts and stops failing, not each failure.
type health struct {
	log  *slog.Logger
	task string
	mu   sync.Mutex
	err  error
}

func (h *health) note(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	failing := h.err != nil && !errors.Is(h.err, errStarting)
	switch {
	case errors.Is(err, context.Canceled):
		return
	case err != nil && !failing:
		h.log.Error("cannot "+h.task+"; will keep trying", "error", err)
	case err == nil && failing:
		h.log.Info("can " + h.task + " again")
	}
	h.err = err
}

func (h *health) current() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.err
}
