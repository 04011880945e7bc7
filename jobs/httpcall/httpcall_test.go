package httpcall

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/internal/sendtest"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/shaper"
)

func TestMain(m *testing.M) { os.Exit(redistest.Run(m)) }

// provider starts a server that passes on each request, as text, before answering it.
func provider(t *testing.T, answer http.HandlerFunc) (address string, requests chan string) {
	t.Helper()
	t.Parallel()
	requests = make(chan string, 20)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		dump, _ := httputil.DumpRequest(r, true) // it leaves the body to be read again
		requests <- string(dump)
		if answer != nil {
			answer(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func open(t *testing.T, config Config) *Sender {
	t.Helper()
	sender, err := New(config)
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, sender.Close()) })
	return sender
}

func call(payload string) shaper.Job {
	return shaper.Job{Type: jobs.TypeHTTP, Payload: []byte(payload)}
}

func TestRequestsArriveAsTheJobSays(t *testing.T) {
	address, requests := provider(t, nil)
	sender := open(t, Config{BaseURL: address + "/v1/?key=k", Headers: map[string]string{"Authorization": "ours"}})
	for payload, want := range map[string][]string{
		`{"path": "/a b/c%2Fd?v=2 3", "body": {"n": 1}}`:                   {"POST /v1/a%20b/c", "?key=k&v=2%203 ", "Content-Type: application/json", "\n" + `{"n": 1}`},
		`{"path": "x%2Fy", "method": "put", "form": {"a": "b&c"}}`:         {"PUT /v1/x%2Fy?key=k ", "x-www-form-urlencoded", "\na=b%26c"},
		`{"text": "<a/>", "headers": {"content-type": "text/xml"}}`:        {"POST /v1/?key=k ", "Content-Type: text/xml", "\n<a/>"},
		`{"method": "GET", "headers": {"authorization": "the job's own"}}`: {"GET /v1/", "Authorization: ours\r\n"},
	} {
		expect.Equal(t, payload, sendtest.Verdict(sendtest.Run(t, sender, call(payload), 1)), "done")
		request := <-requests
		expect.Contains(t, request, want...)
		expect.Lacks(t, request, "job's own")
	}
}

func TestNoJobLeavesTheBaseURL(t *testing.T) {
	address, requests := provider(t, nil)
	sender := open(t, Config{BaseURL: address + "/v1?key=k"})
	for _, payload := range []string{
		`{"path": "//other.test/x"}`, `{"path": "http://other.test/"}`, `{"url": "http://other.test/"}`,
		`{"path": "../admin"}`, `{"path": "/a/../../admin"}`, `{"path": "/%2e%2E/admin"}`, `{"path": "/%252e%252e/admin"}`,
		`{"path": "/..%2fadmin"}`, `{"path": "/..\\admin"}`, `{"path": "/..;/admin"}`, `{"path": "/x\r\nHost: other.test"}`,
		`{"path": "/x?key=mine"}`, `{"headers": {"host": "other.test"}}`, `{"headers": {"X": "1\r\nY: 2"}}`,
	} {
		expect.Error(t, sender.ProcessTask(t.Context(), asynq.NewTask(jobs.TypeHTTP, []byte(payload))), asynq.SkipRetry, "")
	}
	expect.Equal(t, "requests", len(requests), 0)
}

func TestAnswersBecomeOutcomes(t *testing.T) {
	address, requests := provider(t, func(w http.ResponseWriter, r *http.Request) {
		maps.Copy(w.Header(), r.URL.Query())
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.WriteHeader(status)
		fmt.Fprint(w, r.URL.Query().Get("Body"))
	})
	sender := open(t, Config{BaseURL: address})
	for path, want := range map[string]string{
		"/204":                         "done",
		"/307?Location=/204":           "permanent: HTTP 307: redirects are not followed",
		"/400?Body=secret":             "permanent: HTTP 400",
		"/401":                         "broken: HTTP 401: the provider account is unusable",
		"/403":                         "permanent: HTTP 403",
		"/403?Retry-After=5":           "throttled: HTTP 403: throttled for 5s",
		"/409":                         "permanent: HTTP 409",
		"/429":                         "throttled: HTTP 429: throttled",
		"/429?Body=insufficient_quota": "broken: HTTP 429 insufficient_quota: the provider account is unusable",
		"/502":                         "failed: HTTP 502: the provider may have taken it (unknown)",
		"/503":                         "failed: HTTP 503",
	} {
		expect.Equal(t, path, sendtest.Verdict(sendtest.Run(t, sender, call(`{"path": "`+path+`"}`), 1)), want)
		expect.Equal(t, path+" requests", len(requests), 1)
		<-requests
	}
}

