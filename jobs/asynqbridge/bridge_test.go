package asynqbridge

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/internal/sendtest"
	"github.com/spillway-queue/spillway/shaper"
	"github.com/spillway-queue/spillway/shaper/shapertest"
)

func TestMain(m *testing.M) { os.Exit(redistest.Run(m)) }

// rig is an asynq queue of its own, and the shaped queue "q".
type rig struct {
	*testing.T
	rdb       redis.UniversalClient
	name      string
	inspector *asynq.Inspector
	client    *shaper.Client
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{T: t, rdb: redistest.Client(t), name: redistest.Prefix()}
	r.inspector = asynq.NewInspectorFromRedisClient(r.rdb)
	var err error
	r.client, err = shaper.NewClient(r.rdb, shaper.Config{Prefix: r.name})
	expect.OK(t, err)
	return r
}

func (r *rig) runIntake(config IntakeConfig) {
	config.From, config.To, config.Logger = r.name, "q", slog.New(slog.DiscardHandler)
	intake, err := NewIntake(r.rdb, r.client, config)
	expect.OK(r, err)
	ended := make(chan error)
	go func() { ended <- intake.Run(r.Context()) }()
	r.Cleanup(func() { expect.OK(r, expect.Receive(r, ended)) })
}

func (r *rig) produce(id, taskType, payload string, headers map[string]string, options ...asynq.Option) {
	r.Helper()
	task := asynq.NewTaskWithHeaders(taskType, []byte(payload), headers)
	_, err := asynq.NewClientFromRedisClient(r.rdb).Enqueue(task, append(options, asynq.Queue(r.name), asynq.TaskID(id))...)
	expect.OK(r, err)
}

// awaitTask waits for a state, or with 0 for the task to be acknowledged.
func (r *rig) awaitTask(id string, state asynq.TaskState) (task *asynq.TaskInfo) {
	r.Helper()
	expect.Eventually(r, "task "+id, time.Minute, func() bool {
		task, _ = r.inspector.GetTaskInfo(r.name, id)
		return (task == nil && state == 0) || (task != nil && task.State == state)
	})
	return task
}

func (r *rig) awaitJob(id string) shaper.Job {
	r.Helper()
	r.awaitTask(id, 0)
	job, err := r.client.Job(r.Context(), "q", id)
	expect.OK(r, err)
	return job.Job
}

func TestIntakeStoresATaskOnceWithItsHeaders(t *testing.T) {
	r := newRig(t)
	r.runIntake(IntakeConfig{})
	headers := map[string]string{"Tenant": "acme", "cost": "3", "priority": "HIGH", "key": "k", "trace": "t"}
	r.produce("a", "email", "\xffnot ours", headers, asynq.MaxRetry(0))
	r.awaitTask("a", asynq.TaskStateActive) // the queue is not declared yet
	expect.OK(t, r.client.Declare(t.Context(), "q", shaper.Policy{}))
	want := shaper.Job{
		Queue: "q", ID: "a", Type: "email", Payload: []byte("\xffnot ours"), Headers: headers, Tenant: "acme", Cost: 3, Priority: shaper.High, Key: "k",
	}
	expect.Equal(t, "job", r.awaitJob("a"), want)

	r.produce("a", "email", "\xffnot ours", headers)
	r.awaitTask("a", 0)
	r.produce("a", "email", "another", headers)
	expect.Contains(t, r.awaitTask("a", asynq.TaskStateArchived).LastErr, "another tenant or payload")
	info, err := r.client.Queue(t.Context(), "q")
	expect.OK(t, err)
	expect.Equal(t, "counts", info.Counts, shaper.Counts{Waiting: 1})
}

