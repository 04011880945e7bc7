package aliyun

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/internal/sendtest"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/shaper"
)

func TestMain(m *testing.M) { os.Exit(redistest.Run(m)) }

// The vector is the worked example in Alibaba Cloud's description of the scheme.
func TestACS3Signature(t *testing.T) {
	t.Parallel()
	request := &http.Request{
		Method: http.MethodPost, URL: &url.URL{Host: "ecs.cn-shanghai.aliyuncs.com", Path: "/"},
		Header: http.Header{"X-Acs-Action": {"RunInstances"}, "X-Acs-Version": {"2014-05-26"}},
	}
	sign(request, url.Values{"ImageId": {"win2019_1809_x64_dtc_zh-cn_40G_alibase_20230811.vhd"}, "RegionId": {"cn-shanghai"}},
		Config{AccessKeyID: "YourAccessKeyId", AccessKeySecret: "YourAccessKeySecret"},
		time.Date(2023, 10, 26, 10, 22, 32, 0, time.UTC), "3156853299f313e23d1673dc12e1703d")
	expect.Equal(t, "authorization", request.Header.Get("Authorization"), "ACS3-HMAC-SHA256 Credential=YourAccessKeyId,"+
		"SignedHeaders=host;x-acs-action;x-acs-content-sha256;x-acs-date;x-acs-signature-nonce;x-acs-version,"+
		"Signature=06563a9e1b43f5dfe96b81484da74bceab24a1d853912eee15083a6f0f3283c0")
}

// authorization works the header out from a request as it arrived, apart from sign.
func authorization(r *http.Request) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(r.URL.Query())) {
		value := regexp.MustCompile(`[^\w.~-]`).ReplaceAllStringFunc(r.URL.Query().Get(name), func(s string) string {
			return "%" + strings.ReplaceAll(fmt.Sprintf("% X", s), " ", "%")
		})
		pairs = append(pairs, name+"="+value)
	}
	const names = "host;x-acs-action;x-acs-content-sha256;x-acs-date;x-acs-signature-nonce;x-acs-version"
	headers := "host:" + r.Host + "\n"
	for _, name := range strings.Split(names, ";")[1:] {
		headers += name + ":" + r.Header.Get(name) + "\n"
	}
	body, _ := io.ReadAll(r.Body)
	canonical := fmt.Appendf(nil, "POST\n/\n%s\n%s\n%s\n%x", strings.Join(pairs, "&"), headers, names, sha256.Sum256(body))
	mac := hmac.New(sha256.New, []byte("secret"))
	fmt.Fprintf(mac, "ACS3-HMAC-SHA256\n%x", sha256.Sum256(canonical))
	return fmt.Sprintf("ACS3-HMAC-SHA256 Credential=id,SignedHeaders=%s,Signature=%x", names, mac.Sum(nil))
}

// standIn checks requests as the documentation specifies, and answers with the
// template's name as its code.
func standIn(t *testing.T, secret string) (*Sender, chan url.Values) {
	t.Helper()
	queries, nonces := make(chan url.Values, 20), sync.Map{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		queries <- r.URL.Query()
		code := r.URL.Query().Get("TemplateCode")
		switch _, seen := nonces.Swap(r.Header.Get("X-Acs-Signature-Nonce"), true); {
		case r.Header.Get("Authorization") != authorization(r):
			code = "SignatureDoesNotMatch"
		case seen:
			code = "SignatureNonceUsed"
		case r.Header.Get("X-Acs-Action")+r.Header.Get("X-Acs-Version") != "SendSms2017-05-25":
			code = "InvalidAction.NotFound"
		}
		if code != "OK" && !strings.HasPrefix(code, "is") {
			w.WriteHeader(http.StatusBadRequest)
		}
		fmt.Fprintf(w, `{"Code": %q, "BizId": "b", "RequestId": "r"}`, code)
	}))
	t.Cleanup(server.Close)
	sender, err := New(Config{AccessKeyID: "id", AccessKeySecret: secret, SignName: "商店", BaseURL: server.URL})
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, sender.Close()) })
	return sender, queries
}

func send(t *testing.T, sender *Sender, sms jobs.SMS) shaper.JobInfo {
	t.Helper()
	sms.To = cmp.Or(sms.To, "+8613800138000")
	job, err := sms.Job("q")
	expect.OK(t, err)
	return sendtest.Run(t, sender, job, 1)
}

func TestATemplateIsSignedAndSent(t *testing.T) {
	t.Parallel()
	sender, queries := standIn(t, "secret")
	for to, want := range map[string]string{"+86 138 0013 8000": "13800138000", "+12025550143": "12025550143"} {
		job := send(t, sender, jobs.SMS{To: to, Template: "OK", Params: jobs.Params{"name": "李 *~+"}})
		expect.Equal(t, "result", string(job.Result), `{"code":"OK","biz_id":"b","request_id":"r"}`)
		query := <-queries
		query.Del("OutId")
		expect.Equal(t, "query", query, url.Values{
			"PhoneNumbers": {want}, "SignName": {"商店"}, "TemplateCode": {"OK"}, "TemplateParam": {`{"name":"李 *~+"}`},
		})
	}
}

func TestCodesBecomeOutcomes(t *testing.T) {
	t.Parallel()
	sender, _ := standIn(t, "secret")
	for code, want := range map[string]string{
		"isv.BUSINESS_LIMIT_CONTROL": "deferred", "Throttling.User": "throttled", "isp.SYSTEM_ERROR": "failed",
		"isv.MOBILE_NUMBER_ILLEGAL": "permanent", "isv.AMOUNT_NOT_ENOUGH": "broken", "isp.RAM_PERMISSION_DENY": "broken",
	} {
		expect.Contains(t, sendtest.Verdict(send(t, sender, jobs.SMS{Template: code})), want+": "+code)
	}
	expect.Contains(t, sendtest.Verdict(send(t, sender, jobs.SMS{Body: "text"})), "permanent: ", "only templates")
	sender, _ = standIn(t, "wrong")
	expect.Contains(t, sendtest.Verdict(send(t, sender, jobs.SMS{Template: "OK"})), "broken: SignatureDoesNotMatch")
}
