package kafkatest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// process is a child that, on Linux, cannot outlive this program.
type process struct {
	cmd     *exec.Cmd
	exited  chan struct{}
	exitErr error // valid once exited is closed
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	dieWithParent(cmd)
	p := &process{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux kills the child when the thread that forked it ends, and Go
		// may end any thread that is not reserved.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.exitErr = cmd.Wait()
			close(p.exited)
		}
	}()
	return p, <-started
}

// runToEnd returns all that cmd has printed.
func runToEnd(ctx context.Context, name string, cmd *exec.Cmd) (string, error) {
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	p, err := startProcess(cmd)
	if err != nil {
		return "", err
	}
	err = cmp.Or(p.wait(ctx), p.kill())
	if err = cmp.Or(err, p.exitErr); err != nil {
		return "", fmt.Errorf("run %s: %w; its output ends:\n%s", name, err, tail(output.String()))
	}
	return output.String(), nil
}

func (p *process) awaitListening(ctx context.Context, addr string) error {
	return poll(ctx, func(ctx context.Context) error {
		if p.hasExited() {
			return finalError{errors.Join(errors.New("the server exited"), p.exitErr)}
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func (p *process) signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

func (p *process) kill() error {
	if err := p.cmd.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.exited
	return nil
}

func (p *process) wait(ctx context.Context) error {
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}
