package store

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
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
	call := limitCall{[]string{s.prefix + ":limit:" + meter}, []any{s.now(), rule, amount, patience.Milliseconds()}}
	route := meter // so that one shard that hangs holds up no key of another
	if _, single := s.rdb.(*redis.Client); single {
		route = ""
	}
	answer, err := s.limits.ride(ctx, route, call, 0, s.limitEach)
	if err != nil {
		return Limited{}, err
	}
	reply := read(answer.Val(), classify(answer.Err()))
	limited := Limited{Spent: reply.bool(), Remaining: int(reply.int()), Wait: time.Duration(reply.int()) * time.Microsecond}
	return limited, *reply.err
}

type limitCall struct {
	keys []string
	args []any
}

func (s *Store) limitEach(ctx context.Context, calls []limitCall) ([]*redis.Cmd, error) {
	return await(ctx, func() ([]*redis.Cmd, error) {
		pipeline, answers := s.rdb.Pipeline(), make([]*redis.Cmd, len(calls))
		for i, call := range calls {
			answers[i] = limitScript.EvalSha(ctx, pipeline, call.keys, call.args...)
		}
		_, _ = pipeline.Exec(ctx) // each answer has its own error
		for i, call := range calls {
			if redis.HasErrorPrefix(answers[i].Err(), "NOSCRIPT") {
				answers[i] = limitScript.Run(ctx, s.rdb, call.keys, call.args...)
			}
		}
		return answers, nil
	})
}
