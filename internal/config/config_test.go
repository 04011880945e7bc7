package config

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/jobs/twilio"
	"github.com/spillway-queue/spillway/shaper"
)

func parse(text string) (Config, error) {
	return Parse("f.yaml", []byte(text), func(name string) (string, bool) {
		value, ok := map[string]string{"TOKEN": "a: #b\"", "BURST": "20", "EMPTY": ""}[name]
		return value, ok
	})
}

const sample = `# ${UNSET} in a comment
queues:
  crm: &shared
    rate: ${RATE:-100/s}
    burst: ${BURST}
    retries: 0
    hours: {from: 08:00, to: "21:00"}
    tenants:
      007: {weight: 2}
    send:
      http: {base_url: "https://api.test", headers: {Authorization: "Bearer ${TOKEN}", X: "$${KEPT}"}}
  sms:
    <<: *shared
    send:
      twilio: {account_sid: AC1, auth_token: 0123, from: +12025550100}
`

func TestValuesStayAsTheyWereTyped(t *testing.T) {
	t.Parallel()
	config, err := parse(sample)
	expect.OK(t, err)
	expect.Equal(t, "headers", config.Queues["crm"].Send.HTTP.Headers, map[string]string{"Authorization": `Bearer a: #b"`, "X": "${KEPT}"})
	expect.Equal(t, "twilio", *config.Queues["sms"].Send.Twilio, twilio.Config{AccountSID: "AC1", AuthToken: "0123", From: "+12025550100"})
	expect.Equal(t, "policy", config.Policies()["sms"], shaper.Policy{
		Rate: shaper.Rate{Count: 100, Per: time.Second}, Burst: 20, Retries: new(0), Type: "sms",
		Hours: &shaper.Hours{From: "08:00", To: "21:00"}, Tenants: map[string]shaper.TenantPolicy{"007": {Weight: 2}},
	})
}

func TestASchedulesPayloadKeepsItsNumbersAndItsText(t *testing.T) {
	t.Parallel()
	config, err := parse(`queues:
  q:
    send: {log: {}}
    schedules:
      a:
        cron: "@daily"
        payload: &p
          n: ${BURST}
          list: [1.10, "2", 0123, +15550100, true, yes, null, <b>]
      b: {cron: "@daily", payload: {<<: *p, n: 1}}
`)
	expect.OK(t, err)
	const list = `{"list":[1.10,"2","0123","+15550100",true,"yes",null,"<b>"],`
	expect.Equal(t, "a", config.Queues["q"].Schedules["a"].Payload, list+`"n":20}`)
	expect.Equal(t, "b", config.Queues["q"].Schedules["b"].Payload, list+`"n":1}`)
}

func TestAFileSavedOnWindowsReadsTheSame(t *testing.T) {
	t.Parallel()
	want, err := parse(sample)
	expect.OK(t, err)
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	expect.OK(t, err)
	for _, text := range []string{crlf, "\ufeff" + crlf, wide, strings.Replace(sample, "rate:", "Rate:", 1)} {
		got, err := parse(text)
		expect.OK(t, err)
		expect.Equal(t, "config", got, want)
	}
}

func TestAMistakeIsNamedByFileLineAndKey(t *testing.T) {
	t.Parallel()
	const queue = "queues:\n  q:\n    send: {log: {}}\n    "
	for text, want := range map[string]string{
		"":                                     "f.yaml: is empty",
		"listen: x":                            "f.yaml: has no queues",
		"queues: [a":                           "f.yaml: yaml: line 1",
		queue + "rate: ten/s":                  `f.yaml:4: queues.q.rate: is "ten/s", want a number per length of time`,
		queue + "rate: 0/s":                    `f.yaml:4: queues.q.rate: is "0/s", want more than 0`,
		queue + "rate: ${EMPTY}":               `f.yaml:4: queues.q.rate: is ""`,
		queue + "rate: ${UNSET}":               "f.yaml:4: queues.q.rate: uses ${UNSET}, which is not set",
		queue + "intake: {asynq: {}}":          "f.yaml:4: queues.q.intake.asynq.queue: is missing",
		queue + "schedules: {a: {cron: soon}}": `f.yaml:4: queues.q.schedules.a.cron: is "soon"`,
		queue + "schedules: {a: {payload: &x [*x]}}":                            "contains itself",
		"queues: {q: {send: {asynq: {queue: a}}, intake: {asynq: {queue: a}}}}": "go round for ever",
		queue + "brust: 2":                       "f.yaml:4: queues.q.brust: unknown key",
		queue + "rate: 1/s\n    rate: 2/s":       `line 5: mapping key "rate" already defined`,
		queue + "quotas:\n    - 1/s\n    - 0/h":  `f.yaml:6: queues.q.quotas[1]: is "0/h"`,
		queue + "tenants:\n      a.b: {plan: x}": `f.yaml:5: queues.q.tenants.a.b.plan: is "x"`,
		queue + "\nslack: 2s":                    "f.yaml:5: slack: is 2s",
		queue + "\n---\nqueues: {}":              "a second document",
		"queues:\n  SMS: {send: {log: {}}}":      "f.yaml:2: queues.SMS: want a name",
		"queues:\n  q: {rate: 1/s}":              "f.yaml:2: queues.q.send: want one sender",

		"queues:\n  q:\n    send: {log: {}, smtp: {}}":                    "f.yaml:3: queues.q.send: has both smtp and log",
		"queues:\n  q:\n    send:\n      http:\n        base_url: secret": "f.yaml:5: queues.q.send.http.base_url: want an http or https URL",
		"queues:\n  q:\n    send:\n      http: {headers: secret}":         "f.yaml:4: queues.q.send.http.headers: want keys with values",
	} {
		_, err := parse(text)
		expect.Error(t, err, nil, want)
		expect.Lacks(t, fmt.Sprint(err), "secret")
	}
}

func TestEveryConfigInDeployAndInTheRecipesLoads(t *testing.T) {
	t.Parallel()
	load := func(path, text string) {
		_, err := Parse(path, []byte(text), func(string) (string, bool) { return rand.Text(), true })
		expect.OK(t, err)
	}
	read := func(path string) string {
		data, err := os.ReadFile("../../" + path)
		expect.OK(t, err)
		return string(data)
	}
	for _, path := range []string{"deploy/demo.yaml", "deploy/spillway.yaml", "deploy/compose/spillway.yaml"} {
		load(path, read(path))
	}
	_, configMap, _ := strings.Cut(read("deploy/kubernetes.yaml"), "spillway.yaml: |\n")
	load("the ConfigMap", strings.Split(configMap, "---")[0])
	recipes := strings.Split(read("docs/recipes.md"), "```yaml\n")[1:]
	expect.Equal(t, "recipes", len(recipes), 5)
	for i, recipe := range recipes {
		load(fmt.Sprint("recipe ", i+1), strings.Split(recipe, "```")[0])
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		config, err := parse(text)
		if err != nil {
			expect.Contains(t, err.Error(), "f.yaml")
		}
		for _, policy := range config.Policies() {
			expect.OK(t, policy.Validate())
		}
	})
}
