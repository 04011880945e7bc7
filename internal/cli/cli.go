// Package cli is what the two commands share: flags, exit codes, logs and progress.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	_ "time/tzdata" // so that zones work on a machine that has none

	"github.com/alecthomas/kong"
	"github.com/lmittmann/tint"
	"golang.org/x/term"
)

// version is set by the linker in a release build.
var version string

// Streams are a command's standard streams.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// ErrExit is returned by Parse once --help or --version has been answered.
var ErrExit = errors.New("nothing more to do")

// Main runs a command. The first SIGINT or SIGTERM ends its context; a second
// kills it.
func Main(name string, run func(context.Context, []string, Streams) error) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	if err := run(ctx, os.Args[1:], Streams{os.Stdin, os.Stdout, os.Stderr}); err != nil && !errors.Is(err, ErrExit) {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		return 1
	}
	return 0
}

// Parse fills a kong struct from args and the environment.
func Parse(flags any, args []string, streams Streams, options ...kong.Option) error {
	answered := false
	parser, err := kong.New(flags, append(options,
		kong.Writers(streams.Out, streams.Err), kong.Exit(func(int) { answered = true }), kong.Vars{"version": Version()},
	)...)
	if err != nil {
		return err
	}
	if _, err = parser.Parse(args); answered {
		return ErrExit
	} else if err != nil {
		return fmt.Errorf("%w; see --help", err)
	}
	return nil
}

// Version returns the version of this build.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return "spillway " + info.Main.Version
	}
	return "spillway " + version
}

// IsTerminal reports whether a stream is a person's terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Logger returns a logger that writes "text" or "json" above the console's bar.
func (c *Console) Logger(format string, level slog.Level) *slog.Logger {
	if format == "json" {
		c.json = slog.New(slog.NewJSONHandler(c, nil))
		return slog.New(slog.NewJSONHandler(c, &slog.HandlerOptions{Level: level}))
	}
	options := &tint.Options{Level: level, TimeFormat: "2006-01-02 15:04:05.000", NoColor: !c.terminal || os.Getenv("NO_COLOR") != ""}
	if c.terminal {
		options.TimeFormat = "15:04:05.000"
	}
	return slog.New(tint.NewTextHandler(c, options))
}
