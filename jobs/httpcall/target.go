package httpcall

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/jobs"
)

// target returns where a call goes. Its payload has been validated.
func (s *Sender) target(call jobs.HTTP) (*url.URL, error) {
	if (s.base == nil) != (call.URL != "") {
		return nil, errors.New("a job gives a path to a sender with base_url, and a url to one with allow_hosts")
	}
	given, err := url.Parse(cmp.Or(call.URL, call.Path))
	if err != nil {
		return nil, errors.New("payload.path is not valid")
	}
	given.RawQuery = strings.ReplaceAll(given.RawQuery, " ", "%20")
	if s.base == nil {
		if !slices.ContainsFunc(s.config.AllowHosts, func(pattern string) bool { return matches(pattern, given) }) {
			return nil, errors.New("the url's host is not in allow_hosts")
		}
		return given, nil
	}

	target := *s.base
	if given.Path != "" {
		target.Path = strings.TrimSuffix(s.base.Path, "/") + "/" + strings.TrimPrefix(given.Path, "/")
		target.RawPath = strings.TrimSuffix(s.base.EscapedPath(), "/") + "/" + strings.TrimPrefix(given.EscapedPath(), "/")
	}
	for name := range s.base.Query() {
		if given.Query().Has(name) {
			return nil, fmt.Errorf("the path sets %q, which base_url has set", name)
		}
	}
	target.RawQuery = strings.Trim(s.base.RawQuery+"&"+given.RawQuery, "&")
	return &target, nil
}

var hostPattern = regexp.MustCompile(`^(\*|(?:\*\.)?[\w.-]+|\[[\da-fA-F:.]+])(?::(\d+|\*))?$`)

func matches(pattern string, u *url.URL) bool {
	parts := hostPattern.FindStringSubmatch(strings.ToLower(pattern))
	wantHost, wantPort := strings.Trim(parts[1], "[]"), parts[2]
	usual := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if wantPort != "*" && cmp.Or(wantPort, usual) != cmp.Or(u.Port(), usual) {
		return false
	}
	host := strings.ToLower(u.Hostname())
	if suffix, wild := strings.CutPrefix(wantHost, "*"); wild {
		return strings.HasSuffix(host, suffix)
	}
	return host == wantHost
}

var errForbiddenAddress = errors.New("the host resolves to a private, loopback or link-local address that allow_networks does not list")

// notPublic is what net/netip counts as global unicast, though it leads inside
// a network or tunnels to an address that may.
var notPublic = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"), netip.MustParsePrefix("::/96"),
	netip.MustParsePrefix("64:ff9b::/32"), netip.MustParsePrefix("2001::/32"), netip.MustParsePrefix("2002::/16"),
	netip.MustParsePrefix("fec0::/10"),
}

// guard is the networks that may be dialled although they are not public.
type guard []netip.Prefix

func newGuard(config Config) (g guard, err error) {
	for i, pattern := range config.AllowHosts {
		if !hostPattern.MatchString(pattern) {
			return nil, decode.Errorf(fmt.Sprintf("allow_hosts[%d]", i), "is %q, want a host such as api.example.com or *.example.com", pattern)
		}
	}
	for i, text := range config.AllowNetworks {
		network, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, decode.Errorf(fmt.Sprintf("allow_networks[%d]", i), "is %q, want a network such as 10.1.0.0/16", text)
		}
		g = append(g, network)
	}
	return g, nil
}

// control runs after the name is resolved and before the connection is made, so
// that no DNS answer can get round it.
func (g guard) control(_, address string, _ syscall.RawConn) error {
	hostPort, err := netip.ParseAddrPort(address)
	ip := hostPort.Addr().Unmap().WithZone("")
	holds := func(network netip.Prefix) bool { return network.Contains(ip) }
	public := ip.IsGlobalUnicast() && !ip.IsPrivate() && !slices.ContainsFunc(notPublic, holds)
	if err != nil || (!public && !slices.ContainsFunc(g, holds)) {
		return errForbiddenAddress
	}
	return nil
}
