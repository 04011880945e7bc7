// Package lua holds the scripts that Spillway runs inside Redis. It makes no
// compatibility promise.
//
// Each file in this folder is one atomic operation, with its contract on top.
// A line "--@include name" stands for includes/name.lua, joined in once.
package lua

import (
	"embed"
	"fmt"
	"io/fs"
	"strings"
)

//go:embed *.lua includes/*.lua
var files embed.FS

// Script returns the named script with its includes joined in. The scripts are
// part of the binary, so a missing one is a bug and panics.
func Script(name string) string {
	source, err := join(files, name+".lua", map[string]bool{})
	if err != nil {
		panic(err)
	}
	return source
}

func join(fsys fs.FS, path string, joined map[string]bool) (string, error) {
	if joined[path] {
		return "", nil
	}
	joined[path] = true
	text, err := fs.ReadFile(fsys, path)
	if err != nil {
		return "", fmt.Errorf("lua: %w", err)
	}
	var source strings.Builder
	for line := range strings.Lines(string(text)) {
		if name, ok := strings.CutPrefix(line, "--@include "); ok {
			line, err = join(fsys, "includes/"+strings.TrimSpace(name)+".lua", joined)
			if err != nil {
				return "", fmt.Errorf("%w, included by %s", err, path)
			}
		}
		source.WriteString(line)
	}
	return source.String(), nil
}
