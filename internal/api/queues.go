package api

import (
	"cmp"
	"context"
	"time"

	"github.com/spillway-queue/spillway/shaper"
)

func (s *server) queueRoutes() {
	register(s, route{id: "list-queues", pattern: "GET ", summary: "List the queues that the token may use", access: everyone}, s.listQueues)
	register(s, route{id: "get-queue", pattern: "GET /{queue}", summary: "Read a queue's counts, limits, hold and policy", access: overseers}, s.getQueue)
	register(s, route{
		id: "patch-policy", pattern: "PATCH /{queue}/policy", summary: "Change the policy by a merge patch; null undoes a change", access: admins,
		body: shaper.Policy{},
	}, s.patchPolicy)
	register(s, route{id: "estimate", pattern: "GET /{queue}/estimate", summary: "Estimate how long more jobs would take", access: everyone}, s.estimate)
	register(s, route{id: "pause-queue", pattern: "POST /{queue}/pause", summary: "Stop starting jobs", access: admins}, onQueue(s.Client.Pause))
	register(s, route{id: "resume-queue", pattern: "POST /{queue}/resume", summary: "Undo a pause", access: admins}, onQueue(s.Client.Resume))
	register(s, route{id: "clear-hold", pattern: "DELETE /{queue}/hold", summary: "Return to the full rate at once", access: admins}, onQueue(s.Client.ClearHold))
}

// Status is what a queue and a tenant both have. It is exported for huma, which
// skips other embedded types.
type Status struct {
	Counts        shaper.Counts  `json:"counts"`
	Paused        bool           `json:"paused"`
	Rate          float64        `doc:"The policy's, in cost per second. Absent with no limit."            json:"rate,omitempty"`
	EffectiveRate *float64       `doc:"What is allowed now, after any pause or hold. Absent with no limit." json:"effective_rate,omitempty"`
	Hold          *shaper.Hold   `json:"hold,omitempty"`
	Limits        []shaper.Usage `json:"limits"`
	TimeToDrain   *float64       `doc:"Seconds until the last waiting job starts. Absent if unknown."      json:"time_to_drain,omitempty"`
}

func statusOf(s shaper.Status) Status {
	status := Status{
		Counts: s.Counts, Paused: s.Paused, Rate: s.PerSecond, Hold: s.Hold,
		Limits: append([]shaper.Usage{}, s.Limits...), TimeToDrain: seconds(s.TimeToDrain),
	}
	if rate, limited := s.EffectiveRate(); limited {
		status.EffectiveRate = &rate
	}
	return status
}

func seconds(d *time.Duration) *float64 {
	if d == nil {
		return nil
	}
	return new(d.Round(time.Millisecond).Seconds())
}

type queue struct {
	Name string    `json:"name"`
	At   time.Time `doc:"Redis's time." json:"at"`
	Status
	Workers     int            `json:"workers"`
	Tenants     int            `doc:"Those with waiting jobs." json:"tenants"`
	HeldTenants int            `json:"held_tenants"`
	OldestWait  float64        `doc:"Seconds."                 json:"oldest_wait"`
	Started     int            `doc:"Lifetime cost started. Its slope is the actual rate." json:"started"`
	Policy      *shaper.Layers `doc:"Not in the list of queues."                           json:"policy,omitempty"`
}

func queueOf(info shaper.QueueInfo) queue {
	return queue{
		Name: info.Name, At: info.At, Status: statusOf(info.Status), Workers: info.Workers, Tenants: info.Tenants,
		HeldTenants: info.HeldTenants, OldestWait: info.OldestWait.Seconds(), Started: info.Started,
	}
}

type listedQueue struct {
	Name   string `json:"name"`
	Type   string `doc:"Given to jobs that have none."            json:"type"`
	Status *queue `doc:"Absent for a token bound to one tenant." json:"status,omitempty"`
}

type queueList struct {
	Role   Role          `doc:"The token's." json:"role"`
	Queues []listedQueue `json:"queues"`
}

type noQueue struct{}

func (noQueue) queueName() string { return "" }

func (s *server) listQueues(ctx context.Context, caller Token, _ *noQueue) (*reply[queueList], error) {
	names, err := s.Client.Queues(ctx)
	list := queueList{Role: caller.Role, Queues: []listedQueue{}}
	for _, name := range names {
		if err != nil || !caller.seesQueue(name) {
			continue
		}
		entry := listedQueue{Name: name}
		if entry.Type, err = s.Client.DefaultType(ctx, name); err == nil && overseers.admits(caller) {
			var info shaper.QueueInfo
			info, err = s.Client.Queue(ctx, name)
			entry.Status = new(queueOf(info))
		}
		list.Queues = append(list.Queues, entry)
	}
	return answer(list, err)
}

func (s *server) getQueue(ctx context.Context, _ Token, in *inQueue) (*reply[queue], error) {
	info, err := s.Client.Queue(ctx, in.Queue)
	layers, policyErr := s.Client.Policy(ctx, in.Queue)
	body := queueOf(info)
	body.Policy = &layers
	return answer(body, cmp.Or(err, policyErr))
}

func (s *server) patchPolicy(ctx context.Context, _ Token, in *withBody) (*reply[shaper.Layers], error) {
	if err := s.Client.PatchPolicy(ctx, in.Queue, in.RawBody); err != nil {
		return nil, err
	}
	layers, err := s.Client.Policy(ctx, in.Queue)
	s.Logger.Info("changed the policy", "queue", in.Queue, "live", string(layers.Live))
	return answer(layers, err)
}

type estimateQuery struct {
	ByTenant
	Priority string `query:"priority"`
	Jobs     int    `default:"1" query:"jobs"`
	Cost     int    `doc:"Of them all; 1 each unless given." query:"cost"`
}

type estimate struct {
	Seconds *float64 `doc:"Until the last of them would start. Absent if unknown." json:"seconds,omitempty"`
}

func (s *server) estimate(ctx context.Context, caller Token, in *estimateQuery) (*reply[estimate], error) {
	tenant, err := in.tenantFor(caller)
	if err != nil {
		return nil, err
	}
	wait, err := s.Client.Estimate(ctx, in.Queue, shaper.Load{Tenant: tenant, Priority: shaper.Priority(in.Priority), Jobs: in.Jobs, Cost: in.Cost})
	return answer(estimate{seconds(wait)}, err)
}

func onQueue(action func(ctx context.Context, queue string) error) func(context.Context, Token, *inQueue) (*struct{}, error) {
	return func(ctx context.Context, _ Token, in *inQueue) (*struct{}, error) { return nil, action(ctx, in.Queue) }
}
