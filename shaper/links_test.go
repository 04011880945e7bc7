package shaper

import (
	"os/exec"
	"testing"

	"github.com/spillway-queue/spillway/internal/expect"
)

func TestAProgramThatImportsOnlyShaperLinksNoSenderOrTestCode(t *testing.T) {
	t.Parallel()
	linked, err := exec.Command("go", "list", "-deps", ".", "./limiter").Output()
	expect.OK(t, err)
	expect.Contains(t, string(linked), "redis/go-redis")
	expect.Lacks(t, string(linked), "smtp", "go-mail", "phonenumbers", "miniredis", "testcontainers", "prometheus", "spillway/jobs")
}
