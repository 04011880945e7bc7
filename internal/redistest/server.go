package redistest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

// Server is a redis-server process.
type Server struct {
	Port int
	dir  string
	args []string
	cmd  *exec.Cmd
}

// NewServer starts a Redis for one test, with extra command-line arguments. It
// skips the test if there is no redis-server, or the embedded store was asked for.
func NewServer(tb testing.TB, args ...string) *Server {
	tb.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil || os.Getenv("SPILLWAY_TEST_REDIS") == "memory" {
		tb.Skipf("%s needs redis-server", tb.Name())
	}
	s, err := launch(tb.TempDir(), args)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(s.Kill)
	return s
}

func startServer() (*backend, error) {
	s, err := launch(os.TempDir(), []string{"--dbfilename", Prefix()}) // a name that loads nobody's dump
	if err != nil {
		return nil, err
	}
	return &backend{url: s.URL(), stop: s.Kill}, nil
}

// launch tries again, since another process may take a free port first.
func launch(dir string, args []string) (s *Server, err error) {
	for range 3 {
		s = &Server{dir: dir, args: args}
		if s.Port, err = FreePort(); err == nil {
			err = s.Start()
		}
		if err == nil {
			break
		}
	}
	return s, err
}

// FreePort returns a loopback port that was free a moment ago.
func FreePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return strconv.Atoi(port)
}

// Start starts the process, again after Kill, and waits until it is ready.
func (s *Server) Start() error {
	args := append([]string{"--bind", "127.0.0.1", "--port", strconv.Itoa(s.Port), "--dir", s.dir, "--save", ""}, s.args...)
	s.cmd = exec.Command("redis-server", args...)
	DieWithParent(s.cmd)
	output, err := s.cmd.StdoutPipe()
	if err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		return err
	}
	var log strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(output, &log)); lines.Scan(); {
		if strings.Contains(lines.Text(), "Ready to accept connections") {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return nil
		}
	}
	return fmt.Errorf("redis-server: %w\n%s", s.cmd.Wait(), log.String())
}

// Addr returns the host and port.
func (s *Server) Addr() string {
	return "127.0.0.1:" + strconv.Itoa(s.Port)
}

// URL returns the redis:// address.
func (s *Server) URL() string {
	return "redis://" + s.Addr()
}

// Kill ends the process as kill -9 does.
func (s *Server) Kill() {
	_ = s.cmd.Process.Kill() // it may be dead already
	_ = s.cmd.Wait()
}
