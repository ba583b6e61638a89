package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

const usage = `Usage: saramapipe <command> [flags]

Commands:
  demo      Send one stream through sarama and through saramapipe, to an embedded
            broker behind a 70 ms link, and compare them. Takes about 12 seconds.
            For a link whose delay varies, add --link mobile, wifi or satellite.
  compare   Try each setting with your own records on your own cluster, and
            recommend one: compare --brokers ... --topic ... --sample ...

Each command lists its flags with --help. saramapipe --version prints the versions.
`

const (
	exitFailure     = 1
	exitUsage       = 2
	exitUnreachable = 3
	exitDenied      = 4
	exitTopic       = 5
	exitInterrupted = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		stop()
		_, _ = fmt.Fprintln(os.Stderr, "\nWaiting for the records in flight. A second Ctrl-C ends at once.")
	})
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// failure is an error with an exit code of its own.
type failure struct {
	exitCode int
	error
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (exitCode int) {
	switch strings.TrimLeft(strings.Join(args, " "), "-") {
	case "version":
		v := versions()
		_, _ = fmt.Fprintf(stdout, "saramapipe %s, with sarama %s and %s\n", v.Saramapipe, v.Sarama, v.Go)
		return 0
	case "help", "h":
		_, _ = io.WriteString(stdout, usage)
		return 0
	}
	if len(args) == 0 || (args[0] != "demo" && args[0] != "compare") {
		_, _ = io.WriteString(stderr, usage)
		return exitUsage
	}
	err := runCommand(ctx, args[0], args[1:], stdout, stderr)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		_, _ = fmt.Fprintln(stderr, "saramapipe: interrupted")
		return exitInterrupted
	}
	exitCode = exitFailure
	var f failure
	if errors.As(err, &f) {
		if errors.Is(f.error, flag.ErrHelp) {
			return 0
		}
		exitCode = f.exitCode
	}
	_, _ = fmt.Fprintln(stderr, "saramapipe:", err)
	return exitCode
}

func runCommand(ctx context.Context, name string, args []string, stdout, stderr io.Writer) error {
	if name == "demo" {
		d, err := newDemo(args, stdout)
		if err != nil {
			return failure{exitUsage, err}
		}
		return d.run(ctx, stdout)
	}
	c, err := newComparison(args, stdout, stderr)
	if err != nil {
		return failure{exitUsage, err}
	}
	return c.run(ctx, stdout, stderr)
}
