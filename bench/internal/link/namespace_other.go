//go:build !linux

package link

import (
	"errors"
	"os/exec"
)

var errNotLinux = errors.New("only Linux has network namespaces")

// Isolate fails.
func Isolate(*exec.Cmd) error { return errNotLinux }

// NewPackets fails.
func NewPackets() (*Packets, error) { return nil, errNotLinux }
