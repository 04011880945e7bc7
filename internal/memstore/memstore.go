// Package memstore is the embedded store: a stand-in for Redis that lives in the
// process and is lost with it.
package memstore

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// Store is a running embedded store.
type Store struct {
	server   *miniredis.Miniredis
	password string
	stop     chan struct{}
	ticking  sync.WaitGroup
}

// Start starts a store on a loopback port. Its random password keeps the
// machine's other users out.
func Start() (*Store, error) {
	s, err := listen()
	if err == nil {
		s.ticking.Go(s.expireKeys)
	}
	return s, err
}

// StartAt starts a store whose clock shows now until it is moved.
func StartAt(now time.Time) (*Store, error) {
	s, err := listen()
	if err == nil {
		s.server.SetTime(now)
	}
	return s, err
}

func listen() (*Store, error) {
	s := &Store{server: miniredis.NewMiniRedis(), password: rand.Text(), stop: make(chan struct{})}
	s.server.RequireAuth(s.password)
	if err := s.server.Start(); err != nil {
		return nil, fmt.Errorf("start the embedded store: %w", err)
	}
	return s, nil
}

// MoveClock is for a store from StartAt. Keys expire on the way.
func (s *Store) MoveClock(from, to time.Time) {
	s.server.SetTime(to)
	s.server.FastForward(to.Sub(from))
}

// expireKeys does what miniredis leaves to its caller.
func (s *Store) expireKeys() {
	const step = 10 * time.Second // each step visits every key
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.server.FastForward(step)
		case <-s.stop:
			return
		}
	}
}

// URL says how to connect.
func (s *Store) URL() string {
	return (&url.URL{Scheme: "redis", Host: s.server.Addr(), User: url.UserPassword("", s.password)}).String()
}

// Close stops the store and forgets everything in it.
func (s *Store) Close() {
	close(s.stop)
	s.ticking.Wait()
	s.server.Close()
}
