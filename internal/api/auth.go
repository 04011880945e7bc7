package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/spillway-queue/spillway/internal/decode"
)

const minSecret = 16

// Role is what a token is for.
type Role string

// An admin may do anything. A producer enqueues, and reads and cancels jobs. A
// monitor only reads.
const (
	Admin    Role = "admin"
	Producer Role = "producer"
	Monitor  Role = "monitor"
)

// Token is one entry of the config's tokens. Only a producer's can be bound to
// queues or to a tenant.
type Token struct {
	Secret string   `json:"secret"`
	Role   Role     `json:"role"`
	Queues []string `json:"queues"`
	Tenant string   `json:"tenant"`
}

// Tokens is all that are valid. With none, whoever can connect is an admin.
type Tokens []Token

// Check reports the first token that cannot work.
func (t Tokens) Check() error {
	for i, token := range t {
		key := fmt.Sprintf("tokens[%d]", i)
		switch {
		case len(token.Secret) < minSecret || strings.ContainsFunc(token.Secret, func(r rune) bool { return r <= ' ' || r > '~' }):
			return decode.Errorf(key+".secret", "want at least %d ASCII characters and no spaces, as from: openssl rand -hex 24", minSecret)
		case slices.ContainsFunc(t[:i], func(other Token) bool { return other.Secret == token.Secret }):
			return decode.Errorf(key+".secret", "is the same as an earlier token's")
		case !slices.Contains([]Role{Admin, Producer, Monitor}, token.Role):
			return decode.Errorf(key+".role", "is %q, want admin, producer or monitor", token.Role)
		case token.Role != Producer && (token.Queues != nil || token.Tenant != ""):
			return decode.Errorf(key, "only a producer can be bound to queues or a tenant")
		case token.Queues != nil && len(token.Queues) == 0:
			return decode.Errorf(key+".queues", "is empty; leave it out to allow every queue")
		}
	}
	return nil
}

// find compares digests, and all of them, so that its time tells nothing of a
// secret's length, content or place.
func (t Tokens) find(header string) (found Token, ok bool) {
	if len(t) == 0 {
		return Token{Role: Admin}, true
	}
	scheme, secret, _ := strings.Cut(header, " ")
	given := sha256.Sum256([]byte(strings.TrimSpace(secret)))
	for _, token := range t {
		if want := sha256.Sum256([]byte(token.Secret)); subtle.ConstantTimeCompare(given[:], want[:]) == 1 {
			found, ok = token, true
		}
	}
	return found, ok && strings.EqualFold(scheme, "Bearer")
}

func (t Token) seesQueue(name string) bool {
	return t.Queues == nil || slices.Contains(t.Queues, name)
}

func (t Token) seesTenant(name string) bool {
	return t.Tenant == "" || t.Tenant == name
}

// access is a set of tokens.
type access int

const (
	everyone  access = iota // each sees only its own tenant, if it is bound to one
	overseers               // what spans tenants
	producers
	watchers
	admins
)

func (a access) String() string {
	return [...]string{"any token", "any token that is not bound to a tenant", "producers and admins", "monitors and admins", "admins"}[a]
}

func (a access) admits(t Token) bool {
	return t.Role == Admin || a == everyone || (a == overseers && t.Tenant == "") ||
		(a == producers && t.Role == Producer) || (a == watchers && t.Role == Monitor)
}

type callerKey struct{}

func callerOf(ctx context.Context) Token {
	caller, _ := ctx.Value(callerKey{}).(Token)
	return caller
}

// only passes on the requests of a set of tokens, before any body is read.
func (s *server) only(allowed access, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, known := s.Tokens().find(r.Header.Get("Authorization"))
		switch queue := r.PathValue("queue"); {
		case !known:
			w.Header().Set("WWW-Authenticate", "Bearer")
			newProblem(http.StatusUnauthorized, "want a valid token, as Authorization: Bearer TOKEN").write(w)
		case !allowed.admits(caller):
			forbidden("this is for " + allowed.String()).write(w)
		case queue != "" && !caller.seesQueue(queue):
			forbidden("the token is not for this queue").write(w)
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
		}
	})
}

// guard keeps web pages out. Without tokens, one could otherwise reach a worker
// on its reader's machine, by a form or by a name that resolves to loopback.
func (s *server) guard(next http.Handler) http.Handler {
	crossOrigin := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		switch {
		case len(s.Tokens()) == 0 && !IsLoopback(r.Host):
			newProblem(http.StatusMisdirectedRequest, "without tokens, the Host must be localhost or a loopback address").write(w)
		case crossOrigin.Check(r) != nil:
			forbidden("a request from another site cannot change anything").write(w)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// IsLoopback reports whether a host, with or without a port, is this machine alone.
func IsLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	ip, _ := netip.ParseAddr(host) // a name gives the zero address
	return strings.EqualFold(host, "localhost") || ip.IsLoopback()
}
