package engine

import (
	"errors"
	"time"

	"github.com/saramapipe/saramapipe/internal/errcode"
)

// This file is what the engine tells an operator about its partitions. No decision
// depends on it.

// troubleMemory is how long a partition without records is still named for its last failure.
const troubleMemory = time.Minute

// EventKind is what has happened to a partition.
type EventKind uint8

// The kinds of event.
const (
	EventRetry       EventKind = iota // an attempt failed or could not be made, and records wait for the next
	EventRecovered                    // a batch was acknowledged after that
	EventEpochBump                    // its sequences start afresh
	EventUnsequenced                  // the broker takes its batches only without sequences
	EventReadBack                     // its topic's log can be read
	EventNoReadBack                   // it cannot, for the reason in Err
)

// Event is a change in one partition, with the state that it found.
type Event struct {
	Kind EventKind
	Health
}

// Health is what is amiss with a partition.
type Health struct {
	Topic     string
	Partition int32
	// Broker is its leader, or -1 if none is known.
	Broker int32
	// Records have no result yet.
	Records int
	// Err is the latest failure since a batch was acknowledged, and Since the time of the
	// first. BrokerMessage is what the broker said with Err.
	Err           error
	BrokerMessage string
	Since         time.Time
	// Unsequenced lasts from the event of that name.
	Unsequenced bool
}

// trouble is the state behind a partition's [Health].
type trouble struct {
	err                        error
	code                       error // of the latest response that failed, which message came with
	message                    string
	since, failedAt, retriedAt time.Time
	retrying                   bool
	unsequenced                bool
}

// Troubles lists the partitions with something amiss, in the order of their first use.
func (e *Engine[M]) Troubles(now time.Time) (troubles []Health) {
	for _, p := range e.partitions {
		t := &p.trouble
		if t.unsequenced || t.err != nil && (p.records > 0 || now.Sub(t.failedAt) < troubleMemory) {
			troubles = append(troubles, p.health())
		}
	}
	return troubles
}

func (p *Partition[M]) health() Health {
	t := &p.trouble
	return Health{
		Topic: p.topic.name, Partition: p.index, Broker: p.route.Broker, Records: p.records,
		Err: t.err, BrokerMessage: p.messageFor(t.err), Since: t.since,
		Unsequenced: t.unsequenced,
	}
}

func (p *Partition[M]) emit(kind EventKind) {
	p.engine.effects.Events = append(p.engine.effects.Events, Event{kind, p.health()})
}

func (p *Partition[M]) setTrouble(cause error) {
	t := &p.trouble
	if t.err == nil {
		t.since = p.engine.now
	}
	t.err, t.failedAt = cause, p.engine.now
}

// observeResponse comes before a response is applied, so that the results which it
// leads to have its message.
func (p *Partition[M]) observeResponse(response *PartitionResponse, class errcode.Class) {
	// OUT_OF_ORDER_SEQUENCE_NUMBER follows from some other failure, which is the better cause.
	if class.Action != errcode.Accept && (class.Action != errcode.OutOfOrder || !p.trouble.retrying) {
		p.trouble.code, p.trouble.message = response.Err, response.Message
		p.setTrouble(response.Err)
	}
}

// observeOutcome comes after it.
func (p *Partition[M]) observeOutcome(b *batch[M], class errcode.Class) {
	t := &p.trouble
	if class.Action != errcode.Accept {
		if !b.finished() {
			p.observeRetry(t.err)
		}
		return
	}
	if t.unsequenced != p.fallback.confirmed {
		if t.unsequenced = p.fallback.confirmed; t.unsequenced {
			p.emit(EventUnsequenced)
		}
	}
	p.observeProgress()
}

func (p *Partition[M]) observeProgress() {
	t := &p.trouble
	if t.retrying {
		p.emit(EventRecovered)
	}
	t.err, t.since, t.retrying = nil, time.Time{}, false
}

// observeRetry notes that the partition's records, if it has any left, wait for another attempt.
func (p *Partition[M]) observeRetry(cause error) {
	if p.records == 0 {
		return
	}
	t := &p.trouble
	p.setTrouble(cause)
	t.retrying, t.retriedAt = true, p.engine.now
	p.emit(EventRetry)
}

// observeResult adds to a failure where it happened, and what the broker said.
func (p *Partition[M]) observeResult(result *Result[M]) {
	if result.Err == nil {
		return
	}
	if p.engine.aborted == nil {
		p.setTrouble(result.Err)
	}
	result.Origin = &Origin{Broker: p.route.Broker, BrokerMessage: p.messageFor(result.Err)}
}

// Origin is where records have failed.
type Origin struct {
	// Broker is their partition's leader, or -1 if none is known.
	Broker        int32
	BrokerMessage string
}

// messageFor returns what the broker last said with the code that is behind cause.
func (p *Partition[M]) messageFor(cause error) string {
	if t := &p.trouble; t.message != "" && errors.Is(cause, t.code) {
		return t.message
	}
	return ""
}
