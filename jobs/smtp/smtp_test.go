package smtp

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"log"
	"net"
	"net/mail"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/emersion/go-sasl"
	server "github.com/emersion/go-smtp"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/internal/sendtest"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/shaper"
)

func TestMain(m *testing.M) { os.Exit(redistest.Run(m)) }

// relay is an SMTP server whose replies a test scripts. A reply is used once, and
// is keyed by a recipient, "MAIL" or "DATA". The reply "drop" hangs up.
type relay struct {
	mu          sync.Mutex
	replies     map[string][]string
	delivered   []string
	ids         []string // of every message read, delivered or not
	connections []*server.Conn
}

type session struct {
	*relay
	conn       *server.Conn
	recipients []string
}

func (r *relay) NewSession(conn *server.Conn) (server.Session, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.connections = append(r.connections, conn)
	return &session{relay: r, conn: conn}, nil
}

func (s *session) reply(key string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.replies[key]) == 0 {
		return nil
	}
	reply := s.replies[key][0]
	if s.replies[key] = s.replies[key][1:]; reply == "drop" {
		return errors.Join(s.conn.Conn().Close(), io.EOF)
	}
	code, _ := strconv.Atoi(reply[:3])
	return &server.SMTPError{Code: code, EnhancedCode: server.NoEnhancedCode, Message: reply[4:]}
}

func (s *session) Reset()                                 { s.recipients = nil }
func (*session) Logout() error                            { return nil }
func (*session) AuthMechanisms() []string                 { return []string{sasl.Plain} }
func (s *session) Mail(string, *server.MailOptions) error { return s.reply("MAIL") }

func (*session) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, _, password string) error {
		if password != "right" {
			return server.ErrAuthFailed
		}
		return nil
	}), nil
}

func (s *session) Rcpt(to string, _ *server.RcptOptions) error {
	err := s.reply(to)
	if err == nil {
		s.recipients = append(s.recipients, to)
	}
	return err
}

func (s *session) Data(r io.Reader) error {
	data, _ := io.ReadAll(r)
	message, err := mail.ReadMessage(bytes.NewReader(data))
	if err != nil {
		return err
	}
	err = s.reply("DATA")
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ids = append(s.ids, message.Header.Get("Message-Id")); err == nil {
		s.delivered = append(s.delivered, s.recipients...)
	}
	return err
}

func (r *relay) outcome() (delivered string, ids []string, connections int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.delivered, " "), slices.Clone(r.ids), len(r.connections)
}

func open(t *testing.T, config Config) *Sender {
	t.Helper()
	config.Host, config.From = "127.0.0.1", "Shop <shop@x.test>"
	sender, err := New(config)
	expect.OK(t, err)
	t.Cleanup(func() { expect.OK(t, sender.Close()) })
	return sender
}

func startRelay(t *testing.T, config Config, replies map[string][]string) (*relay, *Sender) {
	t.Helper()
	r := &relay{replies: replies}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	expect.OK(t, err)
	s := server.NewServer(r)
	s.AllowInsecureAuth, s.ErrorLog = true, log.New(io.Discard, "", 0)
	go func() { _ = s.Serve(listener) }()
	t.Cleanup(func() { s.Close() })
	config.Port, config.TLS = int(netip.MustParseAddrPort(listener.Addr().String()).Port()), cmp.Or(config.TLS, "none")
	return r, open(t, config)
}

func send(t *testing.T, sender *Sender, email jobs.Email, attempts int) shaper.JobInfo {
	t.Helper()
	if email.To == nil {
		email.To = jobs.Addresses{"a@x.test", "b@x.test"}
	}
	email.Subject, email.Text = cmp.Or(email.Subject, "s"), cmp.Or(email.Text, "t")
	job, err := email.Job("q")
	expect.OK(t, err)
	return sendtest.Run(t, sender, job, attempts)
}

