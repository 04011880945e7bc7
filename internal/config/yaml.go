package config

import (
	"bytes"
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
	env   func(string) (string, bool)
	lines map[string]int // by path, as in "queues.crm.quotas.0"
}

func (d document) read(data []byte) (tree any, err error) {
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
	err = root.Decode(&tree)
	return tree, err
}

// visit fills in ${NAME}s after parsing, so that a value cannot turn into YAML. It
// makes every scalar text, so that +15550100 and 0123 stay as they were typed.
func (d document) visit(node *yaml.Node, path string) (err error) {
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
		err = d.visit(node.Content[i], child)
	}
	return err
}

var variable = regexp.MustCompile(`\$?\$\{(\w+)(:-[^}]*)?}`)

func (d document) expand(text string) (expanded string, err error) {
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
func (d document) place(file string, err error) string {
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