func TestALostAnswerIsNotReplayedButRetriedWithTheSameKey(t *testing.T) {
	var served atomic.Int32
	address, requests := provider(t, func(w http.ResponseWriter, _ *http.Request) {
		if n := served.Add(1) % 4; n == 2 { // on a reused connection, which is when Go replays
			panic(http.ErrAbortHandler)
		} else if n == 3 {
			w.WriteHeader(http.StatusConflict)
		}
	})
	sender := open(t, Config{BaseURL: address})
	key := regexp.MustCompile(`Idempotency-Key: "\w{32}"`)
	for _, payload := range []string{`{"body": 1}`, `{"method": "GET"}`} {
		sendtest.Run(t, sender, call(`{}`), 1)
		job := sendtest.Run(t, sender, call(payload), 3)
		expect.Equal(t, "verdict", fmt.Sprint(job.State, job.Attempts, job.Failures[0].MaybeTaken), "done3 true")
		other, first := key.FindString(<-requests), key.FindString(<-requests)
		expect.Equal(t, "keys", []string{key.FindString(<-requests), key.FindString(<-requests)}, []string{first, first})
		expect.Equal(t, "another job's key is the same", other == first, false)
	}
}

func TestARefusedConnectionIsKnownNotToHaveArrived(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(nil)
	server.Close()
	got := sendtest.Verdict(sendtest.Run(t, open(t, Config{BaseURL: server.URL + "/secret"}), call(`{"path": "?token=secret"}`), 1))
	expect.Contains(t, got, "failed: dial tcp")
	expect.Lacks(t, got, "unknown", "secret")
}

func TestTheResponseIsKeptUpToItsCap(t *testing.T) {
	address, _ := provider(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	sender := open(t, Config{BaseURL: address, MaxResult: 10})
	for text, want := range map[string]string{
		`{"a": 1}`:    `{"status":200,"body":{"a":1}}`,
		`<ok>`:        `{"status":200,"body":"<ok>"}`,
		`123456789中文`: `{"status":200,"body":"123456789","truncated":true}`,
	} {
		expect.Equal(t, text, string(sendtest.Run(t, sender, call(`{"text": `+strconv.Quote(text)+`}`), 1).Result), want)
	}
	cost, ok := numberAt([]byte(`{"usage": {"total_tokens": 42}}`), "usage.total_tokens")
	expect.Equal(t, "cost", fmt.Sprint(cost, ok), "42 true")
	_, ok = numberAt([]byte(`{"usage": null}`), "usage.total_tokens")
	expect.Equal(t, "a missing cost", ok, false)
}

// The vector is the one that the Standard Webhooks project publishes.
func TestStandardWebhooksSignature(t *testing.T) {
	t.Parallel()
	sender := open(t, Config{BaseURL: "https://hooks.test", SigningSecret: "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"})
	request, err := sender.request(t.Context(), jobs.HTTP{Text: `{"test": 2432232314}`}, "msg_p5jXN8AQM9LWM0D4loKWxJek", time.Unix(1614265330, 0))
	expect.OK(t, err)
	expect.Equal(t, "signature", request.Header.Get("Webhook-Signature"), "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=")
	expect.Equal(t, "timestamp", request.Header.Get("Webhook-Timestamp"), "1614265330")
}

func TestAllowHostsMatchesWholeNames(t *testing.T) {
	t.Parallel()
	sender := open(t, Config{AllowHosts: []string{"API.one.test", "*.shops.test", "two.test:8443"}})
	for address, want := range map[string]bool{
		"https://api.one.test/x": true, "http://Api.One.test:80": true, "https://a.b.shops.test": true, "https://two.test:8443": true,
		"https://api.one.test:22": false, "https://api.one.test.other.test": false, "https://evilshops.test": false,
		"https://shops.test": false, "https://two.test": false, "https://other.test/.shops.test": false,
	} {
		_, err := sender.target(jobs.HTTP{URL: address})
		expect.Equal(t, address, err == nil, want)
	}
}

// This asks the dial check alone, and connects to nothing.
func TestTheGuardRefusesAddressesThatAreNotPublic(t *testing.T) {
	t.Parallel()
	g, err := newGuard(Config{AllowNetworks: []string{"10.1.0.0/16"}})
	expect.OK(t, err)
	for host, want := range map[string]bool{
		"203.0.113.7": true, "[2001:db8::1]": true, "10.1.2.3": true,
		"127.0.0.1": false, "10.2.0.1": false, "172.16.0.1": false, "192.168.0.1": false, "169.254.0.1": false, "100.64.0.1": false,
		"0.0.0.0": false, "224.0.0.1": false, "[::1]": false, "[::]": false, "[fe80::1%eth0]": false, "[fd00::1]": false,
		"[::ffff:127.0.0.1]": false, "[64:ff9b::a02:1]": false, "[2002:7f00:1::]": false,
	} {
		expect.Equal(t, host, g.control("tcp", host+":443", nil) == nil, want)
	}
}

func TestTheGuardStandsBetweenAJobAndOurOwnServer(t *testing.T) {
	address, requests := provider(t, nil)
	job := call(`{"url": "` + address + `"}`)
	got := sendtest.Verdict(sendtest.Run(t, open(t, Config{AllowHosts: []string{"*:*"}}), job, 1))
	expect.Equal(t, "refused", got, "permanent: "+errForbiddenAddress.Error())
	expect.Equal(t, "requests", len(requests), 0)
	got = sendtest.Verdict(sendtest.Run(t, open(t, Config{AllowHosts: []string{"*:*"}, AllowNetworks: []string{"127.0.0.0/8"}}), job, 1))
	expect.Equal(t, "allowed", got, "done")
}
