package api

import (
	"context"

	"github.com/spillway-queue/spillway/shaper"
)

func (s *server) tenantRoutes() {
	const path = " /{queue}/tenants/{name}"
	register(s, route{id: "list-tenants", pattern: "GET /{queue}/tenants", summary: "List the 16 busiest tenants", access: overseers}, s.listTenants)
	register(s, route{id: "get-tenant", pattern: "GET" + path, summary: "Read a tenant's counts and usage", access: everyone}, s.getTenant)
	register(s, route{id: "set-tenant", pattern: "PUT" + path, summary: "Give a tenant a plan or limits", access: admins, body: shaper.TenantPolicy{}}, s.setTenant)
	register(s, route{id: "remove-tenant", pattern: "DELETE" + path, summary: "Return a tenant to the policy's limits", access: admins}, onTenant(s.Client.RemoveTenant))
	register(s, route{id: "pause-tenant", pattern: "POST" + path + "/pause", summary: "Stop starting a tenant's jobs", access: admins}, onTenant(s.Client.PauseTenant))
	register(s, route{id: "resume-tenant", pattern: "POST" + path + "/resume", summary: "Undo a tenant's pause", access: admins}, onTenant(s.Client.ResumeTenant))
	register(s, route{id: "clear-tenant-hold", pattern: "DELETE" + path + "/hold", summary: "Return a tenant to its full rate", access: admins}, onTenant(s.Client.ClearTenantHold))
}

type tenant struct {
	Name string `json:"name"`
	Status
	Plan   string               `json:"plan,omitempty"`
	Weight float64              `json:"weight"`
	Policy *shaper.TenantPolicy `doc:"What PUT last gave it." json:"policy,omitempty"`
}

func tenantOf(info shaper.TenantInfo) tenant {
	return tenant{info.Name, statusOf(info.Status), info.Plan, info.Weight, info.Policy}
}

type tenantList struct {
	Tenants []tenant `json:"tenants"`
}

func (s *server) listTenants(ctx context.Context, _ Token, in *inQueue) (*reply[tenantList], error) {
	tenants, err := s.Client.BusiestTenants(ctx, in.Queue)
	return answer(tenantList{each(tenants, tenantOf)}, err)
}

func (s *server) getTenant(ctx context.Context, caller Token, in *Named) (*reply[tenant], error) {
	if !caller.seesTenant(in.Name) {
		return nil, errOtherTenant()
	}
	info, err := s.Client.Tenant(ctx, in.Queue, in.Name)
	return answer(tenantOf(info), err)
}

type namedWithBody struct {
	Named
	RawBody []byte
}

func (s *server) setTenant(ctx context.Context, caller Token, in *namedWithBody) (*reply[tenant], error) {
	var policy shaper.TenantPolicy
	if err := decodeBody(in.RawBody, &policy); err != nil {
		return nil, err
	}
	if err := s.Client.SetTenant(ctx, in.Queue, in.Name, policy); err != nil {
		return nil, err
	}
	return s.getTenant(ctx, caller, &in.Named)
}

func onTenant(action func(ctx context.Context, queue, tenant string) error) func(context.Context, Token, *Named) (*struct{}, error) {
	return func(ctx context.Context, _ Token, in *Named) (*struct{}, error) {
		return nil, action(ctx, in.Queue, in.Name)
	}
}
