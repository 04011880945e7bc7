package shaper

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/store"
)

// Layers is a queue's policy, and the two layers that it is made of.
type Layers struct {
	// Base is what the workers declared.
	Base Policy `json:"base"`
	// Live is the changes made with [Client.PatchPolicy], as one JSON merge patch.
	Live json.RawMessage `json:"live"`
	// Effective is Base with Live on top.
	Effective Policy `json:"effective"`
}

// Policy reads a queue's policy.
func (c *Client) Policy(ctx context.Context, queue string) (layers Layers, err error) {
	err = c.on(ctx, queue, func(q store.Queue) error {
		stored, err := q.Policy(ctx)
		if err != nil {
			return err
		}
		layers.Live = json.RawMessage(stored.Patch)
		layers.Effective, err = effective(stored)
		return cmp.Or(err, json.Unmarshal([]byte(stored.Base), &layers.Base))
	})
	return layers, err
}

// DefaultType returns the type that a queue gives to jobs that have none. It is
// much cheaper than [Client.Policy].
func (c *Client) DefaultType(ctx context.Context, queue string) (jobType string, err error) {
	err = c.on(ctx, queue, func(q store.Queue) error {
		jobType, err = q.DefaultType(ctx)
		return err
	})
	return jobType, err
}

// PatchPolicy changes a running queue's policy by a JSON merge patch in the config
// file's words, such as {"rate": "20/s"}. The change applies at once on every
// worker, keeps what has been spent, and overrides the workers' own policy until
// it is undone with a null: {"rate": null}.
//
// A change that leaves a policy which cannot work is refused whole.
func (c *Client) PatchPolicy(ctx context.Context, queue string, patch []byte) error {
	var keys map[string]json.RawMessage
	if err := json.Unmarshal(patch, &keys); err != nil || keys == nil {
		return decode.Invalid(errors.New(`want a JSON object, such as {"rate": "20/s"}`))
	}
	return c.on(ctx, queue, func(q store.Queue) error {
		return revise(ctx, q, func(stored *store.Policy) error {
			if stored.Base == "" {
				return ErrUnknownQueue
			}
			merged, err := jsonpatch.MergePatch([]byte(stored.Patch), patch)
			if err == nil {
				stored.Patch, err = withoutEmpty(merged)
			}
			return decode.Invalid(err)
		})
	})
}

// withoutEmpty drops the objects that a null has emptied, so that undoing a change
// leaves no trace of it.
func withoutEmpty(patch []byte) (string, error) {
	var keys map[string]json.RawMessage
	if json.Unmarshal(patch, &keys) != nil {
		return string(patch), nil //nolint:nilerr // Any other value stays as it is.
	}
	for key, value := range keys {
		pruned, err := withoutEmpty(value)
		if err != nil {
			return "", err
		}
		if keys[key] = json.RawMessage(pruned); pruned == "{}" {
			delete(keys, key)
		}
	}
	pruned, err := json.Marshal(keys)
	return string(pruned), err
}

// Declare stores a queue's base policy, creating the queue if need be, so that it
// can take jobs before any worker has run. Workers declare their own, and while
// any is live the most recently introduced of theirs wins.
func (c *Client) Declare(ctx context.Context, queue string, policy Policy) error {
	return c.on(ctx, queue, func(q store.Queue) error {
		d, err := newDeclaration(policy)
		if err != nil {
			return err
		}
		return d.attend(ctx, q, store.Attendance{Worker: "-"})
	})
}

// declaration is a base policy as one worker carries it.
type declaration struct {
	base, digest string
	// introduced lets the order of bases outlive a Redis that comes back empty.
	introduced store.Millis
}

func newDeclaration(policy Policy) (*declaration, error) {
	if err := policy.Validate(); err != nil {
		return nil, err
	}
	base, err := json.Marshal(policy)
	sum := sha256.Sum256(base)
	return &declaration{base: string(base), digest: hex.EncodeToString(sum[:12])}, err
}

// attend sends a heartbeat, and installs the base if it is elected.
func (d *declaration) attend(ctx context.Context, q store.Queue, worker store.Attendance) error {
	worker.Base, worker.Introduced = d.digest, d.introduced
	introduced, install, err := q.Attend(ctx, worker)
	if err != nil {
		return err
	}
	if d.introduced = introduced; !install {
		return nil
	}
	return revise(ctx, q, func(stored *store.Policy) error {
		stored.Base, stored.Rules.Base = d.base, d.digest
		if _, err := effective(*stored); err != nil {
			return fmt.Errorf("the live changes %s do not fit this policy, so undo them first: %w", stored.Patch, err)
		}
		return nil
	})
}

// revise reads the layers, lets change alter them, and stores the result. It
// starts over if someone else got there first.
func revise(ctx context.Context, q store.Queue, change func(*store.Policy) error) error {
	for {
		stored, err := q.Policy(ctx)
		if errors.Is(err, ErrUnknownQueue) {
			stored.Patch, err = "{}", nil
		}
		if err == nil {
			err = change(&stored)
		}
		if err == nil {
			err = install(ctx, q, stored)
		}
		if !errors.Is(err, store.ErrStale) {
			return err
		}
	}
}

func install(ctx context.Context, q store.Queue, stored store.Policy) error {
	policy, err := effective(stored)
	if err != nil {
		return err
	}
	c, err := policy.compile()
	if err != nil {
		return decode.Invalid(err)
	}
	c.rules.Version, c.rules.Base = stored.Rules.Version+1, stored.Rules.Base
	stored.Rules = c.rules
	if err = q.SetPolicy(ctx, stored, c.tenants, c.zones); errors.Is(err, store.ErrNoPlan) {
		return decode.Invalid(decode.Under("plans", err))
	}
	return err
}

func effective(stored store.Policy) (policy Policy, err error) {
	merged, err := jsonpatch.MergePatch([]byte(stored.Base), []byte(stored.Patch))
	if err == nil {
		err = json.Unmarshal(merged, &policy)
	}
	return policy, cmp.Or(err, policy.Validate())
}
