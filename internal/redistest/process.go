package redistest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// process is a redis-server on a loopback port.
type process struct {
	port, busPort int
	dir           string
	env, args     []string
	cmd           *exec.Cmd
}

func startServer() (*backend, error) {
	p, err := startProcess(nil, nil)
	if err != nil {
		return nil, err
	}
	return &backend{url: Server{p}.URL(), stop: p.remove}, nil
}

// startProcess tries again, since another process may take a free port first.
func startProcess(env, args []string) (p *process, err error) {
	p = &process{env: env, args: args}
	if p.dir, err = os.MkdirTemp("", "spillway-redis-"); err != nil {
		return nil, err
	}
	for range 3 {
		p.port, _ = FreePort() // a failure shows when Redis starts
		p.busPort, _ = FreePort()
		if err = os.WriteFile(filepath.Join(p.dir, "redis.conf"), nil, 0o600); err == nil {
			err = p.start()
		}
		if err == nil {
			return p, nil
		}
	}
	_ = os.RemoveAll(p.dir)
	return nil, err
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

// start goes by the log, since a PING might be answered by someone else's Redis.
func (p *process) start() error {
	args := []string{"./redis.conf", "--bind", "127.0.0.1", "--port", strconv.Itoa(p.port), "--save", ""}
	if slices.Contains(p.args, "--cluster-enabled") {
		args = append(args, "--cluster-port", strconv.Itoa(p.busPort))
	}
	p.cmd = exec.Command("redis-server", append(args, p.args...)...)
	p.cmd.Dir, p.cmd.Env = p.dir, append(os.Environ(), p.env...)
	DieWithParent(p.cmd)
	output, err := p.cmd.StdoutPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return err
	}
	var log strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(output, &log)); lines.Scan(); {
		if strings.Contains(lines.Text(), "Ready to accept connections") || strings.Contains(lines.Text(), "Sentinel ID is") {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return nil
		}
	}
	return fmt.Errorf("redis-server: %w\n%s", p.cmd.Wait(), log.String())
}

func (p *process) addr() string {
	return "127.0.0.1:" + strconv.Itoa(p.port)
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may be dead already
	_ = p.cmd.Wait()
}

func (p *process) remove() {
	p.kill()
	_ = os.RemoveAll(p.dir)
}
