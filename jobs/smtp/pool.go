package smtp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	wire "github.com/wneessen/go-mail/smtp"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/trust"
	"github.com/spillway-queue/spillway/shaper"
)

// Servers drop idle connections after a minute or so.
const idleTimeout = 30 * time.Second

// pool keeps connections between messages. It never makes a job wait for one.
type pool struct {
	config Config
	name   string // that it greets by
	tls    *tls.Config
	mu     sync.Mutex
	idle   []*connection
}

type connection struct {
	*wire.Client
	socket net.Conn
	expiry *time.Timer
}

func newPool(config Config, name string) (*pool, error) {
	if config.TLS = strings.ToLower(config.TLS); config.TLS == "" && config.Port == 465 {
		config.TLS = "implicit"
	}
	config.TLS = cmp.Or(config.TLS, "starttls")
	usualPort, known := map[string]int{"starttls": 587, "implicit": 465, "none": 587}[config.TLS]
	config.Port = cmp.Or(config.Port, usualPort)
	switch {
	case config.Host == "" || strings.ContainsAny(config.Host, "/ ") || strings.Count(config.Host, ":") == 1:
		return nil, decode.Errorf("host", "is %q, want a host name alone, such as smtp.example.com", config.Host)
	case !known:
		return nil, decode.Errorf("tls", "is %q, want starttls, implicit or none", config.TLS)
	case config.Port < 0 || config.Port > 65535:
		return nil, decode.Errorf("port", "is %d, want 1 to 65535", config.Port)
	}
	roots, err := trust.Roots(config.CAFile)
	return &pool{config: config, name: name, tls: &tls.Config{ServerName: config.Host, RootCAs: roots}}, decode.Under("ca_file", err)
}

// send delivers a letter on an idle connection, or a new one.
func (p *pool) send(ctx context.Context, l letter, result *Result) error {
	if c := p.take(); c != nil {
		// A server that has hung up says so before anything is sent.
		if err := p.use(ctx, c, l, result); !errors.Is(err, errNotStarted) {
			return err
		}
	}
	c, err := p.dial(ctx)
	if err != nil {
		return err
	}
	return p.use(ctx, c, l, result)
}

func (p *pool) use(ctx context.Context, c *connection, l letter, result *Result) error {
	release := context.AfterFunc(ctx, c.drop) // SMTP has no other way to stop
	err := c.deliver(l, result)
	if release() && err == nil {
		p.put(c)
	} else {
		c.drop()
	}
	return err
}

func (p *pool) dial(ctx context.Context) (*connection, error) {
	dialer := net.Dialer{Timeout: 10 * time.Second}
	socket, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(p.config.Host, strconv.Itoa(p.config.Port)))
	if err != nil {
		return nil, err
	}
	c := &connection{socket: socket}
	defer context.AfterFunc(ctx, c.drop)()
	if p.config.TLS == "implicit" {
		socket = tls.Client(socket, p.tls)
	}
	if c.Client, err = wire.NewClient(socket, p.config.Host); err == nil {
		err = p.greet(c)
	}
	if err != nil {
		c.drop()
		return nil, verdict(stageConnect, err)
	}
	return c, nil
}

func (p *pool) greet(c *connection) error {
	if err := c.Hello(p.name); err != nil {
		return err
	}
	if p.config.TLS == "starttls" {
		if offered, _ := c.Extension("STARTTLS"); !offered {
			return fmt.Errorf("the server offers no STARTTLS: %w", shaper.ErrAccountBroken)
		}
		if err := c.StartTLS(p.tls); err != nil {
			return err
		}
	}
	if p.config.Username == "" {
		return nil
	}
	_, offered := c.Extension("AUTH")
	user, password, inTheClear := p.config.Username, p.config.Password, p.config.TLS == "none"
	switch mechanisms := strings.Fields(strings.ToUpper(offered)); {
	case slices.Contains(mechanisms, "PLAIN"):
		return c.Auth(wire.PlainAuth("", user, password, p.config.Host, inTheClear))
	case slices.Contains(mechanisms, "LOGIN"):
		return c.Auth(wire.LoginAuth(user, password, p.config.Host, inTheClear))
	}
	return fmt.Errorf("the server offers neither AUTH PLAIN nor LOGIN: %w", shaper.ErrAccountBroken)
}

func (c *connection) drop() {
	_ = c.socket.Close() // it may be closed already
}

func (p *pool) take() *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	c.expiry.Stop()
	return c
}

func (p *pool) put(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
	c.expiry = time.AfterFunc(idleTimeout, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.idle, c); i >= 0 {
			p.idle = slices.Delete(p.idle, i, i+1)
			go c.quit()
		}
	})
}

func (c *connection) quit() {
	_ = c.socket.SetDeadline(time.Now().Add(time.Second))
	_ = c.Quit() // only a courtesy
	c.drop()
}

func (p *pool) close() {
	for c := p.take(); c != nil; c = p.take() {
		c.quit()
	}
}
