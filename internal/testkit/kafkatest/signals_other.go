//go:build !unix

package kafkatest

import "syscall"

// No signal freezes a process here, so sending these fails.
const (
	pauseSignal  = syscall.Signal(-1)
	resumeSignal = syscall.Signal(-1)
)
