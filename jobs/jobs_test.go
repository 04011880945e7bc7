package jobs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/shaper"
)

func TestSegments(t *testing.T) {
	t.Parallel()
	x := strings.Repeat
	for text, want := range map[string]int{
		x("a", 160): 1, x("a", 161): 2, x("a", 306): 2, x("a", 307): 3, x("a", 1600): 11,
		x("a", 158) + "€": 1, x("a", 159) + "€": 2, x("a", 152) + "€" + x("a", 152): 3,
		x("a", 159) + "Ç": 1, x("a", 70) + "ç": 2, x("a", 70) + "`": 2,
		x("中", 70): 1, x("中", 71): 2, x("中", 134): 2, x("中", 135): 3, "中" + x("€", 69): 1,
		x("😀", 35): 1, x("😀", 36): 2, x("😀", 67): 3, x("中", 66) + "😀" + x("中", 66): 3,
		x("中", 64) + "🇨🇳" + x("中", 66): 3, // a flag stays whole
	} {
		expect.Equal(t, text, Segments(text), want)
	}
}

func TestPayloadsAreNormalisedAndCosted(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ jobType, payload, want string }{
		{TypeSMS, `{"to": " +1 (202) 555-0143 ", "body": "a<b"}`, `1 {"to":"+12025550143","body":"a<b"}`},
		{TypeSMS, `{"To": "+8613800138000", "template": "T", "params": {"code": 4711}}`, `1 {"to":"+8613800138000","template":"T","params":{"code":"4711"}}`},
		{
			TypeEmail, `{"to": "a@x.test; \"Li, B\" <b@x.test>", "bcc": ["A@x.test", "c@x.test"], "subject": "s", "text": "t"}`,
			`3 {"to":["a@x.test","\"Li, B\" <b@x.test>"],"bcc":["A@x.test","c@x.test"],"subject":"s","text":"t"}`,
		},
		{TypeHTTP, `{"method": "put", "path": "/a..b?x=../y", "body": {"n": 12345678901234567890}}`, `1 {"method":"PUT","path":"/a..b?x=../y","body":{"n":12345678901234567890}}`},
		{"own", `not JSON`, `0 not JSON`},
	} {
		job, err := Prepare(shaper.Job{Type: c.jobType, Payload: []byte(c.payload)})
		expect.OK(t, err)
		expect.Equal(t, c.payload, fmt.Sprintf("%d %s", job.Cost, job.Payload), c.want)
	}
}

func TestAGivenCostCanRaiseThePayloadsButNotLowerIt(t *testing.T) {
	t.Parallel()
	job, err := SMS{To: "+12025550143", Body: strings.Repeat("a", 307)}.Job("q")
	expect.OK(t, err)
	for given, want := range map[int]int{1: 3, 9: 9} {
		job.Cost = given
		prepared, err := Prepare(job)
		expect.OK(t, err)
		expect.Equal(t, "cost", prepared.Cost, want)
	}
}

func TestBadPayloadsAreRefusedByField(t *testing.T) {
	t.Parallel()
	const mail = `"subject": "s", "text": "t"`
	for _, c := range []struct{ jobType, payload, want string }{
		{TypeSMS, `{"to": "2025550143", "body": "b"}`, `payload.to: is "2025550143", want it to begin with +`},
		{TypeSMS, `{"to": "+861380013800", "body": "b"}`, `not a valid phone number`},
		{TypeSMS, `{"to": "+1 800 FLOWERS", "body": "b"}`, `not a valid phone number`},
		{TypeSMS, `{"to": "8.6138E+12", "body": "b"}`, `a spreadsheet has rounded`},
		{TypeSMS, `{"to": 12025550143, "body": "b"}`, `payload.to: is a JSON number, want text`},
		{TypeSMS, `{"to": "+12025550143"}`, `payload.body: is empty`},
		{TypeSMS, `{"to": "+12025550143", "text": "b"}`, `payload.text: unknown key`},
		{TypeSMS, `{"to": "+12025550143", "body": "` + strings.Repeat("a", 1601) + `"}`, `has 1601 characters`},
		{TypeEmail, `{` + mail + `}`, `payload.to: has 0 addresses`},
		{TypeEmail, `{"to": "a@x.test", "cc": "nobody", ` + mail + `}`, `payload.cc: is "nobody"`},
		{TypeEmail, `{"to": ["a@x.test\r\nBcc: b@x.test"], ` + mail + `}`, `payload.to:`},
		{TypeEmail, `{"to": "a@x.test", "subject": "s\r\nBcc: b@x.test", "text": "t"}`, `payload.subject:`},
		{TypeEmail, `{"to": "a@x.test", "headers": {"X": "1\r\nBcc: b@x.test"}, ` + mail + `}`, `payload.headers.X: holds a line break`},
		{TypeEmail, `{"to": "a@x.test", "headers": {"bcc": "b@x.test"}, ` + mail + `}`, `payload.headers.bcc: is set by the sender`},
		{TypeHTTP, `{"method": "GET /x"}`, `payload.method:`},
		{TypeHTTP, `{"body": 1, "text": "t"}`, `only one of`},
		{TypeHTTP, `{"headers": {"X\r\nY": "1"}}`, `payload.headers: has the name`},
		{TypeHTTP, `{"url": "file:///etc/hosts"}`, `payload.url:`},
		{TypeHTTP, `[]`, `payload: is a JSON array, want an object`},
	} {
		_, err := Prepare(shaper.Job{Type: c.jobType, Payload: []byte(c.payload)})
		expect.Error(t, err, shaper.ErrInvalid, c.want)
	}
}

func TestASendersErrorLeavesTheValueOut(t *testing.T) {
	t.Parallel()
	err := Read(asynq.NewTask(TypeSMS, []byte(`{"to": "+1202555", "body": "b"}`)), &SMS{})
	expect.Error(t, err, asynq.SkipRetry, "payload.to is not valid")
	expect.Lacks(t, err.Error(), "1202")
	expect.Error(t, Read(asynq.NewTask(TypeHTTP, nil), &SMS{}), asynq.SkipRetry, `this sender takes "sms"`)
}
