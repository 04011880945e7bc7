package shaper

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/internal/store"
)

// Each testdata/format-N.txt is what a release left in Redis, as one command a line.
// None may ever change.
var pin = flag.String("pin", "", "write the sample queue, as this code stores it, to a new `file`")

var sampleTime = time.Date(2027, 1, 15, 12, 0, 0, 0, time.UTC)

// storeSample leaves jobs in every state, limits part spent, and live overrides.
func (r *rig) storeSample() {
	r.startAt(sampleTime)
	r.ok(r.Declare(r.Context(), "q", parsePolicy(r.T, `{
		"rate": "10/s", "burst": 20, "quotas": ["100/day", {"limit": "500/month", "window": "fixed", "zone": "Asia/Shanghai"}],
		"per_key": ["1/h"], "throttle_scope": "tenant", "plans": {"small": {"quotas": ["2/h"]}}, "tenants": {"listed": {"weight": 3}}}`)))
	r.patch(`{"rate": "20/s"}`)
	r.ok(r.SetTenant(r.Context(), "q", "small", TenantPolicy{Plan: "small"}))
	attempt := func(job Job, end store.Report) {
		r.add(1, job)
		end.Lease = report(r.claim(1)[0], "").Lease
		r.settle(end)
		r.advance(time.Second)
	}
	attempt(Job{ID: "done", Tenant: "small", Batch: "b", Key: "k", Payload: []byte("sent")}, store.Report{Outcome: "done", Result: []byte("\xffok")})
	attempt(Job{ID: "dead", Tenant: "small", Batch: "b", Payload: []byte("kept")}, store.Report{Outcome: "permanent", Error: "no such phone"})
	attempt(Job{ID: "retried"}, store.Report{Outcome: "failed", Error: "502", Unknown: true, Delay: 60_000})
	attempt(Job{ID: "held", Tenant: "throttled"}, store.Report{Outcome: "throttled", Error: "429", Wait: 120_000})
	r.add(1, Job{ID: "running", Cost: 3})
	r.add(1, Job{ID: "blocked", Tenant: "small", Batch: "b"})
	r.claim(5)
	r.ok(r.PauseTenant(r.Context(), "q", "paused"))
	for _, job := range []Job{
		{ID: "expired", TTL: ms},
		{ID: "cancelled"},
		{ID: "paused", Tenant: "paused"},
		{ID: "delayed", Delay: 30 * time.Second, TTL: Day},
		{ID: "low", Priority: Low},
		{
			ID: "等 {1}", Tenant: "listed", Priority: High, Cost: 2, Retries: new(1), Timeout: time.Minute,
			Payload: []byte("\x00\n\xff"), Headers: map[string]string{"a": "b"},
		},
	} {
		r.add(1, job)
	}
	r.ok(r.Cancel(r.Context(), "q", "cancelled"))
	r.advance(time.Second)
	r.sweep()
}

func (r *rig) dump() (text []byte) {
	ctx := r.Context()
	for _, key := range slices.Sorted(slices.Values(redistest.Keys(r, r.rdb, r.prefix+":*"))) {
		var command []string
		switch r.rdb.Type(ctx, key).Val() {
		case "string":
			command = []string{"SET", r.rdb.Get(ctx, key).Val()}
		case "list":
			command = append([]string{"RPUSH"}, r.rdb.LRange(ctx, key, 0, -1).Val()...)
		case "set":
			command = append([]string{"SADD"}, r.rdb.SMembers(ctx, key).Val()...)
		case "zset":
			command = []string{"ZADD"}
			for _, z := range r.rdb.ZRangeWithScores(ctx, key, 0, -1).Val() {
				command = append(command, fmt.Sprint(z.Score), fmt.Sprint(z.Member))
			}
		case "hash":
			command = []string{"HSET"}
			fields := r.rdb.HGetAll(ctx, key).Val()
			for _, name := range slices.Sorted(maps.Keys(fields)) {
				command = append(command, name, fields[name])
			}
		}
		quoted := fmt.Sprintf("%q", slices.Insert(command, 1, strings.TrimPrefix(key, r.prefix)))
		text = fmt.Appendln(text, strings.Trim(quoted, "[]"))
	}
	return text
}

func (r *rig) restore(text string) {
	for line := range strings.Lines(text) {
		var command []any
		for words, word := strings.NewReader(line), ""; words.Len() > len("\r\n"); command = append(command, word) {
			_, err := fmt.Fscanf(words, "%q", &word)
			r.ok(err)
		}
		command[1] = fmt.Sprint(r.prefix, command[1])
		r.ok(r.rdb.Do(r.Context(), command...).Err())
	}
}

