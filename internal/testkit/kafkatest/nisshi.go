package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// NisshiVersion is the release that StartNisshi runs.
const NisshiVersion = "0.8.1"

// StartNisshi starts one nisshi broker on loopback, with its data in memory.
// The first time, it needs Cargo and a long while to build it.
func StartNisshi(ctx context.Context) (*Cluster, error) {
	program, err := buildNisshi(ctx)
	if err != nil {
		return nil, err
	}
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "saramapipe-nisshi-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{kind: Nisshi, dir: dir}
	url := "tcp://" + addr
	broker := exec.Command(program, "broker", "--listener-url", url, "--advertised-listener-url", url, "--storage-engine", "memory://nisshi/")
	broker.Env = []string{"RUST_LOG=warn"} // It would take the addresses of other services from the user's.
	if err := c.serveThrough(ctx, "nisshi", broker, addr); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// buildNisshi returns the path of the program.
func buildNisshi(ctx context.Context) (string, error) {
	root, err := cached(ctx, "nisshi-"+NisshiVersion, "build", func(scratch, output string) error {
		cargo, err := exec.LookPath("cargo")
		if err != nil {
			return fmt.Errorf("building nisshi needs Cargo: install Rust 1.95 or later: %w", err)
		}
		fmt.Fprintf(os.Stderr, "Building nisshi %s, once. That takes a quarter of an hour or more.\n", NisshiVersion)
		build := exec.Command(cargo, "install", "nisshi", "--version", NisshiVersion, "--locked", "--ignore-rust-version",
			"--no-default-features", "--features", "dynostore", "--root", output, "--target-dir", filepath.Join(scratch, "target"))
		// Unoptimised, but not the dev profile, whose overflow checks would change what the broker does.
		build.Env = append(os.Environ(), "CARGO_PROFILE_RELEASE_OPT_LEVEL=0", "CARGO_PROFILE_RELEASE_LTO=off")
		_, err = runToEnd(ctx, "cargo install nisshi", build)
		return err
	})
	return filepath.Join(root, "bin", "nisshi"), err
}
