package redistest

import (
	"os"
	"os/exec"
	"testing"
)

// host runs one Redis, and keeps its address and its files from one start to the next.
type host interface {
	addr() string
	start() error
	kill()
	remove()
}

// Server is a Redis of one test's own.
type Server struct {
	host
}

// Addr returns the host and port.
func (s Server) Addr() string { return s.addr() }

// URL returns the redis:// address.
func (s Server) URL() string { return "redis://" + s.addr() }

// Kill ends it as kill -9 does.
func (s Server) Kill() { s.kill() }

// Restart starts it again after Kill, and waits until it is ready.
func (s Server) Restart(tb testing.TB) {
	tb.Helper()
	if err := s.start(); err != nil {
		tb.Fatal(err)
	}
}

// NewServer starts a Redis with extra command-line arguments, or skips the test.
func NewServer(tb testing.TB, args ...string) Server {
	tb.Helper()
	return newSite(tb)(args...)
}

// NewProcess is NewServer for a test that needs Redis on its own machine, with its
// files or with extra environment variables.
func NewProcess(tb testing.TB, env []string, args ...string) Server {
	tb.Helper()
	if !haveServer() || choice() == "memory" {
		tb.Skipf("%s needs redis-server", tb.Name())
	}
	p, err := startProcess(env, args)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(p.remove)
	return Server{p}
}

// newSite returns a function that starts servers which can reach each other.
func newSite(tb testing.TB) func(args ...string) Server {
	tb.Helper()
	if choice() == "container" || (choice() == "" && !haveServer()) {
		return newNetwork(tb)
	}
	return func(args ...string) Server { return NewProcess(tb, nil, args...) }
}

func choice() string {
	return os.Getenv("SPILLWAY_TEST_REDIS")
}

func haveServer() bool {
	_, err := exec.LookPath("redis-server")
	return err == nil
}
