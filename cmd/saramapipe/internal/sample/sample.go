// Package sample holds the records that the command sends: the lines of the user's
// file, generated JSON, or noise.
package sample

import (
	"fmt"
	"math/rand/v2"

	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

// MaxRecordSize is within the default limits of sarama and Kafka.
const MaxRecordSize = 900_000

// generatedBytes is many full batches, so that a record seldom meets itself in one.
const generatedBytes = 32 << 20

// Sample is a list of records, which is sent over and over.
type Sample struct {
	// Description says where the records and their keys come from.
	Description string
	// Size is the mean number of bytes in a value.
	Size int

	records []load.Record // none for noise
	keys    int           // if positive, the number of keys to draw from
}

// Noise returns values that do not compress.
func Noise(size int) Sample { return Sample{Description: "random bytes", Size: size} }

// Events returns up to count JSON values that compress as real ones do.
func Events(count int) Sample {
	events := load.NewEvents()
	return generate("generated JSON", count, load.EventSize, func() []byte { return events.Next().Value })
}

// EventsOfSize is [Events] with each value made of as many events as fill the given
// size, the last one cut short.
func EventsOfSize(count, size int) Sample {
	events := load.NewEvents()
	return generate("generated JSON, cut to size", count, size, func() []byte {
		value := []byte{}
		for len(value) < size {
			value = append(value, events.Next().Value...)
		}
		return value[:size]
	})
}

func generate(description string, count, size int, value func() []byte) Sample {
	records := make([]load.Record, max(1, min(count, generatedBytes/max(size, load.EventSize))))
	for i := range records {
		records[i].Value = value()
	}
	return of(description, records)
}

func of(description string, records []load.Record) Sample {
	var total int
	for _, record := range records {
		total += len(record.Value)
	}
	return Sample{Description: description, Size: (total + len(records)/2) / len(records), records: records}
}

// WithKeys gives each record one of count keys, at random.
func (s Sample) WithKeys(count int) Sample {
	s.Description += fmt.Sprintf(", with %d keys", count)
	s.keys = count
	return s
}

// Len returns the number of records after which the sample repeats, or 0 for noise.
func (s Sample) Len() int { return len(s.records) }

// Keyed reports whether every record has a key.
func (s Sample) Keyed() bool {
	for _, record := range s.records {
		if record.Key == nil {
			return s.keys > 0
		}
	}
	return s.keys > 0 || len(s.records) > 0
}

// Source returns a function that yields the records, the same ones for every call of Source.
func (s Sample) Source() (next func() load.Record) {
	at := -1
	next = func() load.Record {
		at = (at + 1) % len(s.records)
		return s.records[at]
	}
	if len(s.records) == 0 {
		next = load.NewValues(s.Size).NextRecord
	}
	if s.keys == 0 {
		return next
	}
	keyless, random := next, rand.New(rand.NewPCG(0, 0))
	return func() load.Record {
		return load.Record{Key: fmt.Appendf(nil, "key-%d", random.IntN(s.keys)), Value: keyless().Value}
	}
}
