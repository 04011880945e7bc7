package jobfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/sheet"
	"github.com/spillway-queue/spillway/shaper"
)

const (
	chunkJobs  = 256
	chunkBytes = 2 << 20
	maxCached  = 1000
)

// Target is where jobs go: a *shaper.Client, or a worker's API.
type Target interface {
	DefaultType(ctx context.Context, queue string) (string, error)
	EnqueueMany(ctx context.Context, jobs []shaper.Job) ([]shaper.EnqueueResult, error)
}

// Options says how to read a file.
type Options struct {
	// Name's extension tells a sheet from JSON Lines.
	Name     string
	Encoding encoding.Encoding
	Set      []Setting
	// Region and Dates are for a sheet's phone numbers and dates.
	Region string
	Dates  sheet.Dates
}

// Loader enqueues a job file. Its memory grows only by 12 bytes for each id.
type Loader struct {
	// Target may be nil for Read, if Defaults has a type.
	Target Target
	Options
	// Defaults fills in what a job leaves out.
	Defaults Spec
	// Tally is a batch that only serves to count one run's jobs, so their own ids stay.
	Tally string
	// SkipInvalid enqueues as it reads. Without it, a file with one bad line
	// enqueues nothing.
	SkipInvalid bool
	// Problem hears of each job that is not accepted, in order.
	Problem func(Row)
	// Progress hears how many bytes a stage has read. The total may be 0, for unknown.
	Progress func(stage string, done, total int64)

	types   map[string]queueType
	layouts map[string]*layout // by job type
}

type queueType struct {
	name string
	err  error
}

// Batch names a batch in a queue.
type Batch struct {
	Queue, Name string
}

// Summary counts what became of a file's jobs.
type Summary struct {
	Rows, Enqueued, Repeats, Failed int
	// Batches holds those that the accepted jobs named.
	Batches map[Batch]bool
}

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
	advice := "start a worker that has the queue, or name another"
	err = l.Read(ctx, "checking", seeker, func(r Row) bool {
		if checked.Rows++; r.Err != nil {
			if checked.Failed++; !errors.Is(r.Err, shaper.ErrUnknownQueue) {
				advice = "mend them, or give --skip-invalid to enqueue the rest"
			}
			l.Problem(r)
		}
		return true
	})
	if err == nil && checked.Failed > 0 {
		err = fmt.Errorf("%d of %d jobs are not valid, so nothing was enqueued; %s", checked.Failed, checked.Rows, advice)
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

// Job completes a spec from the defaults and from its queue.
func (l *Loader) Job(ctx context.Context, spec Spec) (shaper.Job, error) {
	spec, err := l.complete(ctx, spec)
	if err != nil {
		return shaper.Job{}, err
	}
	return spec.Job()
}

func (l *Loader) complete(ctx context.Context, spec Spec) (Spec, error) {
	if spec = spec.Over(l.Defaults); spec.Queue == "" {
		return spec, decode.Invalid(decode.Errorf("queue", "is missing; give it in the job or with --queue"))
	}
	known, asked := l.types[spec.Queue]
	if !asked && l.Target != nil {
		known.name, known.err = l.Target.DefaultType(ctx, spec.Queue)
		if len(l.types) == 0 || len(l.types) > maxCached {
			l.types = map[string]queueType{}
		}
		l.types[spec.Queue] = known
	}
	spec.Type = cmp.Or(spec.Type, known.name)
	return spec, known.err
}

// outage returns err if it is about the target or the whole file, rather than one job.
func outage(err error) error {
	_, refused := errors.AsType[*shaper.RefusedError](err)
	if refused || errors.Is(err, shaper.ErrInvalid) || errors.Is(err, shaper.ErrUnknownQueue) || errors.Is(err, shaper.ErrConflict) {
		return nil
	}
	return err
}
