package redisconn

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/spillway-queue/spillway/internal/trust"
)

// New returns a client for a URL of docs/operations.md, without connecting. It fails
// quickly, so that callers can say so and try again. Errors leave out the password.
func New(address string) (redis.UniversalClient, error) {
	u, err := parseURL(address)
	if err != nil {
		return nil, errors.New("the Redis URL is malformed; want redis://[user:password@]host:port/db, with special characters in the password %-escaped")
	}
	rdb, err := newClient(u)
	if err != nil {
		return nil, fmt.Errorf("the Redis URL is malformed: %w", err)
	}
	return rdb, nil
}

func parseURL(address string) (*url.URL, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "redis://" + address
	}
	return url.Parse(address)
}

// take removes a parameter that go-redis does not know.
func take(u *url.URL, name string) string {
	query := u.Query()
	value := query.Get(name)
	query.Del(name)
	u.RawQuery = query.Encode()
	return value
}

func newClient(u *url.URL) (redis.UniversalClient, error) {
	scheme, topology, _ := strings.Cut(u.Scheme, "+")
	u.Scheme = scheme
	secure, err := tlsSettings(u)
	if err != nil {
		return nil, err
	}
	quiet := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	switch topology {
	case "":
		o, err := redis.ParseURL(u.String())
		if err != nil {
			return nil, err
		}
		secure(o.TLSConfig)
		o.ContextTimeoutEnabled, o.DialerRetries, o.MaintNotificationsConfig = true, 1, quiet
		return redis.NewClient(o), nil
	case "cluster":
		o, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return nil, err
		}
		secure(o.TLSConfig)
		o.ContextTimeoutEnabled, o.DialerRetries, o.MaintNotificationsConfig = true, 1, quiet
		o.ClusterStateReloadInterval = 2 * time.Second // a master that hangs redirects nobody
		return redis.NewClusterClient(o), nil
	case "sentinel":
		return newSentinelClient(u, secure)
	}
	return nil, fmt.Errorf("it begins with %s+%s, want %[1]s, %[1]s+sentinel or %[1]s+cluster", scheme, topology)
}

// newSentinelClient takes the URL's user for Redis's, as in the other forms. go-redis
// would give it to the sentinels.
func newSentinelClient(u *url.URL, secure func(*tls.Config)) (redis.UniversalClient, error) {
	user, password := take(u, "sentinel_username"), take(u, "sentinel_password")
	o, err := redis.ParseFailoverURL(u.String())
	if err != nil {
		return nil, err
	}
	if o.MasterName == "" {
		return nil, errors.New("want ?master_name=NAME, as the sentinels know it")
	}
	if u.User != nil {
		o.Username, o.Password = o.SentinelUsername, o.SentinelPassword
	}
	secure(o.TLSConfig)
	o.SentinelUsername, o.SentinelPassword, o.ContextTimeoutEnabled, o.DialerRetries = user, password, true, 1
	return redis.NewFailoverClient(o), nil
}

// tlsSettings returns a function that applies the URL's certificate files.
func tlsSettings(u *url.URL) (apply func(*tls.Config), err error) {
	ca, cert, key := take(u, "ca_file"), take(u, "cert_file"), take(u, "key_file")
	if u.Scheme != "rediss" && ca+cert+key != "" {
		return nil, errors.New("it names certificates, so begin it with rediss")
	}
	roots, err := trust.Roots(ca)
	if err != nil {
		return nil, fmt.Errorf("ca_file: %w", err)
	}
	var own []tls.Certificate
	if cert+key != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("cert_file and key_file: %w", err)
		}
		own = append(own, pair)
	}
	return func(config *tls.Config) {
		if config != nil {
			config.RootCAs, config.Certificates = roots, own
		}
	}, nil
}
