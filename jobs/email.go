package jobs

import (
	"encoding/json"
	"fmt"
	"net/mail"
	"slices"
	"strings"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/shaper"
)

const maxRecipients = 100

// Email is a message with a Text body, an HTML body, or both.
type Email struct {
	To  Addresses `json:"to,omitempty"`
	Cc  Addresses `json:"cc,omitempty"`
	Bcc Addresses `json:"bcc,omitempty"`
	// From is the sender's own unless set, and must be one that it allows.
	From    string `json:"from,omitempty"`
	ReplyTo string `json:"reply_to,omitempty"`
	Subject string `json:"subject"`
	Text    string `json:"text,omitempty"`
	HTML    string `json:"html,omitempty"`
	// Headers adds others, such as List-Unsubscribe.
	Headers Params `json:"headers,omitempty"`
}

// Addresses is a list such as "li@example.com" and "Li <li@example.com>". In JSON
// it may also be one string, divided by commas or semicolons.
type Addresses []string

// UnmarshalJSON implements json.Unmarshaler.
func (a *Addresses) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return json.Unmarshal(data, (*[]string)(a))
	}
	if *a = nil; strings.TrimSpace(text) == "" {
		return nil
	}
	list, err := mail.ParseAddressList(text)
	if err != nil {
		list, _ = mail.ParseAddressList(strings.ReplaceAll(text, ";", ","))
	}
	for _, address := range list {
		*a = append(*a, address.String())
	}
	if len(list) == 0 {
		*a = Addresses{text} // for prepare to refuse, by field
	}
	return nil
}

// Job returns a job for queue. It costs the number of its [Email.Recipients].
func (e Email) Job(queue string) (shaper.Job, error) {
	return fill(shaper.Job{Queue: queue}, &e)
}

// Recipients returns the distinct bare addresses in To, Cc and Bcc.
func (e Email) Recipients() (recipients []string) {
	for _, text := range slices.Concat(e.To, e.Cc, e.Bcc) {
		address, err := mail.ParseAddress(text)
		if err == nil && !slices.ContainsFunc(recipients, func(r string) bool { return strings.EqualFold(r, address.Address) }) {
			recipients = append(recipients, address.Address)
		}
	}
	return recipients
}

func (*Email) jobType() string { return TypeEmail }

var ownMailHeaders = []string{
	"From", "Sender", "Return-Path", "To", "Cc", "Bcc", "Reply-To", "Subject", "Date",
	"Mime-Version", "Content-Type", "Content-Transfer-Encoding",
}

func (e *Email) prepare() (cost int, err error) {
	switch count := len(e.To) + len(e.Cc) + len(e.Bcc); {
	case count == 0 || count > maxRecipients:
		return 0, decode.Errorf("to", "has %d addresses with cc and bcc, want 1 to %d", count, maxRecipients)
	case strings.TrimSpace(e.Subject) == "" || strings.ContainsAny(e.Subject, "\r\n\x00"):
		return 0, decode.Errorf("subject", "is %.80q, want one line of text", e.Subject)
	case e.Text == "" && e.HTML == "":
		return 0, decode.Errorf("text", "is empty, and so is html")
	}
	e.To, e.Cc, e.Bcc = slices.Clone(e.To), slices.Clone(e.Cc), slices.Clone(e.Bcc) // they may be the caller's
	for _, field := range []struct {
		key  string
		list []string
	}{{"to", e.To}, {"cc", e.Cc}, {"bcc", e.Bcc}, {"from", optional(e.From)}, {"reply_to", optional(e.ReplyTo)}} {
		for i, text := range field.list {
			if field.list[i], err = normalAddress(text); err != nil {
				return 0, decode.Under(field.key, err)
			}
		}
	}
	return len(e.Recipients()), checkHeaders(e.Headers, ownMailHeaders)
}

func optional(text string) []string {
	if text == "" {
		return nil
	}
	return []string{text}
}

func normalAddress(text string) (string, error) {
	address, err := mail.ParseAddress(text)
	if err != nil || len(address.Address) > 254 || strings.ContainsAny(text, "\r\n") {
		return "", fmt.Errorf("is %.80q, want an e-mail address", text)
	}
	if address.Name == "" {
		return strings.Trim(address.String(), "<>"), nil
	}
	return address.String(), nil
}
