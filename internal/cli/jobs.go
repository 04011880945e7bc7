package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/jobfile"
)

// FileFlags says how to read a job file, for both commands.
type FileFlags struct {
	Queue       string `env:"SPILLWAY_QUEUE"        help:"Queue for jobs that name none."`
	Type        string `env:"SPILLWAY_TYPE"         help:"Type for jobs that name none; by default that of the queue's sender."`
	Tenant      string `env:"SPILLWAY_TENANT"       help:"Tenant for jobs that name none."`
	Priority    string `env:"SPILLWAY_PRIORITY"     help:"Priority for jobs that name none: high, normal or low."`
	SkipInvalid bool   `env:"SPILLWAY_SKIP_INVALID" help:"Enqueue the good lines, as they are read, even if others are bad."`
}

// Loader returns a loader with these settings.
func (f FileFlags) Loader(target jobfile.Target) *jobfile.Loader {
	return &jobfile.Loader{
		Target: target, SkipInvalid: f.SkipInvalid,
		Defaults: jobfile.Spec{Queue: f.Queue, Type: f.Type, Tenant: decode.Text(f.Tenant), Priority: f.Priority},
	}
}

// Load enqueues the file at path, or stdin for "-", and tells the console of its
// progress and of each line that is not accepted.
func (c *Console) Load(ctx context.Context, loader *jobfile.Loader, path string, stdin io.Reader) (jobfile.Summary, error) {
	name, file := "stdin", stdin
	if path != "-" {
		opened, err := os.Open(path)
		if err != nil {
			return jobfile.Summary{}, err
		}
		defer opened.Close()
		name, file = path, opened
	}
	problems := problemPrinter{console: c, file: name}
	loader.Problem, loader.Progress = problems.add, c.Progress
	summary, err := loader.Load(ctx, file)
	c.EndProgress()
	problems.flush()
	if err == nil || summary.Enqueued > 0 {
		c.Printf("%s: %d enqueued, %d already known and skipped, %d not accepted", name, summary.Enqueued, summary.Repeats, summary.Failed)
	}
	if err != nil {
		return summary, fmt.Errorf("%s: %w", name, err)
	}
	return summary, nil
}

// problemPrinter gives a run of lines with the same problem one message.
type problemPrinter struct {
	console     *Console
	file, text  string
	first, last int
}

func (p *problemPrinter) add(problem jobfile.Problem) {
	if text := problem.Err.Error(); text != p.text || problem.Line != p.last+1 {
		p.flush()
		p.text, p.first = text, problem.Line
	}
	p.last = problem.Line
}

func (p *problemPrinter) flush() {
	if p.text == "" {
		return
	}
	lines := strconv.Itoa(p.first)
	if p.last > p.first {
		lines += "-" + strconv.Itoa(p.last)
	}
	p.console.Printf("%s:%s: %s", p.file, lines, p.text)
	p.text = ""
}
