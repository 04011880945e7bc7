// Package decode fills structs from what people write in JSON or YAML, strictly,
// and says which key is wrong.
package decode

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-viper/mapstructure/v2"
)

// Error is a bad value, or an unknown key.
type Error struct {
	// Key is a path such as "plans.pro.quotas[0].limit".
	Key string
	Err error
}

func (e *Error) Error() string {
	if e.Key == "" {
		return e.Err.Error()
	}
	return e.Key + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an *Error.
func Errorf(key, format string, args ...any) error {
	return &Error{Key: key, Err: fmt.Errorf(format, args...)}
}

// Under places err, if there is one, below a key.
func Under(key string, err error) error {
	if inner, ok := errors.AsType[*Error](err); ok {
		return &Error{Key: strings.TrimSuffix(key+"."+inner.Key, "."), Err: inner.Err}
	}
	if err != nil {
		return &Error{Key: key, Err: err}
	}
	return nil
}

// JSON decodes a JSON document as Tree does.
func JSON(data []byte, into any) error {
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return err
	}
	return Tree(tree, into)
}

// Tree decodes maps, slices and scalars by the struct's json tags. In Go a zero
// means "not set", so a zero that someone wrote is refused unless the field is a
// pointer.
func Tree(tree, into any) error {
	var seen mapstructure.Metadata
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{
		Result: into, TagName: "json", Squash: true, Metadata: &seen, DecodeHook: convert,
	})
	if err != nil {
		return err
	}
	if err := decoder.Decode(tree); err != nil {
		return innermost(err)
	}
	if len(seen.Unused) > 0 {
		return &Error{Key: dotted(slices.Min(seen.Unused)), Err: errors.New("unknown key")}
	}
	return nil
}

func innermost(err error) error {
	found := &Error{Err: err}
	for {
		inner, ok := errors.AsType[*mapstructure.DecodeError](found.Err)
		if !ok {
			return found
		}
		found = &Error{Key: dotted(inner.Name()), Err: inner.Unwrap()}
	}
}

var mapKey = regexp.MustCompile(`\[([^]]*[^]0-9][^]]*)]`)

func dotted(path string) string {
	return mapKey.ReplaceAllString(path, ".$1")
}

// mayBeZero carries an optional number past the check for zero.
type mayBeZero int

func convert(_, to reflect.Type, data any) (any, error) {
	text, scalar := textOf(data)
	value := reflect.New(to)
	switch target := value.Interface().(type) {
	case **int:
		n, err := parseInt(text, 0)
		return mayBeZero(n), err
	case *int:
		if _, ok := data.(mayBeZero); ok {
			return data, nil
		}
		return parseInt(text, 1)
	case *float64:
		if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 {
			return n, nil
		}
		return nil, fmt.Errorf("is %q, want a number above 0", text)
	case *bool:
		return parseBool(text)
	case *time.Duration:
		return Duration(text)
	case encoding.TextUnmarshaler:
		if _, isMap := data.(map[string]any); !isMap || !hasKeys(to) {
			err := target.UnmarshalText([]byte(text))
			return value.Elem().Interface(), err
		}
	}
	return checkShape(to, data, text, scalar)
}

// checkShape explains a mismatch without the value, which may be a secret.
func checkShape(to reflect.Type, data any, text string, scalar bool) (any, error) {
	_, isList := data.([]any)
	switch kind := to.Kind(); {
	case kind == reflect.String && scalar:
		return text, nil
	case kind == reflect.String:
		return nil, errors.New("want text, not a list or keys")
	case kind == reflect.Slice && !isList:
		return nil, errors.New("want a list, such as [a, b]")
	case (kind == reflect.Struct || kind == reflect.Map) && (scalar || isList):
		return nil, errors.New("want keys with values")
	}
	return data, nil
}

// hasKeys tells a type with both a short and a long form from one that is only text.
func hasKeys(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.Field(0).Tag.Get("json") != ""
}

func textOf(data any) (text string, scalar bool) {
	switch data.(type) {
	case map[string]any:
		return "{…}", false
	case []any:
		return "[…]", false
	}
	return fmt.Sprint(data), true
}
