package store

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"
)

// Record is a job's state, stored under job:<id> as lua/includes/codec.lua says.
// Fields are only ever added, and only to its JSON.
type Record struct {
	ID, State, Type, Tenant, Priority string `json:"-"`

	Seq       int64     `json:"-"` // enqueue order, and the name of the body
	Cost      int       `json:"-"`
	Attempts  int       `json:"-"`
	At, Ended Millis    `json:"-"`
	Start     time.Time `json:"-"` // the slot of the latest attempt
	Lease     string    `json:"-"`

	Batch    string    `json:"batch"`
	Retries  *int      `json:"retries"`
	Due      Millis    `json:"due"`
	Expires  Millis    `json:"expires"`
	Failures int       `json:"failures"` // attempts that used up a retry
	History  []Failure `json:"history"`
	Result   []byte    `json:"result"`
}

var errRecord = errors.New("stored job record is malformed")

func (r *Record) decode(id, stored string) (err error) {
	parts := strings.SplitN(stored, "\xff", 4)
	head := strings.Split(parts[0], " ")
	if len(parts) < 4 || len(head) != 14 {
		return errRecord
	}
	number := func(i int) int64 {
		n, bad := strconv.ParseInt(head[i], 10, 64)
		if bad != nil {
			err = errRecord
		}
		return n
	}
	*r = Record{
		ID: id, State: head[0], Priority: head[1], Lease: head[4], Seq: number(5), At: Millis(number(6)),
		Cost: int(number(8)), Attempts: int(number(9)), Ended: Millis(number(11)), Type: parts[1], Tenant: parts[2],
	}
	if slot := number(10); slot != 0 {
		r.Start = time.UnixMicro(slot).UTC()
	}
	if parts[3] == "" || err != nil {
		return err
	}
	return json.Unmarshal([]byte(parts[3]), r)
}

// Failure is one attempt that did not succeed.
type Failure struct {
	At      Millis `json:"at"`
	Outcome string `json:"outcome"`
	Error   string `json:"error"`
	Unknown bool   `json:"unknown"`
}

// Body is the part of a job that only its handler needs. It is stored under
// body:<seq> as a line of JSON, empty if it would say nothing, and the payload.
type Body struct {
	Key     string            `json:"key,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Timeout float64           `json:"timeout,omitempty"`
	Payload []byte            `json:"-"`
}

func (b Body) encode() (encoded []byte, err error) {
	if b.Key != "" || len(b.Headers) > 0 || b.Timeout != 0 {
		encoded, err = json.Marshal(b)
	}
	return append(append(encoded, '\n'), b.Payload...), err
}

func (b *Body) decode(stored string) error {
	head, payload, ok := strings.Cut(stored, "\n")
	if !ok {
		return errors.New("stored job body is malformed")
	}
	b.Payload = []byte(payload)
	if head == "" {
		return nil
	}
	return json.Unmarshal([]byte(head), b)
}

// Job is a record with its body.
type Job struct {
	Record
	Body Body
}