// checkSample reads all of the sample, and drains it.
func (r *rig) checkSample() {
	r.startAt(sampleTime.Add(5 * time.Second))
	r.sequence = 100 // or its claims would be replays of the sample's
	queues, err := r.Queues(r.Context())
	r.ok(err)
	expect.Equal(r, "queues", queues, []string{"q"})
	status := r.status()
	expect.Equal(r, "counts", status.Counts, Counts{Scheduled: 2, Waiting: 5, Running: 1, Done: 1, Dead: 1, Expired: 1, Cancelled: 1})
	expect.Equal(r, "the live rate, and quotas used", []int{int(status.PerSecond), status.Limits[1].Used, status.Limits[2].Used}, []int{20, 7, 7})
	expect.Equal(r, "a job", r.info("等 {1}").Job, Job{
		Queue: "q", Type: "t", ID: "等 {1}", Tenant: "listed", Priority: High, Cost: 2, Retries: new(1), Timeout: time.Minute,
		Payload: []byte("\x00\n\xff"), Headers: map[string]string{"a": "b"},
	})
	for _, state := range []State{Done, Dead, Running, Expired, Cancelled} {
		page, err := r.List(r.Context(), "q", Filter{State: state})
		r.ok(err)
		expect.Equal(r, "the listed job", page.Jobs[0].ID, string(state))
	}
	expect.Equal(r, "a result and a dead job's payload", [][]byte{r.info("done").Result, r.info("dead").Payload}, [][]byte{[]byte("\xffok"), []byte("kept")})
	expect.Equal(r, "failures", r.info("retried").Failures, []Failure{{sampleTime.Add(2 * time.Second), OutcomeFailed, "502", true}})
	expect.Equal(r, "overrides", []TenantPolicy{*r.tenant("small").Policy, {Weight: r.tenant("listed").Weight}}, []TenantPolicy{{Plan: "small"}, {Weight: 3}})
	receipt, err := r.try(Job{ID: "done", Tenant: "small", Payload: []byte("sent")})
	expect.Equal(r, "a known id is a repeat", err == nil && receipt.Repeat, true)
	_, err = r.try(Job{Key: "k"})
	expect.Error(r, err, nil, "per_key limit of 1/h")

	expect.Equal(r, "at once", r.run(20*time.Second).ids(), "等 {1} low")
	r.sweep()
	expect.Equal(r, "after a lease, a delay, a backoff and a hold", r.run(30*time.Minute).ids(), "running delayed retried held")
	expect.Equal(r, "after a tenant's quota", r.run(time.Hour).ids(), "blocked")
	r.patch(`{"rate": null}`)
	r.ok(r.ResumeTenant(r.Context(), "q", "paused"))
	r.ok(r.Retry(r.Context(), "q", "dead"))
	r.run(time.Second)
	batch, err := r.Batch(r.Context(), "q", "b")
	r.ok(err)
	expect.Equal(r, "in the end", []Counts{r.status().Counts, batch.Counts}, []Counts{{Done: 10, Expired: 1, Cancelled: 1}, {Done: 3}})
	expect.Equal(r, "the base rate", r.status().PerSecond, 10)
}

func TestWhatAReleaseStoredOpensWholeAndDrains(t *testing.T) {
	t.Parallel()
	if *pin != "" {
		r := emptyRig(t, redistest.Client(t))
		r.storeSample()
		file, err := os.OpenFile(*pin, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		r.ok(err)
		_, err = file.Write(r.dump())
		r.ok(err)
		r.ok(file.Close())
	}
	for _, path := range []string{"testdata/format-1.txt"} {
		text, err := os.ReadFile(path)
		expect.OK(t, err)
		r := emptyRig(t, redistest.Client(t))
		r.restore(string(text))
		r.checkSample()
	}
}

func TestARecordKeepsTheFieldsThatALaterReleaseAdded(t *testing.T) {
	r := newRig(t, `{}`)
	r.add(1, Job{ID: "j"})
	r.ok(r.rdb.Append(t.Context(), r.key("job:j"), `{"novel":7}`).Err())
	r.run(time.Second)
	expect.Contains(t, r.rdb.Get(t.Context(), r.key("job:j")).Val(), "done ", `{"novel":7}`)
}