func TestRepliesBecomeOutcomesAndNobodyGetsTwoCopies(t *testing.T) {
	t.Parallel()
	const both = "a@x.test b@x.test"
	for name, c := range map[string]struct {
		replies          map[string][]string
		first, delivered string
	}{
		"4xx":             {map[string][]string{"DATA": {"451 4.3.0 later"}}, "failed: SMTP 451 4.3.0 at the end of the message", both},
		"5xx":             {map[string][]string{"DATA": {"554 5.7.1 spam"}}, "permanent: SMTP 554 5.7.1 at the end of the message", ""},
		"daily quota":     {map[string][]string{"MAIL": {"550 5.4.5 quota"}}, "throttled: SMTP 550 5.4.5 at MAIL FROM: the daily quota is used up: throttled for 30m0s", both},
		"too fast":        {map[string][]string{"DATA": {"454 Throttling failure: Maximum sending rate exceeded"}}, "throttled: SMTP 454 at the end of the message: throttled", both},
		"another 454":     {map[string][]string{"MAIL": {"454 Temporary service failure"}}, "failed: SMTP 454 at MAIL FROM", both},
		"421 mid-way":     {map[string][]string{"b@x.test": {"421 4.7.0 bye"}}, "throttled: SMTP 421 4.7.0 at RCPT TO: throttled", both},
		"one refused":     {map[string][]string{"a@x.test": {"550 5.1.1 <a@x.test> unknown"}}, "done", "b@x.test"},
		"all refused":     {map[string][]string{"a@x.test": {"550 no"}, "b@x.test": {"550 5.1.1 <b@x.test> unknown"}}, "permanent: SMTP 550 5.1.1 at RCPT TO", ""},
		"one postponed":   {map[string][]string{"b@x.test": {"450 4.2.1 busy", "552 5.5.3 too many"}}, "deferred: SMTP 450 4.2.1 at RCPT TO: deferred for 2s", both},
		"then refused":    {map[string][]string{"b@x.test": {"450 busy", "550 no"}}, "deferred: SMTP 450 at RCPT TO: deferred for 2s", "a@x.test"},
		"drop after DATA": {map[string][]string{"DATA": {"drop"}}, "failed: no reply to the end of the message: EOF: the provider may have taken it (unknown)", both},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			relay, sender := startRelay(t, Config{}, c.replies)
			job := send(t, sender, jobs.Email{}, 3)
			expect.Equal(t, "done", job.State == shaper.Done, c.delivered != "")
			if len(job.Failures) > 0 {
				job = shaper.JobInfo{Failures: job.Failures[:1]}
			}
			expect.Equal(t, "first attempt", sendtest.Verdict(job), c.first)
			delivered, ids, _ := relay.outcome()
			expect.Equal(t, "delivered", delivered, c.delivered)
			if len(slices.Compact(ids)) > 1 {
				t.Errorf("the Message-ID changed: %q", ids)
			}
		})
	}
}

func TestTheResultNamesWhoWasRefused(t *testing.T) {
	t.Parallel()
	_, sender := startRelay(t, Config{}, map[string][]string{"a@x.test": {"550 unknown"}})
	expect.Contains(t, string(send(t, sender, jobs.Email{}, 1).Result), `"accepted":["b@x.test"],"refused":{"a@x.test":"550 unknown"}`)
}

func TestConnectionsAreReusedAndReplacedWhenStale(t *testing.T) {
	t.Parallel()
	relay, sender := startRelay(t, Config{Username: "u", Password: "right"}, nil)
	for i := range 4 {
		expect.Equal(t, "verdict", sendtest.Verdict(send(t, sender, jobs.Email{}, 1)), "done")
		if _, _, connections := relay.outcome(); i == 1 {
			expect.Equal(t, "connections", connections, 1)
			expect.OK(t, relay.connections[0].Conn().Close())
		}
	}
	_, ids, connections := relay.outcome()
	expect.Equal(t, "messages, connections", []int{len(ids), connections}, []int{4, 2})
}

func TestAnUnusableAccountOpensTheCircuit(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]Config{
		"SMTP 535":           {Username: "u", Password: "wrong"},
		"offers no STARTTLS": {Username: "u", Password: "right", TLS: "starttls"},
	} {
		_, sender := startRelay(t, config, nil)
		expect.Contains(t, sendtest.Verdict(send(t, sender, jobs.Email{}, 1)), "broken: ", want)
	}
}

func TestOnlyAllowedSendersMayBeNamed(t *testing.T) {
	t.Parallel()
	_, sender := startRelay(t, Config{AllowFrom: []string{"*@news.test"}}, nil)
	for from, want := range map[string]string{
		"SHOP@x.test": "done", "Li <li@news.test>": "done",
		"boss@x.test": "permanent: payload.from is not in allow_from", "li@fakenews.test": "permanent: payload.from is not in allow_from",
	} {
		expect.Equal(t, from, sendtest.Verdict(send(t, sender, jobs.Email{From: from}, 1)), want)
	}
}
