package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/spillway-queue/spillway/shaper"
)

// Console is standard error, with a progress bar below the text if it is a terminal.
type Console struct {
	out      io.Writer
	terminal bool
	json     *slog.Logger // if logs are JSON, so is all else
	mu       sync.Mutex
	bar      *progressbar.ProgressBar
	label    string
	printed  time.Time
}

// NewConsole returns a console on out.
func NewConsole(out io.Writer) *Console {
	return &Console{out: out, terminal: IsTerminal(out)}
}

// Write writes whole lines above the bar.
func (c *Console) Write(lines []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar == nil {
		return c.out.Write(lines)
	}
	_, err := fmt.Fprintf(c.out, "\r\x1b[K%s%s", lines, c.bar.String())
	return len(lines), err
}

// Printf writes one line.
func (c *Console) Printf(format string, args ...any) {
	if c.json != nil {
		c.json.Info(fmt.Sprintf(format, args...))
		return
	}
	_, _ = fmt.Fprintf(c, format+"\n", args...) // there is nowhere left to complain
}

// Progress shows how far the task with a label has come. Without a terminal it
// prints a line every ten seconds.
func (c *Console) Progress(label string, done, total int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if label != c.label {
		c.clear()
		c.label, c.printed = label, time.Now()
	}
	switch {
	case total <= 0 || c.json != nil:
	case c.terminal:
		if c.bar == nil {
			c.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(c.out), progressbar.OptionSetDescription(label),
				progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetWidth(30))
		}
		if c.bar.GetMax64() != total {
			c.bar.ChangeMax64(total)
		}
		_ = c.bar.Set64(min(done, total))
	case time.Since(c.printed) >= 10*time.Second:
		c.printed = time.Now()
		_, _ = fmt.Fprintf(c.out, "%s: %d%%\n", label, 100*done/total)
	}
}

// EndProgress removes the bar.
func (c *Console) EndProgress() {
	c.Progress("", 0, 0)
}

func (c *Console) clear() {
	if c.bar != nil {
		_, _ = io.WriteString(c.out, "\r\x1b[K")
		c.bar = nil
	}
}

// Sum adds two counts.
func Sum(a, b shaper.Counts) shaper.Counts {
	return shaper.Counts{
		Scheduled: a.Scheduled + b.Scheduled, Waiting: a.Waiting + b.Waiting, Running: a.Running + b.Running,
		Done: a.Done + b.Done, Dead: a.Dead + b.Dead, Expired: a.Expired + b.Expired, Cancelled: a.Cancelled + b.Cancelled,
	}
}

// Describe gives counts in words: "20 done, 1 dead".
func Describe(counts shaper.Counts) string {
	words := []string{fmt.Sprintf("%d done", counts.Done)}
	for _, part := range []struct {
		n    int
		what string
	}{{counts.Dead, "dead"}, {counts.Expired, "expired"}, {counts.Cancelled, "cancelled"}, {counts.Unfinished(), "not yet sent"}} {
		if part.n > 0 {
			words = append(words, fmt.Sprintf("%d %s", part.n, part.what))
		}
	}
	return strings.Join(words, ", ")
}

// Delivery shows how many of some jobs have ended.
func (c *Console) Delivery(counts shaper.Counts) {
	ended := int64(counts.Done + counts.Dead + counts.Expired + counts.Cancelled)
	c.Progress("sending", ended, ended+int64(counts.Unfinished()))
}

// Poll calls done ten times a second, until it returns true or ctx ends.
func Poll(ctx context.Context, done func() bool) {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for !done() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
