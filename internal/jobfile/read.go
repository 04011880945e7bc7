package jobfile

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/shaper"
)

// entry is one job as a file gives it, or what is wrong with it. It has either a
// spec or cells.
type entry struct {
	line          int
	spec          Spec
	header, cells []string
	err           error
}

// Row is a line or row of a file, made into a job.
type Row struct {
	Line int
	// Header and Cells are set for a sheet.
	Header, Cells []string
	Job           shaper.Job
	Err           error
}

// Text returns a file's text as UTF-8. A byte-order mark outranks the encoding,
// and none means UTF-8.
func Text(file io.Reader, from encoding.Encoding) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(cmp.Or(from, encoding.Nop).NewDecoder()))
}

// Read passes each of a file's rows to yield, until that returns false. It enqueues
// nothing. Stage is for Progress.
func (l *Loader) Read(ctx context.Context, stage string, file io.Reader, yield func(Row) bool) error {
	metered := &meter{Reader: file, report: func(done, total int64) { l.Progress(stage, done, total) }}
	if f, ok := file.(*os.File); ok {
		if info, err := f.Stat(); err == nil {
			metered.total = info.Size()
		}
	}
	var fatal error
	seen := &seenIDs{}
	err := l.entries(bufio.NewReaderSize(Text(metered, l.Encoding), maxLine), func(e entry) bool {
		r := Row{Line: e.line, Header: e.header, Cells: e.cells, Err: decode.Invalid(e.err)}
		switch {
		case e.err != nil:
		case e.cells != nil:
			r.Job, r.Err = l.rowJob(ctx, e)
		default:
			r.Job, r.Err = l.identified(ctx, e.spec, e)
		}
		if r.Err == nil && r.Job.ID != "" && (r.Job.Batch != "" || e.cells != nil) {
			r.Err = seen.add(r.Job, e.line)
		}
		fatal = outage(r.Err)
		return fatal == nil && yield(r) && ctx.Err() == nil
	})
	return cmp.Or(err, fatal, ctx.Err())
}

// entries goes by the file's name, and failing that by its first character.
func (l *Loader) entries(text *bufio.Reader, yield func(entry) bool) error {
	var first []byte
	for n := 1; len(bytes.TrimSpace(first)) == 0 && len(first) == n-1; n++ {
		first, _ = text.Peek(n) // no further than need be, for a pipe may be slow
	}
	start, extension := string(bytes.TrimSpace(first)), strings.ToLower(filepath.Ext(l.Name))
	switch {
	case extension == ".xlsx" || extension == ".xls" || extension == ".ods":
		return errors.New("is a workbook; save it as CSV")
	case extension == ".csv" || extension == ".tsv":
	case start == "[":
		return errors.New("is a JSON array, want one job a line, as from: jq -c '.[]'")
	case (start == "{" || strings.Contains(extension, "json")) && len(l.Set) > 0:
		return readLines(text, lineAsRow, yield)
	case start == "{" || strings.Contains(extension, "json"):
		return readLines(text, lineAsJob, yield)
	}
	return readSheet(text, l.Set, yield)
}

type meter struct {
	io.Reader
	done, total int64
	report      func(done, total int64)
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.done += int64(n)
	m.report(m.done, m.total)
	return n, err
}
