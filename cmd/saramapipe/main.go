// Command saramapipe shows what the saramapipe producer does.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

const usage = `Usage: saramapipe <command>

Commands:
  demo   Send one stream through sarama and through saramapipe, to an embedded
         broker behind a 70 ms link, and compare them. Takes about 12 seconds.
`

const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (exitCode int) {
	if !slices.Equal(args, []string{"demo"}) {
		_, _ = io.WriteString(stderr, usage)
		return exitUsage
	}
	switch err := newDemo().run(ctx, stdout); {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		_, _ = fmt.Fprintln(stderr, "saramapipe: interrupted")
		return exitInterrupted
	default:
		_, _ = fmt.Fprintln(stderr, "saramapipe:", err)
		return exitFailure
	}
}
