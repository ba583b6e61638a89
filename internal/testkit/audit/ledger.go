// Package audit compares what a producer was given, and what it reported, with
// what an independent client finds in the log.
//
//	ledger := audit.NewLedger()
//	ledger.Track(msg)     // before sending
//	ledger.Succeeded(msg) // or Failed, for each result
//	report, err := ledger.Verify(ctx, brokers, audit.Options{})
//
// A record is identified by a header that the ledger adds, so keys and values
// are the test's own and may be null. The ledger takes 32 bytes a record.
package audit

import (
	"encoding/binary"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
)

// IDHeader is the key of the header that identifies a record.
const IDHeader = "audit"

// ID is a record's place in the order of submission, from 0.
type ID int

// Sender tells apart goroutines that submit at the same time. Order is checked
// only among the records of one sender.
type Sender uint16

// Outcome is what a producer said about a record.
type Outcome uint8

// The outcomes.
const (
	unanswered Outcome = iota
	Written            // it is in the log
	NotWritten         // it failed, or was not accepted, and must be absent
	Unknown            // it failed, and may be in the log once
)

// UnknownOffset is the offset of a written record whose place was not reported.
const UnknownOffset = -1

// Result is a producer's report on one record.
type Result struct {
	Outcome   Outcome
	Partition int32 // if Written, or under Limits
	Offset    int64 // if Written; may be UnknownOffset
}

type entry struct {
	digest    uint64
	timestamp int64
	offset    int64
	partition int32
	sender    Sender
	outcome   Outcome // of the first result
	answers   uint8
}

// Entries live in chunks, since copying one huge slice as it grows would stall
// the load that is being measured.
const chunkSize = 4096

// Ledger holds submitted records and their results. It is safe for concurrent use.
type Ledger struct {
	tag uint32 // tells this ledger's records from another's

	mu       sync.Mutex // guards the fields below
	chunks   []*[chunkSize]entry
	size     int
	topics   map[string]bool
	strays   int // results for records that were never submitted
	expiries []span
}

// NewLedger returns an empty ledger.
func NewLedger() *Ledger {
	return &Ledger{tag: rand.Uint32(), topics: map[string]bool{}}
}

// Submit enters a record that is about to be sent. It must be sent with the
// returned header after its own.
func (l *Ledger) Submit(sender Sender, record Record) (ID, Header) {
	digest := record.digest()

	l.mu.Lock()
	defer l.mu.Unlock()
	id := ID(l.size)
	if l.size%chunkSize == 0 {
		l.chunks = append(l.chunks, new([chunkSize]entry))
	}
	l.size++
	*l.entry(id) = entry{digest: digest, timestamp: record.timestampMillis(), sender: sender}
	l.topics[record.Topic] = true

	value := binary.BigEndian.AppendUint64(nil, uint64(l.tag)<<32|uint64(id))
	return id, Header{Key: IDHeader, Value: value}
}

// Resolve enters a result.
func (l *Ledger) Resolve(id ID, result Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.has(id) {
		l.strays++
		return
	}
	e := l.entry(id)
	if e.answers == 0 {
		e.outcome, e.partition, e.offset = result.Outcome, result.Partition, result.Offset
	}
	if e.answers < math.MaxUint8 {
		e.answers++
	}
}

// span is the records from first up to end.
type span struct{ first, end ID }

// BeginExpiry says that brokers may forget the producer at any moment, until end is called.
func (l *Ledger) BeginExpiry() (end func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var first ID
	for l.has(first) && l.entry(first).answers > 0 {
		first++
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.expiries = append(l.expiries, span{first, ID(l.size)})
	}
}

func (l *Ledger) metExpiry(id ID) bool {
	return slices.ContainsFunc(l.expiries, func(s span) bool { return s.first <= id && id < s.end })
}

// Topics returns the topics that records were submitted to.
func (l *Ledger) Topics() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.topics))
}

const noID ID = -1

// idIn returns the ID in a header that this ledger made, or noID.
func (l *Ledger) idIn(header Header) ID {
	if header.Key != IDHeader || len(header.Value) != 8 || binary.BigEndian.Uint32(header.Value) != l.tag {
		return noID
	}
	return ID(binary.BigEndian.Uint32(header.Value[4:]))
}

func (l *Ledger) has(id ID) bool { return id >= 0 && int(id) < l.size }

func (l *Ledger) entry(id ID) *entry { return &l.chunks[id/chunkSize][id%chunkSize] }
