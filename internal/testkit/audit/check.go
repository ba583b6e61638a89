package audit

import (
	"fmt"
	"iter"
	"slices"
)

const examplesPerKind = 3

// Check compares the ledger with a log, which must yield each partition's
// records in offset order. It does no I/O and keeps one byte a record. The
// ledger is locked meanwhile.
func (l *Ledger) Check(log iter.Seq[Stored], options Options) Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := checker{
		ledger: l, options: options, sightings: make([]sighting, l.size), latest: map[stream]ID{},
		lapses: newLapses(options.Limits), examples: map[*int]int{},
	}
	for stored := range log {
		c.checkStored(stored)
	}
	for id := range ID(l.size) {
		c.checkResult(id)
	}
	for range l.strays {
		c.flag(&c.report.StrayResults, false, func() string { return "a result came for a record that was never submitted" })
	}
	c.report.Records, c.report.Gaps = l.size, c.lapses.gapCount()
	return c.report
}

type sighting uint8

const (
	absent sighting = iota
	present
	presentWhereReported
)

// stream is a sequence of records whose order must be kept.
type stream struct {
	sender    Sender
	topic     string
	partition int32
}

type checker struct {
	ledger    *Ledger
	options   Options
	sightings []sighting // by ID
	latest    map[stream]ID
	lapses    *lapses
	examples  map[*int]int // by the count of their kind
	report    Report
}

func (c *checker) flag(count *int, allowed bool, describe func() string) {
	*count++
	if !allowed && c.examples[count] < examplesPerKind {
		c.examples[count]++
		c.report.Examples = append(c.report.Examples, describe())
	}
}

func (c *checker) checkStored(stored Stored) {
	place := func() string { return fmt.Sprintf("%s/%d@%d", stored.Topic, stored.Partition, stored.Offset) }
	id, record := c.identify(stored.Record)
	if !c.ledger.has(id) {
		c.flag(&c.report.Foreign, c.options.AllowForeign, func() string { return place() + " was never submitted" })
		return
	}
	c.report.Stored++
	e := c.ledger.entry(id)

	timestamp := record.timestampMillis()
	if record.digest() != e.digest || (e.timestamp != noTimestamp && timestamp != noTimestamp && timestamp != e.timestamp) {
		c.flag(&c.report.WrongBytes, false, func() string {
			return fmt.Sprintf("record %d at %s differs from what was submitted", id, place())
		})
	}

	in := stream{e.sender, stored.Topic, stored.Partition}
	previous := c.latestIn(in)
	overtook := e.outcome == Written && c.ledger.metExpiry(previous) && c.ledger.entry(previous).outcome == Unknown
	mayRepeat := c.lapses.see(id, previous, in, stored, overtook)
	if c.sightings[id] == absent {
		c.sightings[id] = present
		c.checkOrder(id, in, stored.Offset, place)
	} else {
		c.flag(&c.report.Duplicated, c.options.AllowDuplicates || mayRepeat, func() string {
			return fmt.Sprintf("record %d appears again at %s", id, place())
		})
	}

	anyOffset := c.options.IgnoreOffsets || e.offset == UnknownOffset && c.options.Limits == AnyFailure
	if stored.Partition == e.partition && (anyOffset || stored.Offset == e.offset) {
		c.sightings[id] = presentWhereReported
	}
}

func (c *checker) latestIn(in stream) ID {
	if id, found := c.latest[in]; found {
		return id
	}
	return noID
}

func (c *checker) checkOrder(id ID, in stream, offset int64, place func() string) {
	latest := c.latestIn(in)
	if id >= latest {
		c.latest[in] = id
		return
	}
	// What lies before a resend that fills a gap is only a duplicate, if it is reported behind it.
	if later := c.ledger.entry(latest); c.lapses.mayFill(id, in.partition) && later.outcome == Written && later.offset > offset {
		return
	}
	c.flag(&c.report.Reordered, c.options.AllowReordering, func() string {
		return fmt.Sprintf("record %d at %s comes after record %d", id, place(), latest)
	})
}

// identify returns a record's ID, and the record as it was before it got one.
func (c *checker) identify(record Record) (ID, Record) {
	for i, header := range record.Headers {
		if id := c.ledger.idIn(header); id != noID {
			record.Headers = slices.Concat(record.Headers[:i], record.Headers[i+1:])
			return id, record
		}
	}
	return noID, record
}

func (c *checker) checkResult(id ID) {
	e, seen := c.ledger.entry(id), c.sightings[id]
	if e.answers > 1 {
		c.flag(&c.report.AnsweredTwice, false, func() string { return fmt.Sprintf("record %d got %d results", id, e.answers) })
	}
	switch e.outcome {
	case unanswered:
		c.flag(&c.report.Unanswered, false, func() string { return fmt.Sprintf("record %d got no result", id) })
	case Unknown:
		c.checkFailure(id, e)
	case NotWritten:
		c.checkFailure(id, e)
		if seen != absent {
			c.flag(&c.report.Phantom, false, func() string { return fmt.Sprintf("record %d was reported not written, but is in the log", id) })
		}
	case Written:
		c.checkSuccess(id, e, seen)
	}
}

func (c *checker) checkFailure(id ID, e *entry) {
	c.report.Failed++
	if !c.lapses.mayFail(id, e.partition) {
		c.flag(&c.report.Needless, false, func() string {
			return fmt.Sprintf("record %d failed, though the sequences of partition %d have no gap that allows it", id, e.partition)
		})
	}
}

func (c *checker) checkSuccess(id ID, e *entry, seen sighting) {
	c.report.Succeeded++
	if e.offset == UnknownOffset {
		c.report.UnknownOffsets++
	}
	claim := func() string {
		return fmt.Sprintf("record %d was reported at partition %d, offset %d", id, e.partition, e.offset)
	}
	switch seen {
	case absent:
		c.flag(&c.report.Lost, false, func() string { return claim() + ", but is not in the log" })
	case present:
		c.flag(&c.report.WrongOffset, false, func() string { return claim() + ", but is elsewhere" })
	case presentWhereReported:
	}
}
