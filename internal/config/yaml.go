package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/spillway-queue/spillway/internal/decode"
)

// document reads YAML, and remembers the line of each key.
type document struct {
	env      func(string) (string, bool)
	lines    map[string]int // by path, as in "queues.crm.quotas.0"
	payloads []**yaml.Node
}

func (d *document) read(data []byte) (tree any, err error) {
	var root, more yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
		return nil, errors.New("is empty")
	} else if err != nil {
		return nil, err
	}
	if decoder.Decode(&more) == nil && more.Content[0].Tag != "!!null" {
		return nil, fmt.Errorf("line %d: a second document begins, want one", more.Line)
	}
	if err := d.visit(root.Content[0], ""); err != nil {
		return nil, err
	}
	if err := root.Decode(&tree); err != nil { // which also refuses aliases that never end
		return nil, err
	}
	for _, node := range d.payloads {
		var value jsonValue
		if err := (*node).Decode(&value); err != nil {
			return nil, err
		}
		*node = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: string(value.RawMessage)}
	}
	err = root.Decode(&tree)
	return tree, err
}

// jsonValue is YAML as JSON. What JSON would read as a number or a boolean stays one
// unless it is quoted, and all else is text.
type jsonValue struct{ json.RawMessage }

var literal = regexp.MustCompile(`^(true|false|-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?)$`)

func (v *jsonValue) UnmarshalYAML(node *yaml.Node) (err error) {
	var value any = node.Value
	switch {
	case node.Kind == yaml.MappingNode:
		value = &map[string]*jsonValue{}
		err = node.Decode(value)
	case node.Kind == yaml.SequenceNode:
		value = &[]*jsonValue{}
		err = node.Decode(value)
	case node.Style == 0 && literal.MatchString(node.Value):
		value = json.RawMessage(node.Value)
	}
	if err == nil {
		v.RawMessage, err = decode.Marshal(value)
	}
	return err
}

// visit fills in ${NAME}s after parsing, so that a value cannot turn into YAML. It
// makes every scalar text, so that +15550100 and 0123 stay as they were typed.
func (d *document) visit(node *yaml.Node, path string) (err error) {
	if node.Kind == yaml.ScalarNode && node.Tag != "!!null" {
		node.Tag = "!!str"
		node.Value, err = d.expand(node.Value)
		return decode.Under(path, err)
	}
	for i := 0; i < len(node.Content) && err == nil; i++ {
		name, line := strconv.Itoa(i), node.Content[i].Line
		if node.Kind == yaml.MappingNode {
			if key := node.Content[i]; key.Tag != "!!merge" {
				name, key.Tag = key.Value, "!!str"
			}
			i++
		}
		child := strings.TrimPrefix(path+"."+name, ".")
		d.lines[strings.ToLower(child)] = line
		if schedulePayload.MatchString(child) {
			d.payloads = append(d.payloads, &node.Content[i])
		}
		err = d.visit(node.Content[i], child)
	}
	return err
}

var schedulePayload = regexp.MustCompile(`(?i)\.schedules\.[^.]+\.payload$`)

var variable = regexp.MustCompile(`\$?\$\{(\w+)(:-[^}]*)?}`)

func (d *document) expand(text string) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(text, func(use string) string {
		parts := variable.FindStringSubmatch(use)
		value, set := d.env(parts[1])
		switch {
		case strings.HasPrefix(use, "$$"):
			return use[1:]
		case value == "" && parts[2] != "":
			return parts[2][len(":-"):]
		case !set:
			err = fmt.Errorf("uses ${%s}, which is not set", parts[1])
		}
		return value
	})
	return expanded, err
}

// place returns "file:line" for the key that err names, or for the nearest above it.
func (d *document) place(file string, err error) string {
	bad, ok := errors.AsType[*decode.Error](err)
	if !ok {
		return file
	}
	path := strings.NewReplacer("[", ".", "]", "").Replace(strings.ToLower(bad.Key))
	for ; path != ""; path = path[:max(0, strings.LastIndex(path, "."))] {
		if line, ok := d.lines[path]; ok {
			return file + ":" + strconv.Itoa(line)
		}
	}
	return file
}
