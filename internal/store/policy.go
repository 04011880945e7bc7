package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
)

var (
	attendScript    = script("attend")
	setPolicyScript = script("set_policy")
	setTenantScript = script("set_tenant")
	clearHoldScript = script("clear_hold")
	pauseScript     = script("pause")
)

var (
	// ErrStale means that the policy changed after it was read.
	ErrStale = errors.New("policy changed meanwhile")
	// ErrNoPlan means that a tenant names a plan which the policy lacks.
	ErrNoPlan = errors.New("no such plan")
)

// Attendance is the request of lua/attend.lua.
type Attendance struct {
	Worker     string  `json:"worker"`
	Slots      int     `json:"slots"`
	Base       string  `json:"base"`
	Introduced Millis  `json:"introduced,omitempty"`
	TTL        float64 `json:"ttl"`
}

// Attend records a heartbeat, and tells whether the worker should install its base.
func (q Queue) Attend(ctx context.Context, a Attendance) (introduced Millis, install bool, err error) {
	reply := read(q.run(ctx, attendScript, a))
	introduced, install = Millis(reply.int()), reply.bool()
	return introduced, install, *reply.err
}

// Policy is a queue's stored policy.
type Policy struct {
	Base, Patch string // JSON
	Rules       Rules
}

// Policy reads the stored policy, or fails with ErrNoQueue.
func (q Queue) Policy(ctx context.Context) (Policy, error) {
	fields, err := await(ctx, func() ([]any, error) {
		return q.rdb.HMGet(ctx, q.key("queue"), "base", "patch", "rules").Result()
	})
	if err == nil && fields[0] == nil {
		return Policy{}, ErrNoQueue
	}
	reply := read(fields, err)
	policy := Policy{Base: reply.text(), Patch: reply.text()}
	reply.json(&policy.Rules)
	return policy, *reply.err
}

// DefaultType reads Rules.Type, or fails with ErrNoQueue.
func (q Queue) DefaultType(ctx context.Context) (string, error) {
	jobType, err := await(ctx, func() (string, error) { return q.rdb.HGet(ctx, q.key("queue"), "type").Result() })
	if errors.Is(err, redis.Nil) {
		err = ErrNoQueue
	}
	return jobType, err
}

// Register adds the queue to those that Store.Queues lists.
func (q Queue) Register(ctx context.Context) error {
	_, err := await(ctx, func() (int64, error) { return q.rdb.SAdd(ctx, q.registry(), q.name).Result() })
	return classify(err)
}

// SetPolicy stores a policy whose Rules.Version is one more than the stored one's.
func (q Queue) SetPolicy(ctx context.Context, policy Policy, tenants map[string]TenantRules, zones Zones) error {
	rules, err := json.Marshal(policy.Rules)
	if err != nil {
		return err
	}
	listed := make([]any, 0, 2*len(tenants))
	for name, tenant := range tenants {
		encoded, err := json.Marshal(tenant)
		if err != nil {
			return err
		}
		listed = append(listed, name, encoded)
	}
	if policy.Rules.Version == 1 {
		// The registry is in another hash slot. Going first, it can miss no queue.
		if err := q.Register(ctx); err != nil {
			return err
		}
	}
	request := struct {
		Base  string `json:"base"`
		Patch string `json:"patch"`
		Rules string `json:"rules"`
		Zones Zones  `json:"zones,omitempty"`
	}{policy.Base, policy.Patch, string(rules), zones}
	reply := read(q.run(ctx, setPolicyScript, request, listed...))
	switch reply.text() {
	case "stale":
		return ErrStale
	case "plan":
		return fmt.Errorf("%w as %q, which tenants still use", ErrNoPlan, reply.text())
	}
	return *reply.err
}

// SetTenant replaces a tenant's own rules. Nil removes them.
func (q Queue) SetTenant(ctx context.Context, tenant string, rules *TenantRules, zones Zones) error {
	request := struct {
		Tenant string `json:"tenant"`
		Rules  string `json:"rules,omitempty"`
		Zones  Zones  `json:"zones,omitempty"`
	}{Tenant: tenant, Zones: zones}
	if rules != nil {
		encoded, err := json.Marshal(rules)
		if err != nil {
			return err
		}
		request.Rules = string(encoded)
	}
	reply, err := q.run(ctx, setTenantScript, request)
	if reply == "plan" {
		return ErrNoPlan
	}
	return err
}

// Pause pauses or resumes a tenant, or with none the queue.
func (q Queue) Pause(ctx context.Context, tenant *string, paused bool) error {
	_, err := q.run(ctx, pauseScript, struct {
		Tenant *string `json:"tenant,omitempty"`
		Paused bool    `json:"paused"`
	}{tenant, paused})
	return err
}

// ClearHold releases a tenant's brake, or with none the queue's.
func (q Queue) ClearHold(ctx context.Context, tenant *string) error {
	_, err := q.run(ctx, clearHoldScript, struct {
		Tenant *string `json:"tenant,omitempty"`
	}{tenant})
	return err
}
