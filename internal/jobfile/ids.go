package jobfile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/sheet"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/shaper"
)

// identified returns an entry's job. In a named batch its id is the same in every
// run, wherever the row stands and whatever the templates say.
//
// These ids are stored, so the way they are made must never change.
func (l *Loader) identified(ctx context.Context, spec Spec, e entry) (shaper.Job, error) {
	exported := e.cells == nil && spec.Batch != "" && spec.ID != "" // as --dry-run prints it
	job, err := l.Job(ctx, spec)
	switch {
	case err != nil || exported || job.Batch == "":
	case job.Batch == l.Tally:
		job.ID = cmp.Or(job.ID, job.Batch+":"+strconv.Itoa(e.line))
	case l.Defaults.Batch == "" && e.cells == nil:
	case job.ID != "" && len(job.Batch)+len(job.ID) < maxID:
		job.ID = job.Batch + ":" + job.ID
	default:
		job.ID = digest(job.Batch, cmp.Or(job.ID, recipient(job), content(job, e)))
	}
	return job, err
}

const maxID = 256

// digest keeps recipients out of ids, which are logged.
func digest(batch, identity string) string {
	sum := sha256.Sum256([]byte(batch + "\x00" + identity))
	return strings.ToValidUTF8(batch[:min(len(batch), 64)], "") + ":" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:10]))
}

func recipient(job shaper.Job) string {
	var sms jobs.SMS
	var email jobs.Email
	switch {
	case job.Type == jobs.TypeSMS && json.Unmarshal(job.Payload, &sms) == nil:
		return sms.To
	case job.Type == jobs.TypeEmail && json.Unmarshal(job.Payload, &email) == nil:
		if len(email.To) > 0 { // a copy to the office does not make it another message
			email.Cc, email.Bcc = nil, nil
		}
		addresses := strings.Split(strings.ToLower(strings.Join(email.Recipients(), "\n")), "\n")
		slices.Sort(addresses)
		return strings.Join(addresses, "\n")
	}
	return ""
}

// content does not depend on the order or the spelling of the columns.
func content(job shaper.Job, e entry) string {
	if e.cells == nil {
		return job.Tenant + "\x00" + string(job.Payload)
	}
	var named []string
	for i, cell := range e.cells {
		if cell != "" {
			named = append(named, sheet.Key(e.header[i])+"="+cell)
		}
	}
	slices.Sort(named)
	return strings.Join(named, "\x00")
}

// seenIDs finds rows that share an id, in 12 bytes a row. A map would take three
// times that.
type seenIDs [1 << 16][]seenID

type seenID struct {
	sum  [8]byte
	line uint32
}

func (s *seenIDs) add(job shaper.Job, line int) error {
	sum := sha256.Sum256([]byte(job.Queue + "\x00" + job.ID))
	bucket, rest := &s[int(sum[0])<<8|int(sum[1])], [8]byte(sum[2:])
	for _, seen := range *bucket {
		if seen.sum == rest {
			return decode.Invalid(fmt.Errorf("has the same id as row %d, so only one could be sent; an id comes from the id column, else the recipient, else the cells", seen.line))
		}
	}
	*bucket = append(*bucket, seenID{rest, uint32(line)})
	return nil
}
