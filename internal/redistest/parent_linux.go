package redistest

import (
	"os/exec"
	"syscall"
)

// DieWithParent keeps a test that panics from leaving the process behind.
func DieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
