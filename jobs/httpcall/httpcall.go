// Package httpcall sends [jobs.HTTP] payloads, to one API or to allowed hosts.
package httpcall

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/hibiken/asynq"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/net/http/httpguts"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/httpsend"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/shaper"
)

// Config configures a [Sender]. It needs one of BaseURL and AllowHosts.
type Config struct {
	// BaseURL is what each job's path is added to. No job can leave it.
	BaseURL string `json:"base_url"`
	// AllowHosts lets jobs give their own URL, on hosts such as "api.example.com",
	// "*.example.com", "example.com:8443" or "*". Without a port, it is the scheme's.
	AllowHosts []string `json:"allow_hosts"`
	// AllowNetworks, such as "10.1.0.0/16", lifts the ban that AllowHosts puts on
	// private, loopback and link-local addresses.
	AllowNetworks []string `json:"allow_networks"`
	// Headers go with every request, in place of any that a job has by those names.
	Headers map[string]string `json:"headers"`
	// SigningSecret, "whsec_…", signs requests by the Standard Webhooks scheme.
	SigningSecret string `json:"signing_secret"`
	// MaxResult is how many bytes of a response are kept: 4096 unless set, and at
	// most 60000.
	MaxResult int `json:"max_result"`
	// CostFrom is a path into a JSON response, such as "usage.total_tokens", that
	// holds what the call really cost.
	CostFrom string `json:"cost_from"`
}

// Sender is an asynq.Handler for jobs of type [jobs.TypeHTTP].
type Sender struct {
	config Config
	base   *url.URL
	signer *webhooks.Webhook
	client *httpsend.Client
}

// New checks config and returns a sender.
func New(config Config) (s *Sender, err error) {
	config.MaxResult = cmp.Or(config.MaxResult, 4096)
	s = &Sender{config: config}
	switch {
	case (config.BaseURL == "") == (len(config.AllowHosts) == 0):
		return nil, decode.Invalid(errors.New("want one of base_url and allow_hosts"))
	case config.MaxResult < 0 || config.MaxResult > maxResult:
		return nil, decode.Invalid(decode.Errorf("max_result", "is %d, want 1 to %d", config.MaxResult, maxResult))
	case config.BaseURL != "":
		s.client = httpsend.New(nil)
		s.base, err = httpsend.BaseURL(config.BaseURL)
	default:
		var g guard
		g, err = newGuard(config)
		s.client = httpsend.New(g.control)
	}
	if err != nil {
		return nil, decode.Invalid(err)
	}
	for name, value := range config.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, decode.Invalid(decode.Errorf("headers."+name, "holds a line break, or another character that a header cannot"))
		}
	}
	if config.SigningSecret != "" {
		if s.signer, err = webhooks.NewWebhook(config.SigningSecret); err != nil {
			return nil, decode.Invalid(decode.Errorf("signing_secret", "want whsec_ and a key in base64"))
		}
	}
	return s, nil
}

// Close closes idle connections.
func (s *Sender) Close() error {
	s.client.Close()
	return nil
}

// ProcessTask makes one request, and keeps a [Result] with the job.
func (s *Sender) ProcessTask(ctx context.Context, task *asynq.Task) error {
	var call jobs.HTTP
	if err := jobs.Read(task, &call); err != nil {
		return err
	}
	request, err := s.request(ctx, call, jobs.DeliveryID(ctx, task), time.Now())
	if err != nil {
		return shaper.Permanent(err)
	}
	answer, err := s.client.Do(request)
	if errors.Is(err, errForbiddenAddress) {
		return shaper.Permanent(errForbiddenAddress)
	} else if err != nil {
		return err
	}
	s.record(ctx, answer)

	job, _ := shaper.JobFromContext(ctx)
	switch {
	case answer.Status == http.StatusTooManyRequests && bytes.Contains(answer.Body, []byte("insufficient_quota")):
		return fmt.Errorf("HTTP 429 insufficient_quota: %w", shaper.ErrAccountBroken)
	case answer.Status == http.StatusConflict && len(job.Failures) > 0 && job.Failures[len(job.Failures)-1].MaybeTaken:
		return errors.New("HTTP 409: an earlier attempt may still be running")
	}
	return answer.Err()
}

func (s *Sender) request(ctx context.Context, call jobs.HTTP, id string, now time.Time) (*http.Request, error) {
	target, err := s.target(call)
	if err != nil {
		return nil, err
	}
	body, contentType := content(call)
	request, err := http.NewRequestWithContext(ctx, cmp.Or(call.Method, http.MethodPost), target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the payload makes no valid request")
	}
	if len(body) > 0 {
		request.Header.Set("Content-Type", contentType)
	}
	request.Header.Set("Idempotency-Key", strconv.Quote(id))
	for _, headers := range []map[string]string{call.Headers, s.config.Headers} {
		for name, value := range headers {
			request.Header.Set(name, value)
		}
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host) // only the config can have set it
	if s.signer != nil {
		signature, err := s.signer.Sign(id, now, body)
		if err != nil {
			return nil, err
		}
		request.Header.Set("Webhook-Id", id)
		request.Header.Set("Webhook-Timestamp", strconv.FormatInt(now.Unix(), 10))
		request.Header.Set("Webhook-Signature", signature)
	}
	return request, nil
}

func content(call jobs.HTTP) (body []byte, contentType string) {
	switch {
	case len(call.Form) > 0:
		form := url.Values{}
		for name, value := range call.Form {
			form.Set(name, value)
		}
		return []byte(form.Encode()), "application/x-www-form-urlencoded"
	case call.Text != "":
		return []byte(call.Text), "text/plain; charset=utf-8"
	}
	return call.Body, "application/json"
}
