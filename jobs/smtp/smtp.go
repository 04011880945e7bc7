// Package smtp sends [jobs.Email] payloads through an SMTP server.
package smtp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	netmail "net/mail"
	"slices"
	"strings"

	"github.com/hibiken/asynq"
	"github.com/wneessen/go-mail"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/shaper"
)

// Config configures a [Sender]. Host and From are required.
type Config struct {
	Host string `json:"host"`
	// Port is 587 unless set, or 465 with implicit TLS.
	Port int `json:"port"`
	// TLS is "starttls", which the server must then offer, "implicit" or "none".
	// Unless set it is implicit on port 465, and starttls on any other.
	TLS string `json:"tls"`
	// CAFile holds, as PEM, the authorities to trust in place of the system's.
	CAFile   string `json:"ca_file"`
	Username string `json:"username"`
	Password string `json:"password"`
	// From is the sender of jobs that name none.
	From string `json:"from"`
	// AllowFrom lists the other senders that a job may name: addresses, or
	// "*@example.com" for a domain.
	AllowFrom []string `json:"allow_from"`
}

// Result is kept with the job as JSON. A later attempt reads it, and leaves out the
// recipients that are settled.
type Result struct {
	MessageID string   `json:"message_id"`
	Accepted  []string `json:"accepted,omitempty"`
	// Refused holds the server's reply for each recipient that it refused for good.
	Refused map[string]string `json:"refused,omitempty"`
	// Reply is the server's last word on the message.
	Reply string `json:"reply,omitempty"`
}

// Sender is an asynq.Handler for jobs of type [jobs.TypeEmail]. It opens as many
// connections as jobs run at once, so give the queue a concurrency.
type Sender struct {
	config Config
	pool   *pool
}

// New checks config and returns a sender. It does not connect yet.
func New(config Config) (*Sender, error) {
	from, err := netmail.ParseAddress(config.From)
	if err != nil {
		return nil, decode.Invalid(decode.Errorf("from", "is %q, want an e-mail address", config.From))
	}
	config.AllowFrom = append(slices.Clone(config.AllowFrom), from.Address)
	pool, err := newPool(config, domainOf(from.Address))
	if err != nil {
		return nil, decode.Invalid(err)
	}
	return &Sender{config: config, pool: pool}, nil
}

// Close closes idle connections.
func (s *Sender) Close() error {
	s.pool.close()
	return nil
}

// ProcessTask sends one message. The job is done once any recipient has it and
// none is left to try; [Result] lists those that were refused.
func (s *Sender) ProcessTask(ctx context.Context, task *asynq.Task) error {
	var email jobs.Email
	if err := jobs.Read(task, &email); err != nil {
		return err
	}
	job, _ := shaper.JobFromContext(ctx)
	var result Result
	if json.Unmarshal(job.Result, &result) != nil || len(result.Accepted) == 0 {
		result = Result{} // nobody has it yet, so all are worth another try
	}
	letter, err := s.compose(email, jobs.DeliveryID(ctx, task), &result)
	if err != nil {
		return shaper.Permanent(err)
	}
	letter.attempt = job.Attempts
	err = s.pool.send(ctx, letter, &result)
	if encoded, err := decode.Marshal(result); err == nil {
		_ = shaper.SetResult(ctx, encoded) // outside a worker there is nowhere to keep it
	}
	return err
}

func domainOf(address string) string {
	return address[strings.LastIndex(address, "@")+1:]
}

// letter is a message ready for the wire.
type letter struct {
	from       string
	recipients []string
	data       []byte
	attempt    int
}

func (s *Sender) compose(email jobs.Email, id string, result *Result) (letter, error) {
	message := mail.NewMsg(mail.WithNoDefaultUserAgent())
	err := errors.Join(message.From(cmp.Or(email.From, s.config.From)), message.To(email.To...), message.Cc(email.Cc...))
	if email.ReplyTo != "" {
		err = errors.Join(err, message.ReplyTo(email.ReplyTo))
	}
	if err != nil {
		return letter{}, errors.New("the payload has an address that is not valid") // err would quote it
	}
	from := message.GetFrom()[0].Address
	domain := domainOf(from)
	if !slices.ContainsFunc(s.config.AllowFrom, func(allowed string) bool {
		return strings.EqualFold(allowed, from) || strings.EqualFold(allowed, "*@"+domain)
	}) {
		return letter{}, errors.New("payload.from is not in allow_from")
	}

	message.Subject(email.Subject)
	message.SetMessageIDWithValue(id + "@" + domain)
	for name, value := range email.Headers {
		if strings.EqualFold(name, string(mail.HeaderMessageID)) {
			name = string(mail.HeaderMessageID)
		}
		message.SetGenHeader(mail.Header(name), value)
	}
	if email.Text != "" {
		message.AddAlternativeString(mail.TypeTextPlain, email.Text)
	}
	if email.HTML != "" {
		message.AddAlternativeString(mail.TypeTextHTML, email.HTML)
	}
	var data bytes.Buffer
	if _, err := message.WriteTo(&data); err != nil {
		return letter{}, fmt.Errorf("compose the message: %w", err)
	}

	result.MessageID = message.GetMessageID()
	pending := slices.DeleteFunc(email.Recipients(), func(r string) bool {
		return slices.Contains(result.Accepted, r) || result.Refused[r] != ""
	})
	return letter{from: from, recipients: pending, data: data.Bytes()}, nil
}
