package store

import (
	"encoding/json"
	"errors"
	"strings"
)

// Record is a job's state, stored as JSON under job:<id>. Fields are only ever
// added.
type Record struct {
	ID       string `json:"id,omitempty"` // in the key, once stored
	State    string `json:"state,omitempty"`
	Seq      int64  `json:"seq,omitempty"` // enqueue order, and the name of the body
	Type     string `json:"type,omitempty"`
	Tenant   string `json:"tenant,omitempty"`
	Batch    string `json:"batch,omitempty"`
	Priority string `json:"priority,omitempty"` // absent: normal
	Cost     int    `json:"cost,omitempty"`     // absent: 1
	Retries  *int   `json:"retries,omitempty"`
	Sum      string `json:"sum,omitempty"`   // of the payload, to tell a repeat from a conflict
	Named    bool   `json:"named,omitempty"` // the caller chose the id
	KiB      int    `json:"kib,omitempty"`   // the size of a large body

	At      Millis `json:"at,omitempty"`
	Due     Millis `json:"due,omitempty"`
	Expires Millis `json:"expires,omitempty"`
	Ended   Millis `json:"ended,omitempty"`

	Slot     Millis  `json:"slot,omitempty"` // of the latest attempt
	SlotFrac float64 `json:"slot_frac,omitempty"`
	Lease    string  `json:"lease,omitempty"`

	Attempts int       `json:"attempts,omitempty"`
	Failures int       `json:"failures,omitempty"` // attempts that used up a retry
	History  []Failure `json:"history,omitempty"`
	Result   []byte    `json:"result,omitempty"`

	// The scripts also keep place, deadline, slack, terms, crashes, excused, probes and spared.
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
