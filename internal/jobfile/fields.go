package jobfile

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/fill"
	"github.com/spillway-queue/spillway/internal/sheet"
	"github.com/spillway-queue/spillway/jobs"
)

// The fields that a column or a template can fill.
var (
	jobFields = []string{
		"queue", "type", "id", "tenant", "key", "batch", "priority", "cost",
		"delay", "run_at", "ttl", "expires_at", "retries", "timeout", "payload",
	}
	payloadFields = map[string][]string{
		jobs.TypeSMS:   {"to", "body", "template", "params"},
		jobs.TypeEmail: {"to", "cc", "bcc", "from", "reply_to", "subject", "text", "html", "headers"},
		jobs.TypeHTTP:  {"method", "path", "url", "headers", "body", "form", "text"},
	}
	// groups hold named texts. Each is filled whole, as JSON, or one name at a
	// time, as in params.code.
	groups = []string{"params", "headers", "form"}
	// recipientColumns stand for "to" in a sheet that has no such column.
	recipientColumns = map[string][]string{
		jobs.TypeSMS:   {"phone", "phonenumber", "mobile", "mobilenumber", "mobilephone", "recipient"},
		jobs.TypeEmail: {"email", "emailaddress", "mail", "recipient"},
	}
)

// fieldNamed returns the field that a column's name means for a type, or "".
func fieldNamed(name, jobType string) string {
	group, member, dotted := strings.Cut(name, ".")
	if group = sheet.Key(group); dotted && slices.Contains(groups, group) && slices.Contains(payloadFields[jobType], group) {
		return group + "." + strings.TrimSpace(member)
	}
	key := sheet.Key(name)
	for _, field := range slices.Concat(jobFields, payloadFields[jobType]) {
		if sheet.Key(field) == key {
			return field
		}
	}
	return ""
}

func kindOf(field, jobType string) fill.Kind {
	switch {
	case field == "payload", slices.Contains(groups, field) && payloadFields[jobType] != nil, field == "body" && jobType == jobs.TypeHTTP:
		return fill.JSON
	case field == "html":
		return fill.HTML
	case (field == "path" || field == "url") && jobType == jobs.TypeHTTP:
		return fill.URL
	}
	return fill.Text
}

// setJobField reports whether field is one of the job's own.
func (s *Spec) setJobField(field, value string, dates sheet.Dates) (bool, error) {
	texts := map[string]*string{
		"queue": &s.Queue, "type": &s.Type, "id": (*string)(&s.ID), "tenant": (*string)(&s.Tenant), "key": (*string)(&s.Key),
		"batch": &s.Batch, "priority": &s.Priority, "delay": &s.Delay, "ttl": &s.TTL, "timeout": &s.Timeout,
		"run_at": &s.RunAt, "expires_at": &s.ExpiresAt,
	}
	var err error
	switch field {
	case "cost":
		s.Cost, err = wholeNumber(value)
	case "retries":
		s.Retries, err = wholeNumber(value)
	case "payload":
		s.Payload = []byte(value)
	case "run_at", "expires_at":
		var t time.Time
		t, err = dates.Parse(value)
		*texts[field] = stamp(t)
	default:
		if texts[field] == nil {
			return false, nil
		}
		*texts[field] = value
	}
	return true, decode.Under(field, err)
}

// A spreadsheet gives whole numbers decimals, and long ones an exponent.
var (
	zeroDecimals = regexp.MustCompile(`^(\+?\d+)[.,]00?$`)
	rounded      = regexp.MustCompile(`^\d([.,]\d+)?[eE]\+\d\d$`)
)

func wholeNumber(text string) (*int, error) {
	n, err := strconv.Atoi(zeroDecimals.ReplaceAllString(text, "$1"))
	if err != nil {
		return nil, fmt.Errorf("is %.40q, want a whole number in plain digits", text)
	}
	return &n, nil
}

func checkCell(cell string) error {
	switch {
	case strings.ContainsAny(cell, "\uFFFD\x00"): // which also finds bytes that are not UTF-8
		return fmt.Errorf("is %.40q, which has bytes that are not valid in the encoding; save the file as UTF-8, or give --encoding, such as gbk or windows-1252", cell)
	case len(cell) < 24 && rounded.MatchString(cell):
		return fmt.Errorf("is %q: a spreadsheet has rounded the number; format the column as text and enter it again", cell)
	}
	return nil
}
