package api

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/spillway-queue/spillway/internal/expect"
)

func TestEveryRouteAgainstEveryToken(t *testing.T) {
	t.Parallel()
	callers := []string{"", "wrong", "elsewhere", "stranger", "owner", "producer", "monitor", "admin"}
	routes := map[string]struct {
		body string
		want [8]int
	}{
		"GET ":                                        {"", [8]int{401, 401, 200, 200, 200, 200, 200, 200}},
		"GET /{queue}":                                {"", [8]int{401, 401, 403, 403, 403, 200, 200, 200}},
		"GET /{queue}/estimate?tenant=acme":           {"", [8]int{401, 401, 403, 403, 200, 200, 200, 200}},
		"PATCH /{queue}/policy":                       {`{"rate": "1/s"}`, [8]int{401, 401, 403, 403, 403, 403, 403, 200}},
		"POST /{queue}/pause":                         {"", [8]int{401, 401, 403, 403, 403, 403, 403, 204}},
		"POST /{queue}/resume":                        {"", [8]int{401, 401, 403, 403, 403, 403, 403, 204}},
		"DELETE /{queue}/hold":                        {"", [8]int{401, 401, 403, 403, 403, 403, 403, 204}},
		"POST /{queue}/jobs":                          {`{"tenant": "acme", "payload": 1}`, [8]int{401, 401, 403, 403, 202, 202, 403, 202}},
		"POST /{queue}/jobs/bulk":                     {`{"jobs": [{"payload": 1}]}`, [8]int{401, 401, 403, 200, 200, 200, 403, 200}},
		"GET /{queue}/jobs?state=waiting&tenant=acme": {"", [8]int{401, 401, 403, 403, 200, 200, 200, 200}},
		"GET /{queue}/jobs/{name}":                    {"", [8]int{401, 401, 403, 404, 200, 200, 200, 200}},
		"GET /{queue}/jobs/{name}?payload=true":       {"", [8]int{401, 401, 403, 403, 403, 403, 403, 200}},
		"GET /{queue}/jobs/{name}/result?timeout=1ms": {"", [8]int{401, 401, 403, 404, 202, 202, 202, 202}},
		"POST /{queue}/jobs/{name}/cancel":            {"", [8]int{401, 401, 403, 404, 204, 204, 403, 204}},
		"POST /{queue}/jobs/{name}/retry":             {"", [8]int{401, 401, 403, 403, 403, 403, 403, 204}},
		"DELETE /{queue}/jobs/{name}":                 {"", [8]int{401, 401, 403, 403, 403, 403, 403, 204}},
		"POST /{queue}/dead/retry":                    {"{}", [8]int{401, 401, 403, 403, 403, 403, 403, 200}},
		"POST /{queue}/dead/delete":                   {"{}", [8]int{401, 401, 403, 403, 403, 403, 403, 200}},
		"GET /{queue}/tenants":                        {"", [8]int{401, 401, 403, 403, 403, 200, 200, 200}},
		"GET /{queue}/tenants/{name}":                 {"", [8]int{401, 401, 403, 403, 200, 200, 200, 200}},
		"PUT /{queue}/tenants/{name}":                 {`{"weight": 2}`, [8]int{401, 401, 403, 403, 403, 403, 403, 200}},
		"DELETE /{queue}/tenants/{name}":              {"", [8]int{401, 401, 403, 403, 403, 403, 403, 204}},
		"POST /{queue}/tenants/{name}/pause":          {"", [8]int{401, 401, 403, 403, 403, 403, 403, 204}},
		"POST /{queue}/tenants/{name}/resume":         {"", [8]int{401, 401, 403, 403, 403, 403, 403, 204}},
		"DELETE /{queue}/tenants/{name}/hold":         {"", [8]int{401, 401, 403, 403, 403, 403, 403, 204}},
		"GET /{queue}/batches":                        {"", [8]int{401, 401, 403, 200, 200, 200, 200, 200}},
		"GET /{queue}/batches/{name}":                 {"", [8]int{401, 401, 403, 404, 200, 200, 200, 200}},
		"POST /{queue}/batches/{name}/cancel":         {"", [8]int{401, 401, 403, 404, 200, 200, 403, 200}},
		"POST /{queue}/batches/{name}/retry":          {"", [8]int{401, 401, 403, 403, 403, 403, 403, 200}},
	}
	tested := map[string]bool{}
	for route, c := range routes {
		route = strings.Replace(route, " ", " /v1/queues", 1)
		tested[strings.Split(route, "?")[0]] = true
		r := newRig(t, `{}`, testTokens)
		r.want(202, "POST jobs", `{"id": "acme", "tenant": "acme", "batch": "acme", "payload": 1}`)
		for i, caller := range callers {
			r.as(caller).want(c.want[i], strings.NewReplacer("{queue}", "q", "{name}", "acme").Replace(route), c.body)
		}
	}

	r := newRig(t, `{}`, testTokens)
	for i, want := range []int{401, 401, 403, 403, 403, 403, 200, 200} {
		r.as(callers[i]).want(want, "GET /metrics", "")
		for _, open := range []string{"/", "/healthz", "/readyz", "/openapi.json"} {
			r.as(callers[i]).want(200, "GET "+open, "")
		}
	}
	var spec struct {
		Paths map[string]map[string]json.RawMessage
	}
	expect.OK(t, json.Unmarshal([]byte(r.do("GET /openapi.json", "").body), &spec))
	documented := map[string]bool{}
	for path, methods := range spec.Paths {
		for method := range methods {
			documented[strings.ToUpper(method)+" "+path] = true
		}
	}
	expect.Equal(t, "routes", tested, documented)
}

func TestABoundTokenSeesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, testTokens)
	r.as("owner").want(202, "POST jobs", `{"id": "secret-id", "batch": "secret-batch", "payload": 1}`)
	r.want(200, "GET jobs/secret-id", "", `"tenant":"acme"`)
	for _, line := range []string{"GET jobs?state=waiting", "GET batches", "GET /v1/queues"} {
		expect.Lacks(t, r.as("stranger").want(200, line, "").body, "secret", "acme", `"waiting"`)
	}
	r.as("stranger").want(403, "POST jobs", `{"batch": "secret-batch", "payload": 1}`, "the name is taken")
	r.as("stranger").want(200, "POST jobs/bulk", `{"jobs": [{"tenant": "acme", "payload": 1}]}`, `"status":403`)
	expect.Lacks(t, r.as("elsewhere").want(200, "GET /v1/queues", "", `"other"`).body, `"q"`)
	expect.Lacks(t, r.as("elsewhere").want(404, "GET /v1/queues/missing", "").body, "other")
	r.as("elsewhere").want(422, "POST /v1/queues/other/jobs", `{"queue": "q", "payload": 1}`, "the path names")
}

func TestWebPagesCannotReachAWorkerWithoutTokens(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, nil).as("")
	for _, c := range []struct {
		header http.Header
		want   int
	}{
		{http.Header{}, 204},
		{http.Header{"Host": {"LOCALHOST:7480"}, "Sec-Fetch-Site": {"same-origin"}}, 204},
		{http.Header{"Host": {"[::1]"}}, 204},
		{http.Header{"Host": {"rebound.test"}}, 421},
		{http.Header{"Host": {"127.0.0.1.rebound.test"}}, 421},
		{http.Header{"Sec-Fetch-Site": {"cross-site"}}, 403},
		{http.Header{"Sec-Fetch-Site": {"same-site"}}, 403},
		{http.Header{"Origin": {"http://page.test"}}, 403},
	} {
		r.header = c.header
		r.want(c.want, "POST pause", "")
	}
}

func TestTokensThatCannotWorkAreRefusedWithoutTheirSecret(t *testing.T) {
	t.Parallel()
	const secret = "0123456789abcdef"
	for want, tokens := range map[string]Tokens{
		"tokens[0].secret: want at least 16": {{Secret: secret[:15], Role: Admin}},
		"tokens[1].secret: is the same":      {{Secret: secret, Role: Admin}, {Secret: secret, Role: Producer}},
		`tokens[0].role: is ""`:              {{Secret: secret}},
		"tokens[0]: only a producer":         {{Secret: secret, Role: Admin, Tenant: "a"}},
		"tokens[0].queues: is empty":         {{Secret: secret, Role: Producer, Queues: []string{}}},
	} {
		expect.Error(t, tokens.Check(), nil, want)
		expect.Lacks(t, tokens.Check().Error(), secret[:15])
	}
}
