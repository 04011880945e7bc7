package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/jobfile"
	"github.com/spillway-queue/spillway/shaper"
)

type withBody struct {
	Queue   string `path:"queue"`
	RawBody []byte
}

func (in withBody) queueName() string { return in.Queue }

type receipt struct {
	ID     string `json:"id"`
	Repeat bool   `doc:"The queue already had the job, and nothing changed." json:"repeat"`
}

type enqueued struct {
	Status int
	Body   receipt
}

type bulk[Job any] struct {
	Jobs []Job `json:"jobs" maxItems:"1000"`
}

// verdict is what enqueueing one job alone would have answered.
type verdict struct {
	Status  int      `json:"status"`
	ID      string   `json:"id,omitempty"`
	Problem *problem `json:"problem,omitempty"`
}

type verdicts struct {
	Results []verdict `doc:"One for each job, in order." json:"results"`
}

func (s *server) enqueueOne(ctx context.Context, caller Token, in *withBody) (*enqueued, error) {
	results, err := s.enqueue(ctx, caller, in.Queue, []json.RawMessage{in.RawBody})
	if err != nil {
		return nil, err
	}
	result := results[0]
	if result.Problem != nil {
		return nil, result.Problem
	}
	return &enqueued{result.Status, receipt{result.ID, result.Status == http.StatusOK}}, nil
}

func (s *server) enqueueMany(ctx context.Context, caller Token, in *withBody) (*reply[verdicts], error) {
	var body bulk[json.RawMessage]
	if err := decodeBody(in.RawBody, &body); err != nil {
		return nil, err
	}
	if len(body.Jobs) > maxBulkJobs {
		return nil, newProblem(http.StatusRequestEntityTooLarge, fmt.Sprintf("jobs: has %d entries, want at most %d", len(body.Jobs), maxBulkJobs))
	}
	results, err := s.enqueue(ctx, caller, in.Queue, body.Jobs)
	return answer(verdicts{results}, err)
}

// enqueue fails as a whole if Redis took nothing for being down or full.
func (s *server) enqueue(ctx context.Context, caller Token, queue string, bodies []json.RawMessage) ([]verdict, error) {
	jobType, err := s.Client.DefaultType(ctx, queue)
	if err != nil {
		return nil, err
	}
	door := door{s, caller, jobfile.Spec{Queue: queue, Type: jobType, Tenant: decode.Text(caller.Tenant)}, map[string]error{}}
	results := make([]verdict, len(bodies))
	var jobs []shaper.Job
	var admitted []*verdict
	for i, body := range bodies {
		if job, err := door.admit(ctx, body); err != nil {
			results[i] = s.verdictOf(caller, shaper.EnqueueResult{Err: err})
		} else {
			jobs, admitted = append(jobs, job), append(admitted, &results[i])
		}
	}
	stored, _ := s.Client.EnqueueMany(ctx, jobs) // each result has its own error
	for i, result := range stored {
		*admitted[i] = s.verdictOf(caller, result)
	}
	if len(admitted) > 0 && admitted[0].Status == http.StatusServiceUnavailable {
		return nil, admitted[0].Problem
	}
	return results, nil
}

func (s *server) verdictOf(caller Token, result shaper.EnqueueResult) verdict {
	switch {
	case result.Err != nil:
		p := s.explain(caller, result.Err)
		if p.Status == http.StatusServiceUnavailable {
			p.ID = result.ID
		}
		return verdict{Status: p.Status, Problem: p}
	case result.Repeat:
		return verdict{Status: http.StatusOK, ID: result.ID}
	}
	return verdict{Status: http.StatusAccepted, ID: result.ID}
}

// door checks the jobs of one request.
type door struct {
	*server
	caller   Token
	defaults jobfile.Spec
	batches  map[string]error
}

func (d door) admit(ctx context.Context, body []byte) (job shaper.Job, err error) {
	var spec jobfile.Spec
	if err := decodeBody(body, &spec); err != nil {
		return job, err
	}
	switch spec = spec.Over(d.defaults); {
	case spec.Queue != d.defaults.Queue:
		return job, decode.Invalid(decode.Errorf("queue", "is %.80q, but the path names %q", spec.Queue, d.defaults.Queue))
	case !d.caller.seesTenant(string(spec.Tenant)):
		return job, errOtherTenant()
	}
	job, err = spec.Job()
	return job, cmp.Or(err, d.mayJoin(ctx, spec.Batch))
}

// mayJoin keeps a tenant out of another's batch.
func (d door) mayJoin(ctx context.Context, name string) error {
	err, asked := d.batches[name]
	if asked || name == "" || d.caller.Tenant == "" {
		return err
	}
	batch, err := d.Client.Batch(ctx, d.defaults.Queue, name)
	if errors.Is(err, shaper.ErrBatchNotFound) {
		err = nil
	} else if err == nil && !d.caller.seesBatch(batch) {
		err = forbidden("batch: the name is taken")
	}
	d.batches[name] = err
	return err
}
