// Package httpsend is what the senders that speak HTTP share: a client that makes
// exactly one request per call, and the reading of a provider's answer.
package httpsend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/shaper"
)

const maxBody = 1 << 20

// Client never retries, follows a redirect or waits for a pooled connection: each
// would be a request that the limits did not count, or counted at another time.
type Client struct {
	transport *http.Transport
}

type writtenKey struct{}

var errReplay = errors.New("the connection closed before an answer")

// New returns a client. A guard, if given, vets each address about to be dialled,
// and no proxy is used, since one would dial in the guard's stead.
func New(guard func(network, address string, _ syscall.RawConn) error) *Client {
	return &Client{&http.Transport{
		// The transport asks for a proxy before each try, which is the one place
		// to stop it from replaying a GET, or a POST with an Idempotency-Key.
		Proxy: func(request *http.Request) (proxy *url.URL, err error) {
			if written, _ := request.Context().Value(writtenKey{}).(*atomic.Bool); written.Load() {
				err = errReplay
			} else if guard == nil {
				proxy, err = http.ProxyFromEnvironment(request)
			}
			return proxy, err
		},
		DialContext:            (&net.Dialer{Timeout: 10 * time.Second, Control: guard}).DialContext,
		TLSHandshakeTimeout:    10 * time.Second,
		ForceAttemptHTTP2:      true,
		MaxIdleConns:           1024,
		MaxIdleConnsPerHost:    1024,
		IdleConnTimeout:        30 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
	}}
}

// Close closes idle connections.
func (c *Client) Close() {
	c.transport.CloseIdleConnections()
}

// Answer is a provider's response, with at most 1 MiB of its body.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// Do sends a request. An error after any of it was written wraps
// shaper.ErrMaybeTaken. None names the URL, which may hold secrets.
func (c *Client) Do(request *http.Request) (Answer, error) {
	written := &atomic.Bool{}
	ctx := httptrace.WithClientTrace(context.WithValue(request.Context(), writtenKey{}, written),
		&httptrace.ClientTrace{WroteHeaders: func() { written.Store(true) }})
	request.Header.Set("User-Agent", cmp.Or(request.UserAgent(), "spillway"))
	response, err := c.transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		if written.Load() {
			err = fmt.Errorf("%w: %w", err, shaper.ErrMaybeTaken)
		}
		return Answer{}, err
	}
	defer response.Body.Close()
	// The status is the verdict, even if the body then breaks off.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxBody))
	return Answer{response.StatusCode, response.Header, body}, nil
}

// Err returns what the status and headers alone mean, as a handler's error.
func (a Answer) Err() error {
	status := fmt.Errorf("HTTP %d", a.Status)
	wait, named := a.Wait(time.Now())
	switch code := a.Status; {
	case code >= 200 && code < 300:
		return nil
	case code == http.StatusTooManyRequests, named && (code == http.StatusForbidden || code == http.StatusServiceUnavailable):
		return fmt.Errorf("%w: %w", status, shaper.Throttled(wait))
	case code == http.StatusUnauthorized, code == http.StatusPaymentRequired, code == http.StatusProxyAuthRequired:
		return fmt.Errorf("%w: %w", status, shaper.ErrAccountBroken)
	case code == http.StatusRequestTimeout, code == http.StatusTooEarly, code == http.StatusServiceUnavailable:
		return status
	case code >= 500:
		return fmt.Errorf("%w: %w", status, shaper.ErrMaybeTaken)
	case code < 400:
		return shaper.Permanent(fmt.Errorf("%w: redirects are not followed", status))
	}
	return shaper.Permanent(status)
}

// BaseURL checks a configured URL. Its error leaves the value out, which may be secret.
func BaseURL(text string) (*url.URL, error) {
	base, err := url.Parse(text)
	if err != nil || (base.Scheme != "http" && base.Scheme != "https") || base.Hostname() == "" || base.User != nil {
		return nil, decode.Errorf("base_url", "want an http or https URL without a user name, such as https://api.example.com")
	}
	return base, nil
}

// SetResult keeps a value with the handler's job, as JSON. Outside a worker there
// is nowhere to keep it, and a delivered job must not fail for that.
func SetResult(ctx context.Context, value any) {
	if result, err := decode.Marshal(value); err == nil {
		_ = shaper.SetResult(ctx, result)
	}
}