func TestIntakeValidatesAndCostsOurPayloads(t *testing.T) {
	for name, c := range map[string]struct{ replaced, usual, task string }{"by Type": {"sms", "", "code:send"}, "by the queue": {"", "sms", "sms"}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			expect.OK(t, r.client.Declare(t.Context(), "q", shaper.Policy{Type: c.usual}))
			r.runIntake(IntakeConfig{Type: c.replaced})
			long := fmt.Sprintf(`{"to": "+12025550143", "body": "%0200d"}`, 0)
			r.produce("long", c.task, long, nil)
			r.produce("phone", c.task, `{"to": "12", "body": "b"}`, nil)
			r.produce("cost", c.task, long, map[string]string{"cost": "two"})
			job := r.awaitJob("long")
			expect.Equal(t, "type and cost", fmt.Sprint(job.Type, job.Cost), "sms2")
			expect.Contains(t, r.awaitTask("phone", asynq.TaskStateArchived).LastErr, "payload.to")
			expect.Contains(t, r.awaitTask("cost", asynq.TaskStateArchived).LastErr, `header cost: is "two"`)
		})
	}
}

func TestARefusedTaskStaysInAsynqAndHoldsUpNoOtherTenant(t *testing.T) {
	r := newRig(t)
	expect.OK(t, r.client.Declare(t.Context(), "q", shaper.Policy{TenantDefaults: shaper.TenantPolicy{MaxBacklog: 1}}))
	r.runIntake(IntakeConfig{Concurrency: 1})
	for _, id := range []string{"a1", "a2", "b1"} {
		r.produce(id, "t", "", map[string]string{"tenant": id[:1]}, asynq.MaxRetry(1))
	}
	r.awaitJob("b1")
	refused := r.awaitTask("a2", asynq.TaskStateRetry)
	expect.Contains(t, refused.LastErr, "max_backlog")
	expect.Equal(t, "retries used", refused.Retried, 0)
	expect.OK(t, r.client.Cancel(t.Context(), "q", "a1"))
	r.awaitJob("a2")
}

func (r *rig) sender(config SenderConfig) *Sender {
	config.Queue = r.name
	sender, err := NewSender(r.rdb, config)
	expect.OK(r, err)
	return sender
}

func TestSenderMakesOneTaskOfAJobThatRunsTwice(t *testing.T) {
	r := newRig(t)
	sender := r.sender(SenderConfig{Retries: new(2)})
	job := shaper.Job{Type: "t", Payload: []byte("p"), Tenant: "acme", Headers: map[string]string{"trace": "1"}}
	twice := asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
		_ = sender.ProcessTask(ctx, task) // as if its worker had crashed then
		return sender.ProcessTask(ctx, task)
	})
	expect.Equal(t, "verdict", sendtest.Verdict(sendtest.Run(t, twice, job, 1)), "done")
	task := r.awaitTask("j", asynq.TaskStatePending)
	expect.Equal(t, "task", fmt.Sprintln(task.Type, string(task.Payload), task.Headers["tenant"], task.Headers["trace"], task.MaxRetry), "t p acme 1 2\n")

	expect.Contains(t, sendtest.Verdict(sendtest.Run(t, sender, job, 1)), "deferred: another asynq task has this id")
	expect.OK(t, r.inspector.ArchiveTask(r.name, "j"))
	expect.Contains(t, sendtest.Verdict(sendtest.Run(t, sender, job, 1)), "permanent")
}

func TestAStalledFleetSavesUpNoMoreThanMaxPending(t *testing.T) {
	r := newRig(t)
	sender := r.sender(SenderConfig{MaxPending: 3})
	h := shapertest.New(t, map[string]shaper.Policy{"q": {Rate: shaper.Rate{Count: 100, Per: time.Second}, Retries: new(0), Type: "t"}})
	for range 5 {
		_, err := h.Client.Enqueue(t.Context(), shaper.Job{Queue: "q"})
		expect.OK(t, err)
	}
	h.Run(sender, time.Minute)
	expect.Equal(t, "held back", len(h.Jobs("q")), 2)
	taken, err := r.inspector.DeleteAllPendingTasks(r.name)
	expect.OK(t, err)
	expect.Equal(t, "pending, and sent afterwards", []int{taken, len(h.Drain(sender))}, []int{3, 2})
}
