//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"github.com/spillway-queue/spillway/internal/expect"
)

// link is a way to Redis that a test can spoil.
type link struct {
	tb    testing.TB
	proxy *toxiproxy.Proxy
}

func newLink(tb testing.TB, redisAddr string) link {
	tb.Helper()
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	proxy := toxiproxy.NewProxy(server, "redis", "127.0.0.1:0", redisAddr)
	expect.OK(tb, proxy.Start())
	tb.Cleanup(proxy.Stop)
	return link{tb, proxy}
}

func (l link) url() string {
	return "redis://" + l.proxy.Listen
}

func (l link) spoil(kind, attributes string, streams ...string) {
	for _, stream := range streams {
		_, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type": %q, "stream": %q, "attributes": {%s}}`, kind, stream, attributes)))
		expect.OK(l.tb, err)
	}
}

func (l link) delay(roundTrip time.Duration) {
	l.spoil("latency", fmt.Sprintf(`"latency": %d`, roundTrip.Milliseconds()/2), "upstream", "downstream")
}

func (l link) loseReplies() { l.spoil("timeout", `"timeout": 0`, "downstream") }
func (l link) cut()         { l.spoil("timeout", `"timeout": 0`, "upstream", "downstream") }
func (l link) mend()        { l.proxy.Toxics.ResetToxics(l.tb.Context()) }
