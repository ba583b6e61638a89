package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"time"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/sample"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

// maxRecords is for each producer. A record takes about 50 bytes of bookkeeping.
const maxRecords = 20_000_000

// streamFlags adds the flags that describe the load, with the stream's values as defaults.
func streamFlags(flags *flag.FlagSet, stream *load.Stream) {
	flags.IntVar(&stream.Rate, "rate", stream.Rate, "records a second")
	flags.IntVar(&stream.Size, "size", stream.Size, "bytes in each generated record")
	durationFlag(flags, &stream.Duration, "duration", "how long to measure each producer")
	durationFlag(flags, &stream.WarmUp, "warm-up", "how long to send before measuring")
}

// durationFlag is flags.DurationVar, whose errors do not say what is wrong.
func durationFlag(flags *flag.FlagSet, value *time.Duration, name, help string) {
	flags.Func(name, fmt.Sprintf("%s, as a `duration` (default %v)", help, *value), func(text string) (err error) {
		*value, err = time.ParseDuration(text)
		return err
	})
}

func checkStream(stream load.Stream) error {
	switch {
	case stream.Rate < 1 || stream.Duration.Seconds()*float64(stream.Rate) < 1:
		return errors.New("--rate and --duration must be positive, and give at least one record")
	case stream.WarmUp < 0 || max(stream.WarmUp, stream.Duration) > 24*time.Hour:
		return errors.New("--warm-up and --duration must be from 0 to 24h")
	case stream.Size < 0 || stream.Size > sample.MaxRecordSize:
		return fmt.Errorf("--size must be from 0 to %d", sample.MaxRecordSize)
	case recordsIn(stream) > maxRecords:
		return fmt.Errorf("--rate and --duration give more than %d records", maxRecords)
	}
	return nil
}

func recordsIn(stream load.Stream) float64 {
	return (stream.WarmUp + stream.Duration).Seconds() * float64(stream.Rate)
}

// parseFlags writes only the help that is asked for; errors are the caller's to print.
func parseFlags(flags *flag.FlagSet, args []string, help io.Writer) error {
	flags.SetOutput(io.Discard)
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		flags.SetOutput(help)
		flags.Usage()
	}
	if err == nil && flags.NArg() > 0 {
		return fmt.Errorf("%s takes only flags, and true or false only after an equals sign, as in --sticky=false; see --help", flags.Name())
	}
	return err
}
