package redistest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"
)

// Image returns the Redis image to run.
func Image() string {
	return cmp.Or(os.Getenv("SPILLWAY_TEST_IMAGE"), "redis:7.4")
}

func startContainer() (b *backend, err error) {
	defer func() {
		if value := recover(); value != nil { // testcontainers panics when it finds no Docker
			err = fmt.Errorf("no Docker: %v", value)
		}
	}()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	container, err := testcontainers.Run(ctx, Image(),
		testcontainers.WithCmd("redis-server", "--save", "", "--protected-mode", "no"),
		testcontainers.WithExposedPorts("6379/tcp"),
		testcontainers.WithWaitStrategy(wait.ForLog("Ready to accept connections")),
	)
	b = &backend{stop: func() { _ = testcontainers.TerminateContainer(container) }}
	if err == nil {
		b.url, err = container.PortEndpoint(ctx, "6379/tcp", "redis")
	}
	if err != nil {
		b.stop()
		return nil, err
	}
	return b, nil
}
