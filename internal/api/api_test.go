package api

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
)

func TestEnqueueSeeWhyItWaitsRaiseTheRateAndSeeItDone(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{"rate": "1/h"}`, nil)
	r.work()
	r.want(202, "POST jobs", `{"id": "first", "payload": 1}`, `"id":"first"`)
	r.want(200, "GET jobs/first/result", "", `"state":"done"`)
	r.want(202, "POST jobs", `{"id": "second", "payload": {"n": 2}}`)
	waiting := r.want(200, "GET jobs/second", "", `"state":"waiting"`, `"waiting_for":{"kind":"rate","scope":"queue","limit":"1/h"`, `"eta":"20`)
	expect.Lacks(t, waiting.body, "payload")
	r.want(200, "GET jobs/second?payload=true", "", `"payload":{"n":2}`)
	r.want(202, "GET jobs/second/result?timeout=10ms", "", `"state":"waiting"`)
	r.want(200, "GET estimate?jobs=10", "", `"seconds":39`)

	r.want(200, "PATCH policy", `{"rate": "20/s"}`, `"live":{"rate":"20/s"}`)
	r.want(200, "GET jobs/second/result", "", `"state":"done"`, `"attempts":1`, `"result":{"n":2}`)
	r.want(200, "GET ", "", `"done":2`, `"base":{"rate":"1/h"`, `"effective":{"rate":"20/s"`)
}

func TestEnqueueAnswers(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{"per_key": ["1/min"], "quotas": ["10/h"], "max_backlog": 3}`, nil)
	const first = `{"id": 17, "key": "k", "payload": 1}`
	r.want(202, "POST jobs", first, `{"id":"17","repeat":false}`)
	r.want(200, "POST jobs", first, `{"id":"17","repeat":true}`)
	r.want(409, "POST jobs", `{"id": 17, "payload": 2}`, `"reason":"conflict"`)
	if wait := r.want(429, "POST jobs", `{"key": "k", "payload": 1}`, `"reason":"per_key"`).header.Get("Retry-After"); wait < "30" || wait > "60" {
		t.Errorf("Retry-After is %q", wait)
	}
	r.want(422, "POST jobs", `{"cost": 11, "payload": 1}`, "can never fit")
	r.want(422, "POST jobs", `{"payload": 1, "tennant": "a"}`, "tennant: unknown key")
	r.want(422, "POST jobs", `{}`, "payload: is missing")
	r.want(400, "POST jobs", `{"payload": `, "not JSON")
	r.want(400, "POST jobs", ``)
	r.want(422, "POST jobs", `{"payload": "`+strings.Repeat("x", 1<<20)+`"}`, "at most 1 MiB")
	r.want(413, "POST jobs", strings.Repeat(" ", maxBody+1))
	r.want(422, "POST /v1/queues/other/jobs", `{"payload": {"to": "12", "body": "x"}}`, "payload.to")
	r.want(404, "POST /v1/queues/nope/jobs", first, "the queues are: other, q")
	r.want(404, "PUT jobs", first, "no route PUT")
	r.want(422, "GET jobs?state=waiting&tennant=a", "", "tennant")
	r.want(422, "GET jobs?state=waiting&cursor=!", "", "cursor")
	r.want(422, "PATCH policy", `{"rate": "ten/s"}`, "rate: is")
	r.want(422, "PUT tenants/a", `{"plan": "gold"}`, "plan: is")

	r.want(200, "POST jobs/bulk", `{"jobs": [`+first+`, {"id": "a", "payload": 1}, 5, {"id": "b", "payload": 1}, {"payload": 1}]}`,
		`[{"status":200,"id":"17"},{"status":202,"id":"a"},{"status":422,`, `{"status":202,"id":"b"},{"status":429,`)
	r.want(413, "POST jobs/bulk", `{"jobs": [1`+strings.Repeat(",1", maxBulkJobs)+`]}`, "at most 1000")
	r.want(200, "GET jobs?state=waiting&limit=2", "", `"id":"17"`, `"id":"a"`, `"next":`)
}

func TestAnyNameWorksInEveryRoute(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, nil)
	for _, name := range []string{"<script>alert(1)</script>", "a/b {c}", "100% ?#&+", "李", "-", "bulk", "..", "/"} {
		quoted := fmt.Sprintf("%q", name)
		at := func(kind, action string) string {
			if name == ".." || name == "/" {
				return kind + "/-" + action + "?name=" + url.QueryEscape(name)
			}
			return kind + "/" + url.PathEscape(name) + action
		}
		r.want(202, "POST jobs", fmt.Sprintf(`{"id": %s, "tenant": %[1]s, "batch": %[1]s, "payload": 1}`, quoted))
		r.want(200, "GET "+at("jobs", ""), "", `"tenant":`+quoted)
		r.want(200, "GET jobs?state=waiting&tenant="+url.QueryEscape(name), "", `"id":`+quoted)
		r.want(200, "PUT "+at("tenants", ""), `{"rate": "5/s"}`, `"name":`+quoted, `"waiting":1`, `"rate":5`)
		r.want(204, "POST "+at("tenants", "/pause"), "")
		r.want(200, "GET tenants", "", `"name":`+quoted, `"paused":true`)
		r.want(204, "POST "+at("tenants", "/resume"), "")
		r.want(204, "DELETE "+at("tenants", "/hold"), "")
		r.want(204, "DELETE "+at("tenants", ""), "")
		expect.Lacks(t, r.want(200, "GET "+at("tenants", ""), "", `"paused":false`).body, "5/s")
		r.want(204, "POST "+at("jobs", "/retry"), "")
		r.want(200, "POST "+at("batches", "/retry"), "", `"jobs":0`)
		r.want(200, "POST "+at("batches", "/cancel"), "", `"name":`+quoted, `"cancelled":1`)
		r.want(204, "POST "+at("jobs", "/cancel"), "")
		r.want(200, "GET "+at("jobs", "/result"), "", `"state":"cancelled"`)
		r.want(204, "DELETE "+at("jobs", ""), "")
		r.want(404, "GET "+at("jobs", ""), "")
	}
	r.want(200, "GET tenants/-?name=", "", `"name":""`)
}

func TestDeadJobsByFilter(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{}`, nil)
	r.work()
	for _, name := range []string{"a", "b"} {
		r.want(202, "POST jobs", fmt.Sprintf(`{"id": %q, "tenant": %[1]q, "payload": "die"}`, name))
		r.want(200, "GET jobs/"+name+"/result", "", `"state":"dead"`, `"last_error":"<b>refused</b>"`)
	}
	r.want(422, "POST dead/retry", `{"since": "yesterday"}`, "yesterday")
	r.want(400, "POST dead/delete", "")
	r.want(200, "POST dead/retry", `{"tenant": "a", "outcome": "permanent", "since": "2020-01-01T00:00:00Z"}`, `"jobs":1`)
	r.want(200, "GET jobs/a/result", "", `"state":"done"`)
	r.want(200, "POST dead/delete", `{}`, `"jobs":1`)
	r.want(200, "GET ", "", `"dead":0`)
}

func TestWithRedisFullOrDownNothingIsAccepted(t *testing.T) {
	t.Parallel()
	server := redistest.NewServer(t)
	rdb := redistest.Connect(t, server.URL())
	r := rigOn(t, rdb, `{}`, nil)
	expect.OK(t, rdb.ConfigSet(t.Context(), "maxmemory", "1").Err())
	r.want(503, "POST jobs", `{"payload": 1}`, `"reason":"redis_full"`)
	r.want(503, "POST jobs/bulk", `{"jobs": [{"payload": 1}]}`, `"reason":"redis_full"`)
	r.want(200, "GET ", "", `"waiting":0`)

	server.Kill()
	for _, line := range []string{"POST jobs", "POST dead/retry", "GET jobs/a/result", "GET /v1/queues"} {
		got := r.want(503, line, `{"payload": 1}`)
		expect.Equal(t, "Retry-After", got.header.Get("Retry-After"), "1")
		expect.Lacks(t, got.body, server.Addr())
	}
}
