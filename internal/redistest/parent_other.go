//go:build !linux

package redistest

import "os/exec"

// DieWithParent does nothing: only Linux can arrange it.
func DieWithParent(*exec.Cmd) {}
