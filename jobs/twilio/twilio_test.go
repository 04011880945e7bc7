package twilio

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/internal/sendtest"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/shaper"
)

func TestMain(m *testing.M) { os.Exit(redistest.Run(m)) }

// standIn checks requests as Twilio's documentation specifies. A body that is a
// number asks it for that error code.
func standIn(t *testing.T, config Config) (*Sender, chan url.Values) {
	t.Helper()
	t.Parallel()
	forms, mux := make(chan url.Values, 20), http.NewServeMux()
	mux.HandleFunc("POST /2010-04-01/Accounts/AC1/Messages.json", func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		code, _ := strconv.Atoi(r.PostFormValue("Body"))
		forms <- r.PostForm
		switch validity, err := strconv.Atoi(cmp.Or(r.PostFormValue("ValidityPeriod"), "1")); {
		case user+":"+password != "AC1:token" && user+":"+password != "SK1:secret":
			code = 20003
		case !regexp.MustCompile(`^\+[1-9]\d{1,14}$`).MatchString(r.PostFormValue("To")):
			code = 21211
		case r.PostFormValue("From")+r.PostFormValue("MessagingServiceSid") == "":
			code = 21603
		case err != nil || validity < 1 || validity > 36000:
			code = 90007
		}
		if code == 0 {
			w.WriteHeader(http.StatusCreated)
			fmt.Fprint(w, `{"sid": "SM1", "status": "queued", "error_code": null, "num_segments": "1"}`)
			return
		}
		status := cmp.Or(map[int]int{20003: 401, 20429: 429, 20500: 500}[code], 400)
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"code": %d, "message": "about %s", "status": %d}`, code, r.PostFormValue("To"), status)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	config.AccountSID, config.BaseURL = "AC1", server.URL
	sender, err := New(config)
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, sender.Close()) })
	return sender, forms
}

func message(t *testing.T, sms jobs.SMS) shaper.Job {
	t.Helper()
	sms.To = "+1 202 555 0143"
	job, err := sms.Job("q")
	expect.OK(t, err)
	return job
}

func TestAMessageCarriesWhatIsLeftOfItsTTL(t *testing.T) {
	sender, forms := standIn(t, Config{AuthToken: "token", From: "+12025550100"})
	job := message(t, jobs.SMS{Body: "a&b 中"})
	expect.Equal(t, "result", string(sendtest.Run(t, sender, job, 1).Result), `{"sid":"SM1"}`)
	expect.Equal(t, "form", <-forms, url.Values{"To": {"+12025550143"}, "From": {"+12025550100"}, "Body": {"a&b 中"}})

	for ttl, want := range map[time.Duration]int{10 * time.Minute: 570, shaper.Day: 36000} {
		job.TTL = ttl
		expect.Equal(t, "verdict", sendtest.Verdict(sendtest.Run(t, sender, job, 1)), "done")
		got, _ := strconv.Atoi((<-forms).Get("ValidityPeriod"))
		expect.Near(t, "validity", got, want, 30)
	}
}

func TestATemplateThroughAServiceWithAnAPIKey(t *testing.T) {
	sender, forms := standIn(t, Config{APIKey: "SK1", AuthToken: "secret", MessagingServiceSID: "MG1"})
	expect.Equal(t, "verdict", sendtest.Verdict(sendtest.Run(t, sender, message(t, jobs.SMS{Template: "HX1", Params: jobs.Params{"1": "Li"}}), 1)), "done")
	expect.Equal(t, "form", <-forms, url.Values{
		"To": {"+12025550143"}, "MessagingServiceSid": {"MG1"}, "ContentSid": {"HX1"}, "ContentVariables": {`{"1":"Li"}`},
	})
}

func TestErrorCodesBecomeOutcomes(t *testing.T) {
	sender, _ := standIn(t, Config{AuthToken: "token", From: "+12025550100"})
	for code, want := range map[string]string{
		"20429": "throttled", "21611": "throttled", "63038": "throttled", "21610": "permanent", "21211": "permanent",
		"20003": "broken", "21606": "broken", "20500": "failed",
	} {
		job := sendtest.Run(t, sender, message(t, jobs.SMS{Body: code}), 1)
		expect.Contains(t, sendtest.Verdict(job), want+": twilio error "+code)
		expect.Lacks(t, job.LastError(), "5550143")
		expect.Contains(t, string(job.Result), "about +12025550143")
		expect.Equal(t, "unknown", job.Failures[0].MaybeTaken, code == "20500")
	}
}
