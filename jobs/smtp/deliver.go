package smtp

import (
	"cmp"
	"errors"
	"fmt"
	"net/mail"
	"net/textproto"
	"regexp"
	"time"

	wire "github.com/wneessen/go-mail/smtp"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/shaper"
)

// The stages of a delivery, as errors name them.
const (
	stageConnect   = "connecting"
	stageSender    = "MAIL FROM"
	stageRecipient = "RCPT TO"
	stageData      = "DATA"
	stageEnd       = "the end of the message"
)

var errNotStarted = errors.New("the connection ended before the message began")

// deliver runs one transaction. go-mail's own would give up on every recipient
// when one is refused.
func (c *connection) deliver(l letter, result *Result) error {
	if err := c.Mail(path(l.from)); err != nil {
		if reply, ok := errors.AsType[*textproto.Error](err); !ok || reply.Code == 421 {
			return decode.Mark(verdict(stageSender, err), errNotStarted)
		}
		return verdict(stageSender, err)
	}
	var accepted []string
	var refusal, postponed error
	for _, recipient := range l.recipients {
		err := c.Rcpt(path(recipient))
		reply, answered := errors.AsType[*textproto.Error](err)
		switch {
		case err == nil:
			accepted = append(accepted, recipient)
		case !answered || aboutTheAccount(stageRecipient, reply) != nil:
			return verdict(stageRecipient, err)
		case reply.Code < 500 || tooMany.MatchString(reply.Msg):
			// One mailbox's trouble is no reason to hold the queue or use a retry.
			pause := min(time.Second<<min(l.attempt, 10), 15*time.Minute)
			postponed = fmt.Errorf("%w: %w", codeOf(stageRecipient, reply), shaper.RetryAt(time.Now().Add(pause)))
		default:
			if result.Refused == nil {
				result.Refused = map[string]string{}
			}
			result.Refused[recipient], refusal = clip(reply), verdict(stageRecipient, err)
		}
	}
	if len(accepted) == 0 {
		if len(result.Accepted) > 0 && postponed == nil {
			return c.forget() // the others have it already
		}
		return cmp.Or(postponed, refusal)
	}
	if err := c.data(l.data, result); err != nil {
		return err
	}
	result.Accepted = append(result.Accepted, accepted...)
	return postponed
}

// forget ends a transaction that has nothing to send. If it fails, the next finds out.
func (c *connection) forget() error {
	if c.Reset() != nil {
		c.drop()
	}
	return nil
}

func (c *connection) data(message []byte, result *Result) error {
	writer, err := c.Data()
	if err == nil {
		_, err = writer.Write(message)
	}
	if err != nil {
		return verdict(stageData, err)
	}
	err = writer.Close()
	if reply, ok := errors.AsType[*textproto.Error](err); ok {
		result.Reply = clip(reply)
	} else if closer, ok := writer.(*wire.DataCloser); ok {
		result.Reply = fmt.Sprintf("%.200s", closer.ServerResponse())
	}
	return verdict(stageEnd, err)
}

func path(address string) string {
	return (&mail.Address{Address: address}).String()
}

func clip(reply *textproto.Error) string {
	return fmt.Sprintf("%d %.200s", reply.Code, reply.Msg)
}

var (
	enhancedCode = regexp.MustCompile(`^[45]\.\d{1,3}\.\d{1,3}`)
	tooMany      = regexp.MustCompile(`(?i)^[45]\.5\.3\b|too many recipients`)
	dailyQuota   = regexp.MustCompile(`(?i)^5\.4\.5\b|daily (message|sending|user sending) (quota|limit)|SubmissionQuotaExceeded`)
	tooFast      = regexp.MustCompile(`(?i)^4\.7\.28\b|throttling|sending rate`)
)

// codeOf leaves the reply's text out, since it often quotes an address.
func codeOf(stage string, reply *textproto.Error) error {
	if enhanced := enhancedCode.FindString(reply.Msg); enhanced != "" {
		return fmt.Errorf("SMTP %d %s at %s", reply.Code, enhanced, stage)
	}
	return fmt.Errorf("SMTP %d at %s", reply.Code, stage)
}

// aboutTheAccount returns what a reply means for every job, if anything.
func aboutTheAccount(stage string, reply *textproto.Error) error {
	switch code := reply.Code; {
	case dailyQuota.MatchString(reply.Msg):
		return fmt.Errorf("the daily quota is used up: %w", shaper.Throttled(30*time.Minute))
	case code == 421, code == 432, code < 500 && tooFast.MatchString(reply.Msg):
		return shaper.Throttled(0)
	case code == 530, code == 534, code == 535, code >= 500 && stage == stageConnect:
		return shaper.ErrAccountBroken
	}
	return nil
}

func verdict(stage string, err error) error {
	reply, answered := errors.AsType[*textproto.Error](err)
	switch {
	case err == nil:
		return nil
	case !answered && stage == stageEnd:
		return fmt.Errorf("no reply to %s: %w: %w", stage, err, shaper.ErrMaybeTaken)
	case !answered:
		return fmt.Errorf("SMTP, at %s: %w", stage, err)
	}
	if meaning := aboutTheAccount(stage, reply); meaning != nil {
		return fmt.Errorf("%w: %w", codeOf(stage, reply), meaning)
	}
	if reply.Code >= 500 {
		return shaper.Permanent(codeOf(stage, reply))
	}
	return codeOf(stage, reply)
}
