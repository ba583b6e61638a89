//go:build unix

package kafkatest

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"
)

// lockFile waits for a lock that other processes honour, and that ends with this one.
func lockFile(ctx context.Context, path string) (unlock func(), err error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	for ctx.Err() == nil {
		if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return func() { _ = file.Close() }, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errors.Join(err, file.Close())
		}
		time.Sleep(pollInterval)
	}
	return nil, errors.Join(ctx.Err(), file.Close())
}
