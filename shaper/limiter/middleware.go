package limiter

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"strconv"
	"time"
)

// MiddlewareConfig configures [Limiter.Middleware]. The zero value is ready to use.
type MiddlewareConfig struct {
	// Key says whose limit a request counts against. Unless set it is the peer's
	// IPv4 address or IPv6 /64. Behind a proxy that is the proxy's, so set it there.
	Key func(*http.Request) string
	// OnError hears that Redis gave no answer, and returns whether to let the
	// request through all the same. Unless set, such requests get a 503.
	OnError func(*http.Request, error) (pass bool)
	// Timeout is how long to wait for Redis. It is 1s unless set.
	Timeout time.Duration
}

// Middleware answers requests that are over the limit with 429 and a Retry-After
// header, and passes the others to next.
func (l *Limiter) Middleware(next http.Handler, config MiddlewareConfig) http.Handler {
	if config.Key == nil {
		config.Key = peer
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), cmp.Or(config.Timeout, time.Second))
		decision, err := l.Allow(ctx, config.Key(r))
		cancel()
		switch {
		case decision.Allowed:
			next.ServeHTTP(w, r)
		case err == nil:
			refuse(w, http.StatusTooManyRequests, decision.RetryAfter)
		// A caller who hangs up is no outage, and must not get past the limit that way.
		case r.Context().Err() == nil && config.OnError != nil && config.OnError(r, err):
			next.ServeHTTP(w, r)
		default:
			refuse(w, http.StatusServiceUnavailable, time.Second)
		}
	})
}

func refuse(w http.ResponseWriter, status int, wait time.Duration) {
	w.Header().Set("Retry-After", strconv.Itoa(int((wait+time.Second-1)/time.Second)))
	http.Error(w, http.StatusText(status), status)
}

func peer(r *http.Request) string {
	from, err := netip.ParseAddrPort(r.RemoteAddr)
	address := from.Addr().Unmap()
	switch {
	case err != nil:
		return r.RemoteAddr
	case address.Is6(): // one subscriber has a whole /64
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return address.String()
}
