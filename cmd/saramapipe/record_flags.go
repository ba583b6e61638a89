package main

import (
	"errors"
	"flag"
	"fmt"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/sample"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

const compressionHelp = "none (the default), gzip, snappy, lz4 or zstd; with a codec, the generated records are JSON"

var codecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}

// recordFlags say what the records hold.
type recordFlags struct {
	set            *flag.FlagSet
	path, keyField string
	keys           int
}

func newRecordFlags(flags *flag.FlagSet) *recordFlags {
	f := &recordFlags{set: flags}
	flags.StringVar(&f.path, "sample", "", fmt.Sprintf("a file of your own records, one value a line; up to %d MiB", sample.MaxFileMiB))
	flags.StringVar(&f.keyField, "key-field", "", "the JSON field of the sample that is each record's key, such as user.id")
	flags.IntVar(&f.keys, "keys", 0, "give each record one of this many keys")
	return f
}

func (f *recordFlags) sample(stream load.Stream, codec string) (s sample.Sample, err error) {
	sized := false
	f.set.Visit(func(given *flag.Flag) { sized = sized || given.Name == "size" })
	switch {
	case f.keys < 0:
		return s, errors.New("--keys must not be negative")
	case f.keyField != "" && (f.path == "" || f.keys > 0):
		return s, errors.New("--key-field needs --sample, and excludes --keys")
	case f.path != "" && sized:
		return s, errors.New("--sample excludes --size")
	case f.path != "":
		if s, err = sample.Read(f.path, f.keyField); err != nil {
			return s, fmt.Errorf("%s: %w", f.path, err)
		}
	case codec == "none":
		s = sample.Noise(stream.Size)
	case sized:
		s = sample.EventsOfSize(int(recordsIn(stream)), stream.Size)
	default:
		s = sample.Events(int(recordsIn(stream)))
	}
	if f.keys > 0 {
		s = s.WithKeys(f.keys)
	}
	return s, nil
}
