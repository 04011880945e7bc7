// Package config reads the worker's YAML file.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spillway-queue/spillway/internal/api"
	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/schedule"
	"github.com/spillway-queue/spillway/shaper"
)

// Config is the worker's file.
type Config struct {
	Redis           string           `json:"redis"`
	Prefix          string           `json:"prefix"`
	Replicas        int              `json:"replicas"`
	Listen          string           `json:"listen"`
	Tokens          api.Tokens       `json:"tokens"`
	Slots           int              `json:"slots"`
	Slack           time.Duration    `json:"slack"`
	ShutdownTimeout time.Duration    `json:"shutdown_timeout"`
	Queues          map[string]Queue `json:"queues"`
}

// Queue is one queue's policy, its sender, and what feeds it.
type Queue struct {
	shaper.Policy
	Send      Send                       `json:"send"`
	Intake    Intake                     `json:"intake"`
	Schedules map[string]schedule.Config `json:"schedules"`
}

// Load reads and checks a file. Its errors name the file, the line and the key.
func Load(path string) (Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Config{}, err
	}
	return Parse(path, data, os.LookupEnv)
}

// Parse is Load for a file's content, with the environment that fills its ${NAME}s.
func Parse(name string, data []byte, env func(string) (string, bool)) (config Config, err error) {
	doc := document{env: env, lines: map[string]int{}}
	tree, err := doc.read(data)
	if err == nil {
		err = decode.Tree(tree, &config)
	}
	if err == nil {
		err = config.check()
	}
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", doc.place(name, err), err)
	}
	return config, nil
}

func (c Config) check() error {
	if len(c.Queues) == 0 {
		return errors.New("has no queues")
	}
	if c.Slack > 500*time.Millisecond {
		return decode.Errorf("slack", "is %s, want at most 500ms", c.Slack)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Queues)) {
		if err := (shaper.Job{Queue: name}).Validate(); err != nil {
			return decode.Errorf("queues."+name, "want a name of 1 to 64 of a-z, 0-9, _ . and -")
		}
		if err := c.Queues[name].Validate(); err != nil {
			return decode.Under("queues."+name, err)
		}
	}
	parts, err := c.Open(Env{Client: &shaper.Client{}}) // building the parts is how they are checked
	if err != nil {
		return err
	}
	return cmp.Or(parts.Close(), c.Tokens.Check())
}

// Policies returns each queue's policy.
func (c Config) Policies() map[string]shaper.Policy {
	policies := map[string]shaper.Policy{}
	for name, queue := range c.Queues {
		policies[name] = queue.policy()
	}
	return policies
}

// policy has the sender's type as the default.
func (q Queue) policy() shaper.Policy {
	q.Type = cmp.Or(q.Type, q.Send.jobType())
	return q.Policy
}
