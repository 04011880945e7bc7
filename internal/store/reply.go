package store

import (
	"encoding/json"
	"fmt"
	"time"
)

// reader takes apart a script's array reply. The first mismatch sticks in err,
// which the readers of nested arrays share.
type reader struct {
	items []any
	err   *error
}

func read(reply any, err error) *reader {
	r := &reader{items: []any{reply}, err: &err}
	return r.list()
}

func next[T any](r *reader) (value T) {
	ok := false
	if r.more() {
		value, ok = r.items[0].(T)
		r.items = r.items[1:]
	}
	if !ok && *r.err == nil {
		*r.err = fmt.Errorf("script reply lacks a %T", value)
	}
	return value
}

func (r *reader) more() bool    { return len(r.items) > 0 && *r.err == nil }
func (r *reader) list() *reader { return &reader{items: next[[]any](r), err: r.err} }
func (r *reader) text() string  { return next[string](r) }
func (r *reader) int() int64    { return next[int64](r) }
func (r *reader) bool() bool    { return r.int() != 0 }

func (r *reader) texts() []string {
	texts := make([]string, 0, len(r.items))
	for r.more() {
		texts = append(texts, r.text())
	}
	return texts
}

// micros reads a time in microseconds. Never is the zero time.
func (r *reader) micros() time.Time {
	if us := r.int(); us/1000 < forever-1 {
		return time.UnixMicro(us)
	}
	return time.Time{}
}

func (r *reader) json(into any) {
	if text := r.text(); text != "" {
		*r.err = json.Unmarshal([]byte(text), into)
	}
}
