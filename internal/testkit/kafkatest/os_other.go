//go:build !linux

package kafkatest

import (
	"errors"
	"os"
	"os/exec"
	"time"
)

// dieWithParent has no equivalent here. The child stays in our process group,
// so Ctrl-C ends it, but it survives a crash of this program.
func dieWithParent(*exec.Cmd) {}

func dataRoot() string { return os.TempDir() }

func cpuTime(int) (time.Duration, error) { return 0, errors.ErrUnsupported }

func threadTime(int, string) (time.Duration, error) { return 0, errors.ErrUnsupported }
