// Package twilio sends [jobs.SMS] payloads through Twilio's Messages API.
package twilio

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hibiken/asynq"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/httpsend"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/shaper"
)

// Config configures a [Sender].
type Config struct {
	AccountSID string `json:"account_sid"`
	// AuthToken is the account's token, or the secret of APIKey.
	AuthToken string `json:"auth_token"`
	APIKey    string `json:"api_key"`
	// From or MessagingServiceSID is required.
	From                string `json:"from"`
	MessagingServiceSID string `json:"messaging_service_sid"`
	// StatusCallback is a URL for Twilio's delivery reports.
	StatusCallback string `json:"status_callback"`
	// BaseURL is https://api.twilio.com unless set.
	BaseURL string `json:"base_url"`
}

// Result is Twilio's latest answer, kept with the job as JSON.
type Result struct {
	SID string `json:"sid,omitempty"`
	// Code and Message describe a refusal.
	Code    int    `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
}

// Sender is an asynq.Handler for jobs of type [jobs.TypeSMS]. A payload's template
// is a content SID.
type Sender struct {
	config   Config
	endpoint string
	client   *httpsend.Client
}

// New checks config and returns a sender.
func New(config Config) (*Sender, error) {
	if config.AccountSID == "" || config.AuthToken == "" || config.From+config.MessagingServiceSID == "" {
		return nil, decode.Invalid(errors.New("want account_sid, auth_token, and from or messaging_service_sid"))
	}
	base, err := httpsend.BaseURL(cmp.Or(config.BaseURL, "https://api.twilio.com"))
	if err != nil {
		return nil, decode.Invalid(err)
	}
	endpoint := base.JoinPath("2010-04-01/Accounts", url.PathEscape(config.AccountSID), "Messages.json")
	return &Sender{config: config, endpoint: endpoint.String(), client: httpsend.New(nil)}, nil
}

// Close closes idle connections.
func (s *Sender) Close() error {
	s.client.Close()
	return nil
}

// ProcessTask sends one message, and keeps a [Result] with the job.
func (s *Sender) ProcessTask(ctx context.Context, task *asynq.Task) error {
	var sms jobs.SMS
	if err := jobs.Read(task, &sms); err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.endpoint, strings.NewReader(s.form(ctx, sms).Encode()))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.SetBasicAuth(cmp.Or(s.config.APIKey, s.config.AccountSID), s.config.AuthToken)
	answer, err := s.client.Do(request)
	if err != nil {
		return err
	}
	var result Result
	_ = json.Unmarshal(answer.Body, &result) // a proxy's error page leaves the status to go by
	httpsend.SetResult(ctx, result)
	if err = verdict(result.Code, answer); err != nil && result.Code != 0 {
		return fmt.Errorf("twilio error %d: %w", result.Code, err) // its message may quote the number
	}
	return err
}

func (s *Sender) form(ctx context.Context, sms jobs.SMS) url.Values {
	fields := map[string]string{
		"To": sms.To, "Body": sms.Body, "ContentSid": sms.Template,
		"From": s.config.From, "MessagingServiceSid": s.config.MessagingServiceSID, "StatusCallback": s.config.StatusCallback,
	}
	if len(sms.Params) > 0 {
		variables, _ := json.Marshal(sms.Params) //nolint:errchkjson // Text always encodes.
		fields["ContentVariables"] = string(variables)
	}
	// Twilio queues what is over a number's rate for up to ten hours, and a code
	// should not outlive its ttl there either.
	if job, _ := shaper.JobFromContext(ctx); !job.ExpiresAt.IsZero() {
		fields["ValidityPeriod"] = strconv.Itoa(min(max(1, int(job.ExpiresAt.Sub(job.StartedAt).Seconds())), 36000))
	}
	form := url.Values{}
	for name, value := range fields {
		if value != "" {
			form.Set(name, value)
		}
	}
	return form
}

func verdict(code int, answer httpsend.Answer) error {
	switch code {
	case 21611, 30001, 30022: // the sender's queue is full
		return shaper.Throttled(30 * time.Second)
	case 63038: // the account's cap for 24 hours
		return shaper.Throttled(30 * time.Minute)
	case 20003, 20005, 20404, 21212, 21606, 21659, 21701: // the credentials, the account, or its sender
		return shaper.ErrAccountBroken
	}
	return answer.Err()
}
