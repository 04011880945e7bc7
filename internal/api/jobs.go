package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/jobfile"
	"github.com/spillway-queue/spillway/shaper"
)

func (s *server) jobRoutes() {
	register(s, route{id: "enqueue", pattern: "POST /{queue}/jobs", summary: "Enqueue a job", access: producers, body: jobfile.Spec{}}, s.enqueueOne)
	answers := s.api.OpenAPI().Paths["/v1/queues/{queue}/jobs"].Post.Responses
	answers["202"] = &huma.Response{Description: "Accepted", Content: answers["200"].Content}
	answers["default"].Content["application/problem+json"].Schema = s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[problem](), true, "")

	register(s, route{
		id: "enqueue-many", pattern: "POST /{queue}/jobs/bulk", summary: "Enqueue up to 1000 jobs", access: producers,
		body: bulk[jobfile.Spec]{}, maxBody: maxBulkBody,
	}, s.enqueueMany)
	register(s, route{id: "list-jobs", pattern: "GET /{queue}/jobs", summary: "List jobs in one state", access: everyone}, s.listJobs)
	register(s, route{id: "get-job", pattern: "GET /{queue}/jobs/{name}", summary: "Read a job, and why it waits", access: everyone}, s.getJob)
	register(s, route{id: "await-job", pattern: "GET /{queue}/jobs/{name}/result", summary: "Wait for a job to end", access: everyone, slow: true}, s.awaitJob)
	register(s, route{id: "cancel-job", pattern: "POST /{queue}/jobs/{name}/cancel", summary: "Cancel a job that has yet to start", access: producers}, s.amend(s.Client.Cancel))
	register(s, route{id: "retry-job", pattern: "POST /{queue}/jobs/{name}/retry", summary: "Retry a dead job, or make a scheduled one due", access: admins}, s.amend(s.Client.Retry))
	register(s, route{id: "delete-job", pattern: "DELETE /{queue}/jobs/{name}", summary: "Forget a job and its id", access: admins}, s.amend(s.Client.Delete))
	register(s, route{
		id: "retry-dead", pattern: "POST /{queue}/dead/retry", summary: "Retry the dead jobs that a filter selects", access: admins,
		body: shaper.DeadFilter{}, slow: true,
	}, amendDead(s.Client.RetryDead))
	register(s, route{
		id: "delete-dead", pattern: "POST /{queue}/dead/delete", summary: "Delete the dead jobs that a filter selects", access: admins,
		body: shaper.DeadFilter{}, slow: true,
	}, amendDead(s.Client.DeleteDead))
}

