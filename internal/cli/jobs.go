package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/jobfile"
	"github.com/spillway-queue/spillway/internal/phone"
)

// FileFlags says how to read a job file, for both commands.
type FileFlags struct {
	Queue    string   `env:"SPILLWAY_QUEUE"    help:"Queue for jobs that name none."`
	Type     string   `env:"SPILLWAY_TYPE"     help:"Type for jobs that name none; by default that of the queue's sender."`
	Tenant   string   `env:"SPILLWAY_TENANT"   help:"Tenant for jobs that name none."`
	Priority string   `env:"SPILLWAY_PRIORITY" help:"Priority for jobs that name none: high, normal or low."`
	Batch    string   `help:"Name the jobs as a batch, and give each row a stable id, so that a second run sends only the rest." placeholder:"NAME"`
	Set      []string `help:"Fill a field from a template over the row, such as body='Hi {{.name}}', or from a file: html=@page.html." placeholder:"FIELD=TEMPLATE" sep:"none"`

	Encoding  string `env:"SPILLWAY_ENCODING"   help:"The file's encoding, such as gbk, if it is not UTF-8 and has no byte-order mark."`
	Region    string `env:"SPILLWAY_REGION"     help:"Country of a sheet's national phone numbers, such as GB."`
	Zone      string `env:"SPILLWAY_ZONE"       help:"Time zone of a sheet's dates, such as Europe/London."`
	DateOrder string `env:"SPILLWAY_DATE_ORDER" help:"dmy or mdy, for dates such as 01/02/2030."`

	SkipInvalid bool   `env:"SPILLWAY_SKIP_INVALID" help:"Enqueue the good rows, as they are read, even if others are bad."`
	Report      string `help:"Write the rows that failed to this new CSV file." placeholder:"FILE"`
}

// Loader returns a loader with these settings.
func (f FileFlags) Loader(target jobfile.Target) (*jobfile.Loader, error) {
	l := &jobfile.Loader{
		Target: target, SkipInvalid: f.SkipInvalid,
		Defaults: jobfile.Spec{Queue: f.Queue, Type: f.Type, Tenant: decode.Text(f.Tenant), Priority: f.Priority, Batch: f.Batch},
	}
	l.Region, l.Dates.Order = strings.ToUpper(f.Region), strings.ToLower(f.DateOrder)
	var err error
	if f.Encoding != "" {
		if l.Encoding, err = htmlindex.Get(f.Encoding); err != nil {
			return nil, fmt.Errorf("--encoding: is %q, want a name such as gbk, shift_jis, windows-1252 or utf-16le", f.Encoding)
		}
	}
	if f.Zone != "" {
		if l.Dates.Zone, err = time.LoadLocation(f.Zone); err != nil {
			return nil, fmt.Errorf("--zone: is %q, want a name such as Europe/London or UTC", f.Zone)
		}
	}
	if order := l.Dates.Order; order != "" && order != "dmy" && order != "mdy" {
		return nil, fmt.Errorf("--date-order: is %q, want dmy or mdy", f.DateOrder)
	}
	for _, text := range f.Set {
		setting, settingErr := parseSetting(text)
		l.Set, err = append(l.Set, setting), cmp.Or(err, decode.Under("--set "+setting.Field, settingErr))
	}
	return l, cmp.Or(err, decode.Under("--region", phone.CheckRegion(l.Region)))
}

func parseSetting(text string) (jobfile.Setting, error) {
	field, template, found := strings.Cut(text, "=")
	setting := jobfile.Setting{Field: strings.TrimSpace(field), Template: template}
	path, fromFile := strings.CutPrefix(template, "@")
	switch {
	case !found || setting.Field == "":
		return setting, errors.New("want FIELD=TEMPLATE")
	case fromFile && strings.HasPrefix(path, "@"):
		setting.Template = path
	case fromFile:
		file, err := os.Open(path)
		if err != nil {
			return setting, fmt.Errorf("%w; for text that begins with @, write @@", err)
		}
		defer file.Close()
		content, err := io.ReadAll(io.LimitReader(jobfile.Text(file, nil), 2<<20))
		if err != nil {
			return setting, err
		}
		// An editor's line ends would count towards an SMS's length.
		setting.Template = strings.TrimRight(strings.ReplaceAll(string(content), "\r\n", "\n"), "\n")
	}
	if !utf8.ValidString(setting.Template) {
		return setting, errors.New("is not UTF-8 text")
	}
	return setting, nil
}
