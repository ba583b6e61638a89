//go:build !linux

package kafkatest

import (
	"os"
	"os/exec"
)

// dieWithParent has no equivalent here. The child stays in our process group,
// so Ctrl-C ends it, but it survives a crash of this program.
func dieWithParent(*exec.Cmd) {}

func dataRoot() string { return os.TempDir() }
