//go:build !unix

package kafkatest

import "context"

// lockFile has no equivalent here, so downloads may overlap.
func lockFile(context.Context, string) (unlock func(), err error) { return func() {}, nil }
