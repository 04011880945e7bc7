package store

import (
	"context"
	"time"
)

var limitScript = script("limit")

// LimitRule is a bucket if it has a Rate, a rolling window if it has a Cell, and
// otherwise a fixed window.
type LimitRule struct {
	Rate   float64 `json:"rate,omitempty"` // per ms
	Burst  int     `json:"burst,omitempty"`
	Limit  int     `json:"limit,omitempty"`
	Window int64   `json:"window,omitempty"`
	Cell   float64 `json:"cell,omitempty"`
	Unit   string  `json:"unit,omitempty"`
}

// Limited is the reply of lua/limit.lua.
type Limited struct {
	Spent     bool
	Remaining int
	Wait      time.Duration
}

// Limit spends an amount from the named meter if it fits within patience. The rule
// is a LimitRule as JSON.
func (s *Store) Limit(ctx context.Context, meter, rule string, amount int, patience time.Duration) (Limited, error) {
	raw, err := await(ctx, func() (any, error) {
		return limitScript.Run(ctx, s.rdb, []string{s.prefix + ":limit:" + meter}, s.now(), rule, amount, patience.Milliseconds()).Result()
	})
	reply := read(raw, classify(err))
	limited := Limited{Spent: reply.bool(), Remaining: int(reply.int()), Wait: time.Duration(reply.int()) * time.Microsecond}
	return limited, *reply.err
}
