package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/spillway-queue/spillway/internal/jobfile"
	"github.com/spillway-queue/spillway/internal/sheet"
	"github.com/spillway-queue/spillway/shaper"
)

// Input is a job file on its way in. It tells the console, and the report if there
// is one, of each row that fails.
type Input struct {
	*jobfile.Loader
	console *Console
	file    io.Reader
	closers []func() error

	report     *sheet.Writer
	reportRows int

	// A run of rows with the same problem gets one message.
	problem     string
	first, last int
}

// Open opens the file at path, or stdin for "-", and creates the report if one is
// named. That overwrites nothing.
func (c *Console) Open(loader *jobfile.Loader, path string, stdin io.Reader, report string) (*Input, error) {
	in := &Input{Loader: loader, console: c, file: stdin}
	loader.Name, loader.Problem, loader.Progress = "stdin", in.Fail, c.Progress
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		loader.Name, in.file, in.closers = path, file, []func() error{file.Close}
	}
	if report != "" {
		file, err := os.OpenFile(report, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("--report: %w", err), in.Close())
		}
		in.report = new(sheet.NewWriter(file))
		in.closers = append(in.closers, in.report.Flush, file.Close, func() error {
			if in.reportRows == 0 {
				return os.Remove(report)
			}
			c.Printf("wrote the %d rows that failed to %s", in.reportRows, report)
			return nil
		})
	}
	return in, nil
}

// Close completes the report, or removes it if no row failed.
func (in *Input) Close() (err error) {
	for _, closer := range in.closers {
		err = errors.Join(err, closer())
	}
	return err
}

// Enqueue enqueues the file, and prints what came of it.
func (in *Input) Enqueue(ctx context.Context) (jobfile.Summary, error) {
	summary, err := in.Load(ctx, in.file)
	if err = in.finish(err); err == nil || summary.Enqueued > 0 {
		in.console.Printf("%s: %d enqueued, %d already known and skipped, %d not accepted", in.Name, summary.Enqueued, summary.Repeats, summary.Failed)
	}
	return summary, err
}

// Each passes the file's rows to visit, from its start if that can be sought.
func (in *Input) Each(ctx context.Context, visit func(jobfile.Row) bool) error {
	if file, ok := in.file.(*os.File); ok && in.Name != "stdin" {
		_, _ = file.Seek(0, io.SeekStart) // a pipe that has been read just has no more rows
	}
	return in.finish(in.Read(ctx, "reading", in.file, visit))
}

func (in *Input) finish(err error) error {
	in.console.EndProgress()
	in.flush()
	if err != nil {
		return fmt.Errorf("%s: %w", in.Name, err)
	}
	return nil
}

// Fail reports a row that has an error.
func (in *Input) Fail(row jobfile.Row) {
	if text := row.Err.Error(); text != in.problem || row.Line != in.last+1 {
		in.flush()
		in.problem, in.first = text, row.Line
	}
	in.last = row.Line
	in.record(row)
}

// FailJob reports a job whose row is not known.
func (in *Input) FailJob(id string, err error) {
	in.console.Printf("job %q %v", id, err)
	in.record(jobfile.Row{Job: shaper.Job{ID: id}, Err: err})
}

func (in *Input) record(row jobfile.Row) {
	if in.report == nil {
		return
	}
	if in.reportRows++; in.reportRows == 1 {
		in.report.Write(append([]string{"failed_row", "failed_id", "failed_because"}, row.Header...)...)
	}
	in.report.Write(append([]string{strconv.Itoa(row.Line), row.Job.ID, row.Err.Error()}, row.Cells...)...)
}

func (in *Input) flush() {
	if in.problem == "" {
		return
	}
	lines := strconv.Itoa(in.first)
	if in.last > in.first {
		lines += "-" + strconv.Itoa(in.last)
	}
	in.console.Printf("%s:%s: %s", in.Name, lines, in.problem)
	in.problem = ""
}
