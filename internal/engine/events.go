package engine

import (
	"errors"
	"time"

	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// This file is what the engine tells an operator about its partitions. No decision
// depends on it, except that [Partition.mayExpireTogether] asks whether one is retrying.

// troubleMemory is how long a partition without records is still named for its last failure.
const troubleMemory = time.Minute

// EventKind is what has happened to a partition.
type EventKind uint8

// The kinds of event.
const (
	EventRetry      EventKind = iota // an attempt failed or could not be made, and records wait for the next
	EventRecovered                   // a batch was acknowledged after that
	EventEpochBump                   // its sequences start afresh
	EventUnnumbered                  // the broker takes its batches only without sequences
	EventReadBack                    // its topic's log can be read
	EventNoReadBack                  // it cannot, for the reason in Err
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
	Since         mono.Time
	// Unnumbered lasts from the event of that name.
	Unnumbered bool
	// Stopped lasts until [Engine.Resume]. Err is then the failure that has stopped it.
	Stopped bool
}

// trouble is the state behind a partition's [Health].
type trouble[M any] struct {
	p                          *Partition[M]
	err                        error
	code                       error // of the latest response that failed, which message came with
	message                    string
	since, failedAt, retriedAt mono.Time
	retrying                   bool
	unnumbered                 bool
}

// Troubles lists the partitions with something amiss, and the stopped topics, in no order.
func (e *Engine[M]) Troubles(now mono.Time) (troubles []Health) {
	for _, p := range e.partitions {
		t := &p.trouble
		if t.unnumbered || p.stopper.stop != nil || t.err != nil && (p.records > 0 || now.Sub(t.failedAt) < troubleMemory) {
			health := t.health()
			if stop := p.stopper.stop; stop != nil {
				health.Err, health.BrokerMessage, health.Stopped = stop.Err, t.messageFor(stop.Err), true
			}
			troubles = append(troubles, health)
		}
	}
	for name, stop := range e.stoppedTopics {
		troubles = append(troubles, Health{Topic: name, Partition: AllPartitions, Broker: noLeader.Broker, Err: stop.Err, Stopped: true})
	}
	return troubles
}

func (t *trouble[M]) health() Health {
	p := t.p
	return Health{
		Topic: p.topic.name, Partition: p.index, Broker: p.route.Broker, Records: p.records,
		Err: t.err, BrokerMessage: t.messageFor(t.err), Since: t.since,
		Unnumbered: t.unnumbered,
	}
}

func (t *trouble[M]) emit(kind EventKind) {
	t.p.engine.effects.Events = append(t.p.engine.effects.Events, Event{kind, t.health()})
}

func (t *trouble[M]) set(cause error) {
	if t.err == nil {
		t.since = t.p.engine.now
	}
	t.err, t.failedAt = cause, t.p.engine.now
}

// onResponse comes before a response is applied, so that the results which it
// leads to have its message.
func (t *trouble[M]) onResponse(response *PartitionResponse, class errcode.Class) {
	// OUT_OF_ORDER_SEQUENCE_NUMBER follows from some other failure, which is the better cause.
	if class.Action != errcode.Accept && (class.Action != errcode.OutOfOrder || !t.retrying) {
		t.code, t.message = response.Err, response.Message
		t.set(response.Err)
	}
}

// onOutcome comes after it.
func (t *trouble[M]) onOutcome(b *batch[M], class errcode.Class) {
	if class.Action != errcode.Accept {
		if !b.finished() {
			t.onRetry(t.err)
		}
		return
	}
	if t.unnumbered != t.p.numbering.confirmed {
		if t.unnumbered = t.p.numbering.confirmed; t.unnumbered {
			t.emit(EventUnnumbered)
		}
	}
	t.onProgress()
}

func (t *trouble[M]) onProgress() {
	if t.retrying {
		t.emit(EventRecovered)
	}
	t.err, t.since, t.retrying = nil, 0, false
}

// onRetry notes that the partition's records, if it has any left, wait for another attempt.
func (t *trouble[M]) onRetry(cause error) {
	if t.p.records == 0 {
		return
	}
	t.set(cause)
	t.retrying, t.retriedAt = true, t.p.engine.now
	t.emit(EventRetry)
}

// onResult adds to a failure where it happened, and what the broker said.
func (t *trouble[M]) onResult(result *Result[M]) {
	if result.Err == nil {
		return
	}
	if t.p.engine.aborted == nil {
		t.set(result.Err)
	}
	result.Origin = &Origin{Broker: t.p.route.Broker, BrokerMessage: t.messageFor(result.Err)}
}

// Origin is where records have failed.
type Origin struct {
	// Broker is their partition's leader, or -1 if none is known.
	Broker        int32
	BrokerMessage string
}

// messageFor returns what the broker last said with the code that is behind cause.
func (t *trouble[M]) messageFor(cause error) string {
	if t.message != "" && errors.Is(cause, t.code) {
		return t.message
	}
	return ""
}
