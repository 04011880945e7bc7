package redistest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	docker "github.com/moby/moby/api/types/container"
	"github.com/redis/go-redis/v9"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/network"
	"github.com/testcontainers/testcontainers-go/wait"
)

const pullTimeout = 2 * time.Minute

func image() string {
	return cmp.Or(os.Getenv("SPILLWAY_TEST_IMAGE"), "redis:7.4")
}

// stayLocal has published ports dialled on loopback. Left to guess, testcontainers
// may take the network's router for the Docker host.
func stayLocal() error {
	const name = "TESTCONTAINERS_HOST_OVERRIDE"
	return os.Setenv(name, cmp.Or(os.Getenv(name), "127.0.0.1"))
}

func startContainer() (b *backend, err error) {
	defer func() {
		if value := recover(); value != nil { // testcontainers panics when it finds no Docker
			err = fmt.Errorf("no Docker: %v", value)
		}
	}()
	if err := stayLocal(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), pullTimeout)
	defer cancel()
	password := rand.Text() // the port is open to the network, and no other Redis will accept this
	c, err := testcontainers.Run(ctx, image(),
		testcontainers.WithCmd("redis-server", "--save", "", "--requirepass", password),
		testcontainers.WithExposedPorts("6379/tcp"),
		testcontainers.WithWaitStrategy(wait.ForLog("Ready to accept connections"), wait.ForListeningPort("6379/tcp").SkipInternalCheck()),
	)
	b = &backend{stop: func() { _ = testcontainers.TerminateContainer(c, testcontainers.StopTimeout(0)) }}
	if err == nil {
		b.url, err = c.PortEndpoint(ctx, "6379/tcp", "")
		b.url = "redis://:" + password + "@" + b.url
	}
	if err != nil {
		b.stop()
		return nil, err
	}
	return b, nil
}

// container is a Redis with an address of its own. Killed, it falls silent as a
// machine does, where a dead process's port would refuse connections.
type container struct {
	testcontainers.Container
	ip string
}

// newNetwork is newSite in Docker. Only Linux can reach a container by its address.
func newNetwork(tb testing.TB) func(args ...string) Server {
	tb.Helper()
	if runtime.GOOS != "linux" || (choice() == "" && Embedded(tb)) {
		tb.Skipf("%s needs redis-server, or Docker on Linux", tb.Name())
	}
	if err := stayLocal(); err != nil {
		tb.Fatal(err)
	}
	site, err := network.New(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	testcontainers.CleanupNetwork(tb, site)
	return func(args ...string) Server {
		ctx, cancel := context.WithTimeout(tb.Context(), pullTimeout)
		defer cancel()
		created, err := testcontainers.Run(ctx, image(), network.WithNetwork(nil, site), testcontainers.WithNoStart(),
			testcontainers.WithFiles(testcontainers.ContainerFile{Reader: strings.NewReader("\n"), ContainerFilePath: "/data/redis.conf", FileMode: 0o666}),
			testcontainers.WithCmd(append([]string{"redis-server", "/data/redis.conf", "--port", "6379", "--save", "", "--protected-mode", "no"}, args...)...),
			testcontainers.WithConfigModifier(func(config *docker.Config) { config.StopSignal = "SIGKILL" }),
		)
		c := &container{Container: created}
		if err == nil {
			tb.Cleanup(c.remove)
			err = c.start()
		}
		if err != nil {
			tb.Fatal(err)
		}
		return Server{c}
	}
}

func (c *container) start() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := c.Start(ctx); err != nil {
		return err
	}
	ip, err := c.ContainerIP(ctx)
	if c.ip = cmp.Or(c.ip, ip); err != nil || ip == "" || ip != c.ip {
		return cmp.Or(err, fmt.Errorf("the container has the address %q, want %q", ip, c.ip))
	}
	rdb := redis.NewClient(&redis.Options{Addr: c.addr()})
	defer rdb.Close()
	for err = rdb.Ping(ctx).Err(); err != nil && ctx.Err() == nil; err = rdb.Ping(ctx).Err() {
		time.Sleep(20 * time.Millisecond)
	}
	return err
}

func (c *container) addr() string { return c.ip + ":6379" }
func (c *container) kill()        { _ = c.Stop(context.Background(), nil) } // it may be dead already
func (c *container) remove()      { _ = testcontainers.TerminateContainer(c.Container) }
