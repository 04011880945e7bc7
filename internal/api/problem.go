package api

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/spillway-queue/spillway/shaper"
)

// problem is an error as RFC 9457 has it.
type problem struct {
	Title      string  `json:"title"`
	Status     int     `json:"status"`
	Detail     string  `json:"detail"`
	Reason     string  `doc:"Why, for programs: per_key, backlog, cost, conflict, unknown_queue, unknown_batch, redis_full or not_replicated." json:"reason,omitempty"`
	RetryAfter float64 `doc:"Seconds."                                                                          json:"retry_after,omitempty"`
	ID         string  `doc:"After a 503, send the job again with this id to be sure of exactly one."           json:"id,omitempty"`
}

func newProblem(status int, detail string) *problem {
	return &problem{Title: http.StatusText(status), Status: status, Detail: detail}
}

func forbidden(detail string) *problem {
	return newProblem(http.StatusForbidden, detail)
}

func errOtherTenant() error {
	return forbidden("the token is not for this tenant")
}

func (p *problem) Error() string           { return p.Detail }
func (p *problem) GetStatus() int          { return p.Status }
func (*problem) ContentType(string) string { return "application/problem+json" }

func (p *problem) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", p.ContentType(""))
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) //nolint:errchkjson // The caller has gone.
}

func (p *problem) withHeaders() error {
	if p.RetryAfter == 0 {
		return p
	}
	return huma.ErrorWithHeaders(p, http.Header{"Retry-After": {strconv.Itoa(int(math.Ceil(p.RetryAfter)))}})
}

// kinds maps the library's errors to answers, and for the client back again.
var kinds = []struct {
	err    error
	status int
	reason string
}{
	{shaper.ErrInvalid, http.StatusUnprocessableEntity, ""},
	{shaper.ErrUnknownQueue, http.StatusNotFound, "unknown_queue"},
	{shaper.ErrJobNotFound, http.StatusNotFound, ""},
	{shaper.ErrBatchNotFound, http.StatusNotFound, "unknown_batch"},
	{shaper.ErrConflict, http.StatusConflict, "conflict"},
	{shaper.ErrJobState, http.StatusConflict, ""},
	{shaper.ErrRedisFull, http.StatusServiceUnavailable, "redis_full"},
	{shaper.ErrNotReplicated, http.StatusServiceUnavailable, "not_replicated"},
	{shaper.ErrNewerFormat, http.StatusServiceUnavailable, ""},
}

func (s *server) explain(caller Token, err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if refused, ok := errors.AsType[*shaper.RefusedError](err); ok {
		p := newProblem(http.StatusTooManyRequests, err.Error())
		if refused.Reason == shaper.RefusedCost {
			p = newProblem(http.StatusUnprocessableEntity, err.Error())
		}
		p.Reason, p.RetryAfter = string(refused.Reason), refused.RetryAfter.Seconds()
		return p
	}
	if errors.Is(err, shaper.ErrUnknownQueue) && caller.Queues != nil {
		err = shaper.ErrUnknownQueue // without the names of the others
	}
	for _, kind := range kinds {
		if errors.Is(err, kind.err) {
			p := newProblem(kind.status, err.Error())
			p.Reason = kind.reason
			return p
		}
	}
	if !errors.Is(err, context.Canceled) {
		s.Logger.Debug("cannot answer a request", "error", err) // the worker logs an outage once
	}
	p := newProblem(http.StatusServiceUnavailable, "Redis did not answer, so it is not known whether the request took effect")
	p.RetryAfter = 1
	return p
}
