package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"
)

// ErrInvalid is shaper.ErrInvalid.
var ErrInvalid = errors.New("invalid")

// Mark adds a sentinel to an error without adding to its text.
func Mark(err, sentinel error) error {
	if err == nil {
		return nil
	}
	return marked{err, sentinel}
}

// Invalid marks err, if there is one, with ErrInvalid.
func Invalid(err error) error {
	return Mark(err, ErrInvalid)
}

type marked struct {
	error
	sentinel error
}

func (m marked) Unwrap() []error { return []error{m.error, m.sentinel} }

// Strict decodes one JSON object with encoding/json, which is quick enough for
// every job. It refuses unknown keys, and words its errors for people.
func Strict(data []byte, into any) error {
	if !utf8.Valid(data) {
		return errors.New("is not UTF-8 text")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil && len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return fmt.Errorf("has more text after its end at column %d", decoder.InputOffset())
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return Errorf(mismatch.Field, "is a JSON %s, want %s", mismatch.Value, kindName(mismatch.Type.Kind()))
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("is not JSON: %w at column %d", syntax, syntax.Offset)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("is not JSON: it ends too soon")
	}
	if key, ok := strings.CutPrefix(fmt.Sprint(err), "json: unknown field "); ok {
		return Errorf(strings.Trim(key, `"`), "unknown key")
	}
	return err
}

func kindName(kind reflect.Kind) string {
	switch kind {
	case reflect.String:
		return "text in quotes"
	case reflect.Int:
		return "a whole number"
	case reflect.Slice:
		return "a list"
	default:
		return "an object"
	}
}

// Marshal is json.Marshal that leaves <, > and & as people wrote them.
func Marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// Text is a JSON string, or a number or boolean taken as it is written.
type Text string

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(data []byte) error {
	if bytes.ContainsAny(data[:1], `"n[{`) {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = Text(data)
	return nil
}
