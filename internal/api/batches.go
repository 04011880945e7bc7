package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spillway-queue/spillway/shaper"
)

func (s *server) batchRoutes() {
	const path = " /{queue}/batches/{name}"
	register(s, route{id: "list-batches", pattern: "GET /{queue}/batches", summary: "List up to 20 batches", access: everyone}, s.listBatches)
	register(s, route{id: "get-batch", pattern: "GET" + path, summary: "Read a batch's counts and time to finish", access: everyone}, s.getBatch)
	register(s, route{id: "cancel-batch", pattern: "POST" + path + "/cancel", summary: "Cancel the jobs that have yet to start", access: producers}, s.cancelBatch)
	register(s, route{id: "retry-batch", pattern: "POST" + path + "/retry", summary: "Retry a batch's dead jobs", access: admins, slow: true}, s.retryBatch)
}

type batch struct {
	Name         string        `json:"name"`
	CreatedAt    time.Time     `json:"created_at"`
	Counts       shaper.Counts `json:"counts"`
	Cancelling   bool          `doc:"It has stopped, and its counts are catching up."         json:"cancelling"`
	TimeToFinish *float64      `doc:"Seconds until its last job starts. Absent if unknown." json:"time_to_finish,omitempty"`
}

func batchOf(info shaper.BatchInfo) batch {
	return batch{info.Name, info.CreatedAt, info.Counts, info.Cancelling, seconds(info.TimeToFinish)}
}

func (t Token) seesBatch(b shaper.BatchInfo) bool {
	return t.Tenant == "" || (b.Tenant != nil && *b.Tenant == t.Tenant)
}

type batchList struct {
	Batches []batch `json:"batches"`
}

func (s *server) listBatches(ctx context.Context, caller Token, in *inQueue) (*reply[batchList], error) {
	batches, err := s.Client.Batches(ctx, in.Queue)
	batches = slices.DeleteFunc(batches, func(b shaper.BatchInfo) bool { return !caller.seesBatch(b) })
	return answer(batchList{each(batches, batchOf)}, err)
}

func (s *server) getBatch(ctx context.Context, caller Token, in *Named) (*reply[batch], error) {
	info, err := s.Client.Batch(ctx, in.Queue, in.Name)
	if errors.Is(err, shaper.ErrBatchNotFound) || (err == nil && !caller.seesBatch(info)) {
		err = fmt.Errorf("%w %.300q", shaper.ErrBatchNotFound, in.Name)
	}
	return answer(batchOf(info), err)
}

func (s *server) cancelBatch(ctx context.Context, caller Token, in *Named) (*reply[batch], error) {
	if _, err := s.getBatch(ctx, caller, in); err != nil {
		return nil, err
	}
	clearing, cancel := context.WithTimeout(ctx, quick/2) // the workers do the rest
	defer cancel()
	if err := s.Client.CancelBatch(clearing, in.Queue, in.Name); err != nil {
		return nil, err
	}
	return s.getBatch(ctx, caller, in)
}

func (s *server) retryBatch(ctx context.Context, caller Token, in *Named) (*reply[amended], error) {
	if _, err := s.getBatch(ctx, caller, in); err != nil {
		return nil, err
	}
	n, err := s.Client.RetryDead(ctx, in.Queue, shaper.DeadFilter{Batch: in.Name})
	return amendedOf(ctx, n, err)
}