type job struct {
	ID       string          `json:"id"`
	State    shaper.State    `enum:"scheduled,waiting,running,done,dead,expired,cancelled" json:"state"`
	Type     string          `json:"type"`
	Tenant   string          `json:"tenant"`
	Batch    string          `json:"batch,omitempty"`
	Priority shaper.Priority `json:"priority"`
	Cost     int             `json:"cost"`

	Attempts   int              `json:"attempts"`
	LastError  string           `json:"last_error,omitempty"`
	Failures   []shaper.Failure `json:"failures,omitempty"`
	Result     json.RawMessage  `doc:"As it is if it is JSON, else as text." json:"result,omitempty"`
	WaitingFor *shaper.Wait     `json:"waiting_for,omitempty"`
	ETA        time.Time        `json:"eta,omitzero"`

	EnqueuedAt time.Time `json:"enqueued_at"`
	RunAt      time.Time `json:"run_at,omitzero"`
	ExpiresAt  time.Time `json:"expires_at,omitzero"`
	StartedAt  time.Time `json:"started_at,omitzero"`
	EndedAt    time.Time `json:"ended_at,omitzero"`

	Payload json.RawMessage   `doc:"Only with payload=true, as are key and headers." json:"payload,omitempty"`
	Key     string            `json:"key,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

func jobOf(info shaper.JobInfo) job {
	return job{
		ID: info.ID, State: info.State, Type: info.Type, Tenant: info.Tenant, Batch: info.Batch, Priority: info.Priority, Cost: info.Cost,
		Attempts: info.Attempts, LastError: info.LastError(), Failures: info.Failures, Result: asJSON(info.Result),
		WaitingFor: info.WaitingFor, ETA: info.ETA,
		EnqueuedAt: info.EnqueuedAt, RunAt: info.RunAt, ExpiresAt: info.ExpiresAt, StartedAt: info.StartedAt, EndedAt: info.EndedAt,
	}
}

func asJSON(data []byte) json.RawMessage {
	if len(data) == 0 || json.Valid(data) {
		return data
	}
	quoted, _ := decode.Marshal(string(data)) // text always encodes
	return quoted
}

// ownJob answers for another tenant's job as it does for none.
func (s *server) ownJob(ctx context.Context, caller Token, in Named) (shaper.JobInfo, error) {
	info, err := s.Client.Job(ctx, in.Queue, in.Name)
	if errors.Is(err, shaper.ErrJobNotFound) || (err == nil && !caller.seesTenant(info.Tenant)) {
		err = fmt.Errorf("%w %.300q; one that has finished is kept for the queue's retention", shaper.ErrJobNotFound, in.Name)
	}
	return info, err
}

type jobQuery struct {
	Named
	Payload bool `doc:"For admins." query:"payload"`
}

func (s *server) getJob(ctx context.Context, caller Token, in *jobQuery) (*reply[job], error) {
	if in.Payload && caller.Role != Admin {
		return nil, forbidden("payloads are for admins")
	}
	info, err := s.ownJob(ctx, caller, in.Named)
	body := jobOf(info)
	if in.Payload {
		body.Payload, body.Key, body.Headers = asJSON(info.Payload), info.Key, info.Headers
	}
	return answer(body, err)
}

type awaitQuery struct {
	Named
	Timeout string `default:"30s" doc:"At most 60s. After it the answer is 202, with the job as it stands." query:"timeout"`
}

type awaited struct {
	Status int
	Body   job
}

func (s *server) awaitJob(ctx context.Context, caller Token, in *awaitQuery) (*awaited, error) {
	timeout, err := decode.Duration(in.Timeout)
	if err != nil || timeout > patient {
		return nil, decode.Invalid(decode.Errorf("timeout", "is %.40q, want a length of time up to 60s", in.Timeout))
	}
	if _, err := s.ownJob(ctx, caller, in.Named); err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, _ = s.Client.Await(waiting, in.Queue, in.Name) // however it ends, the answer is the job as it then stands
	ctx, cancel = context.WithTimeout(ctx, quick)
	defer cancel()
	info, err := s.ownJob(ctx, caller, in.Named)
	if info.EndedAt.IsZero() {
		return &awaited{http.StatusAccepted, jobOf(info)}, err
	}
	return &awaited{http.StatusOK, jobOf(info)}, err
}

type listQuery struct {
	ByTenant
	State  shaper.State `enum:"scheduled,waiting,running,done,dead,expired,cancelled" query:"state" required:"true"`
	Limit  int          `default:"100" maximum:"1000" minimum:"1" query:"limit"`
	Cursor string       `doc:"The next of the page before." query:"cursor"`
}

type jobPage struct {
	Jobs []job  `json:"jobs"`
	Next string `doc:"Absent on the last page. Earlier pages may be short." json:"next,omitempty"`
}

func (s *server) listJobs(ctx context.Context, caller Token, in *listQuery) (*reply[jobPage], error) {
	tenant, err := in.tenantFor(caller)
	if err != nil {
		return nil, err
	}
	page, err := s.Client.List(ctx, in.Queue, shaper.Filter{State: in.State, Tenant: tenant, Limit: in.Limit, Cursor: in.Cursor})
	return answer(jobPage{each(page.Jobs, jobOf), page.Next}, err)
}

func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

func (s *server) amend(action func(ctx context.Context, queue, id string) error) func(context.Context, Token, *Named) (*struct{}, error) {
	return func(ctx context.Context, caller Token, in *Named) (*struct{}, error) {
		if _, err := s.ownJob(ctx, caller, *in); err != nil {
			return nil, err
		}
		return nil, action(ctx, in.Queue, in.Name)
	}
}

type amended struct {
	Jobs int  `json:"jobs"`
	More bool `doc:"A minute was not enough: ask again for the rest." json:"more"`
}

func amendDead(action func(context.Context, string, shaper.DeadFilter) (int, error)) func(context.Context, Token, *withBody) (*reply[amended], error) {
	return func(ctx context.Context, _ Token, in *withBody) (*reply[amended], error) {
		var filter shaper.DeadFilter
		if err := decodeBody(in.RawBody, &filter); err != nil {
			return nil, err
		}
		n, err := action(ctx, in.Queue, filter)
		return amendedOf(ctx, n, err)
	}
}

func amendedOf(ctx context.Context, n int, err error) (*reply[amended], error) {
	if n > 0 && ctx.Err() != nil {
		return answer(amended{n, true}, nil)
	}
	return answer(amended{Jobs: n}, err)
}
