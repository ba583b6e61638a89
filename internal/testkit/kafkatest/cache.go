package kafkatest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// cached returns the directory of that name in the user's cache. If there is none
// yet, build makes it under the named lock, with a scratch directory to work in.
// It appears by a rename, so one that exists is complete.
func cached(ctx context.Context, name, lock string, build func(scratch, output string) error) (string, error) {
	userCache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache := filepath.Join(userCache, "saramapipe")
	dir := filepath.Join(cache, name)
	if exists(dir) {
		return dir, nil
	}

	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	unlock, err := lockFile(ctx, filepath.Join(cache, lock+".lock"))
	if err != nil {
		return "", fmt.Errorf("wait for another %s: %w", lock, err)
	}
	defer unlock()
	if exists(dir) {
		return dir, nil
	}

	scratch, err := os.MkdirTemp(cache, lock+"-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	output := filepath.Join(scratch, "output")
	if err := build(scratch, output); err != nil {
		return "", err
	}
	// Where files cannot be locked, another process may have won the race.
	if err := os.Rename(output, dir); err != nil && !exists(dir) {
		return "", err
	}
	return dir, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
