// Package aliyun sends [jobs.SMS] templates through Alibaba Cloud's SendSms.
package aliyun

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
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
	AccessKeyID     string `json:"access_key_id"`
	AccessKeySecret string `json:"access_key_secret"`
	// SignName is the approved signature that messages carry.
	SignName string `json:"sign_name"`
	// BaseURL is https://dysmsapi.aliyuncs.com unless set.
	BaseURL string `json:"base_url"`
}

// Result is the latest answer, kept with the job as JSON.
type Result struct {
	Code      string `json:"code"`
	Message   string `json:"message,omitempty"`
	BizID     string `json:"biz_id,omitempty"`
	RequestID string `json:"request_id,omitempty"`
}

// Sender is an asynq.Handler for jobs of type [jobs.TypeSMS] that have a template.
type Sender struct {
	config Config
	base   *url.URL
	client *httpsend.Client
}

// New checks config and returns a sender.
func New(config Config) (*Sender, error) {
	if config.AccessKeyID == "" || config.AccessKeySecret == "" || config.SignName == "" {
		return nil, decode.Invalid(errors.New("want access_key_id, access_key_secret and sign_name"))
	}
	base, err := httpsend.BaseURL(cmp.Or(config.BaseURL, "https://dysmsapi.aliyuncs.com"))
	if err != nil {
		return nil, decode.Invalid(err)
	}
	base.Path = cmp.Or(base.Path, "/")
	return &Sender{config: config, base: base, client: httpsend.New(nil)}, nil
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
	if sms.Template == "" {
		return shaper.Permanent(errors.New("the payload has a body, but Alibaba Cloud sends only templates"))
	}
	request, err := s.request(ctx, sms, jobs.DeliveryID(ctx, task))
	if err != nil {
		return err
	}
	answer, err := s.client.Do(request)
	if err != nil {
		return err
	}
	var reply struct {
		Code      string `json:"Code"`
		Message   string `json:"Message"`
		BizID     string `json:"BizId"`
		RequestID string `json:"RequestId"`
	}
	if json.Unmarshal(answer.Body, &reply) != nil || reply.Code == "" {
		return cmp.Or(answer.Err(), fmt.Errorf("the answer has no code: %w", shaper.ErrMaybeTaken))
	}
	httpsend.SetResult(ctx, Result(reply))
	job, _ := shaper.JobFromContext(ctx)
	if err := verdict(reply.Code, answer, job.Attempts); err != nil {
		return fmt.Errorf("%.64s: %w", reply.Code, err) // its message may quote the number
	}
	return nil
}

func (s *Sender) request(ctx context.Context, sms jobs.SMS, id string) (*http.Request, error) {
	// Mainland numbers are national; others have their country code and no plus.
	number := strings.TrimPrefix(strings.TrimPrefix(sms.To, "+86"), "+")
	query := url.Values{"PhoneNumbers": {number}, "SignName": {s.config.SignName}, "TemplateCode": {sms.Template}, "OutId": {id}}
	if len(sms.Params) > 0 {
		params, err := json.Marshal(sms.Params)
		if err != nil {
			return nil, err
		}
		query.Set("TemplateParam", string(params))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.base.String(), http.NoBody)
	if err != nil {
		return nil, err
	}
	request.Header.Set("X-Acs-Action", "SendSms")
	request.Header.Set("X-Acs-Version", "2017-05-25")
	sign(request, query, s.config, time.Now(), rand.Text())
	return request, nil
}

var accountCodes = []string{
	"isv.AMOUNT_NOT_ENOUGH", "isv.OUT_OF_SERVICE", "isp.RAM_PERMISSION_DENY", "isv.ACCOUNT_", "isv.PRODUCT_UN",
	"isv.SMS_SIGN", "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidTimeStamp", "Forbidden",
}

func verdict(code string, answer httpsend.Answer, attempts int) error {
	for _, prefix := range accountCodes {
		if strings.HasPrefix(code, prefix) {
			return shaper.ErrAccountBroken
		}
	}
	switch {
	case code == "OK":
		return nil
	case strings.Contains(code, "BUSINESS_LIMIT"):
		// This is one phone's limit. It may be the minute's, the hour's or the day's.
		return shaper.RetryAt(time.Now().Add(min(time.Minute<<min(max(0, attempts-1), 6), time.Hour)))
	case code == "isv.DAY_LIMIT_CONTROL", code == "isv.MONTH_LIMIT_CONTROL":
		return shaper.Throttled(30 * time.Minute)
	case strings.HasPrefix(code, "Throttling"):
		wait, _ := answer.Wait(time.Now())
		return shaper.Throttled(wait)
	case strings.HasPrefix(code, "isp."):
		return errors.New("an error on the provider's side")
	}
	return cmp.Or(answer.Err(), shaper.Permanent(errors.New("refused")))
}
