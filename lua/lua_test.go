package lua

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
)

func TestEachIncludeIsJoinedOnceAndBeforeItsUser(t *testing.T) {
	t.Parallel()
	got, err := join(fstest.MapFS{
		"main.lua":       {Data: []byte("--@include a\r\n--@include b\nmain\n")},
		"includes/a.lua": {Data: []byte("--@include b\na\n")},
		"includes/b.lua": {Data: []byte("b\n")},
	}, "main.lua", map[string]bool{})
	if want := "b\na\nmain\n"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestAMissingIncludeNamesItsUser(t *testing.T) {
	t.Parallel()
	_, err := join(fstest.MapFS{"main.lua": {Data: []byte("--@include gone\n")}}, "main.lua", map[string]bool{})
	if err == nil || !strings.Contains(err.Error(), "gone.lua") || !strings.Contains(err.Error(), "included by main.lua") {
		t.Errorf("got %v", err)
	}
}

func TestEveryScriptStatesItsContract(t *testing.T) {
	t.Parallel()
	names, err := fs.Glob(files, "*.lua")
	if err != nil || len(names) == 0 {
		t.Fatalf("found %v, %v", names, err)
	}
	for _, name := range names {
		text, _ := fs.ReadFile(files, name)
		header, _, _ := strings.Cut(string(text), "--@include")
		if !strings.Contains(header, "-- Request") || !strings.Contains(header, "-- Returns") {
			t.Errorf("%s lacks a Request or Returns line", name)
		}
	}
}
