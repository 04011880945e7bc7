package jobfile

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/shaper"
)

const (
	chunkJobs  = 256
	chunkBytes = 2 << 20
)

// Target is where jobs go: a *shaper.Client, or a worker's API.
type Target interface {
	DefaultType(ctx context.Context, queue string) (string, error)
	EnqueueMany(ctx context.Context, jobs []shaper.Job) ([]shaper.Result, error)
}

// Loader enqueues a job file, in memory that does not grow with the file.
type Loader struct {
	Target Target
	// Defaults fills in what a job leaves out.
	Defaults Spec
	// SkipInvalid enqueues as it reads. Without it, a file with one bad line
	// enqueues nothing.
	SkipInvalid bool
	// Problem hears of each job that is not accepted, in order.
	Problem func(Problem)
	// Progress hears how many bytes a stage has read. The total may be 0, for unknown.
	Progress func(stage string, done, total int64)

	types map[string]queueType
}

type queueType struct {
	name string
	err  error
}

// Problem is a job that was not accepted.
type Problem struct {
	Line int
	Err  error
}

// Summary counts what became of a file's jobs.
type Summary struct {
	Rows, Enqueued, Repeats, Failed int
}

// row is an entry made into a job.
type row struct {
	line int
	job  shaper.Job
	err  error
}

// ErrUnchecked means that nothing was enqueued, because the file has problems.
var ErrUnchecked = errors.New("nothing was enqueued; mend them, or give --skip-invalid to enqueue the rest")

// Load enqueues the jobs in a file. Its error is nil if the whole file was dealt
// with, even if the summary counts jobs that failed.
func (l *Loader) Load(ctx context.Context, file io.Reader) (Summary, error) {
	if l.SkipInvalid {
		return l.enqueue(ctx, file)
	}
	seeker, cleanup, err := rereadable(file)
	if err != nil {
		return Summary{}, err
	}
	defer cleanup()
	var checked Summary
	err = l.read(ctx, "checking", seeker, func(r row) bool {
		if checked.Rows++; r.err != nil {
			checked.Failed++
			l.Problem(Problem{r.line, r.err})
		}
		return true
	})
	if err == nil && checked.Failed > 0 {
		err = fmt.Errorf("%d of %d jobs are not valid, so %w", checked.Failed, checked.Rows, ErrUnchecked)
	}
	if err == nil {
		_, err = seeker.Seek(0, io.SeekStart)
	}
	if err != nil {
		return checked, err
	}
	return l.enqueue(ctx, seeker)
}

// rereadable copies a pipe to a temporary file.
func rereadable(file io.Reader) (seeker io.ReadSeeker, cleanup func(), err error) {
	if seeker, ok := file.(io.ReadSeeker); ok {
		if at, err := seeker.Seek(0, io.SeekCurrent); err == nil && at == 0 {
			return seeker, func() {}, nil
		}
	}
	spool, err := os.CreateTemp("", "spillway-")
	if err != nil {
		return nil, nil, err
	}
	_ = os.Remove(spool.Name()) // where an open file can go at once, a kill leaves no payloads behind
	cleanup = func() { _, _ = spool.Close(), os.Remove(spool.Name()) }
	if _, err = io.Copy(spool, file); err == nil {
		_, err = spool.Seek(0, io.SeekStart)
	}
	if err != nil {
		cleanup()
	}
	return spool, cleanup, err
}

// read passes each of a file's rows to yield, until that returns false.
func (l *Loader) read(ctx context.Context, stage string, file io.Reader, yield func(row) bool) error {
	metered := &meter{Reader: file, report: func(done, total int64) { l.Progress(stage, done, total) }}
	if f, ok := file.(*os.File); ok {
		if info, err := f.Stat(); err == nil {
			metered.total = info.Size()
		}
	}
	text := bufio.NewReaderSize(transform.NewReader(metered, unicode.BOMOverride(transform.Nop)), maxLine)
	var fatal error
	err := readLines(text, func(e entry) bool {
		r := row{line: e.line, err: e.err}
		if r.err == nil {
			r.job, r.err = l.Job(ctx, e.spec)
			fatal = outage(r.err)
		}
		return fatal == nil && yield(r) && ctx.Err() == nil
	})
	return cmp.Or(err, fatal, ctx.Err())
}

// Job completes a spec from the defaults and from its queue.
func (l *Loader) Job(ctx context.Context, spec Spec) (shaper.Job, error) {
	if spec = spec.Over(l.Defaults); spec.Queue == "" {
		return shaper.Job{}, decode.Invalid(decode.Errorf("queue", "is missing; give it in the job or with --queue"))
	}
	known, asked := l.types[spec.Queue]
	if !asked {
		known.name, known.err = l.Target.DefaultType(ctx, spec.Queue)
		if len(l.types) == 0 || len(l.types) > 1000 {
			l.types = map[string]queueType{}
		}
		l.types[spec.Queue] = known
	}
	if known.err != nil {
		return shaper.Job{}, known.err
	}
	spec.Type = cmp.Or(spec.Type, known.name)
	return spec.Job()
}

// outage returns err if it is about the target rather than about one job.
func outage(err error) error {
	_, refused := errors.AsType[*shaper.RefusedError](err)
	if refused || errors.Is(err, shaper.ErrInvalid) || errors.Is(err, shaper.ErrUnknownQueue) || errors.Is(err, shaper.ErrConflict) {
		return nil
	}
	return err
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
