package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/ordering"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// This file finds out whether a topic's log can be read, and so whether its partitions may have
// more batches in flight than a broker remembers. It does so only once that limit holds one back.

const (
	// readBackMemory is how long a finding stands. Permissions change.
	readBackMemory = 5 * time.Minute
	// firstReadPause follows a read that got nowhere, and doubles with each further one.
	firstReadPause = time.Second
	// maxHangUps is how many Fetches may go unanswered before one has been answered.
	maxHangUps = 2
	// probeWait is how long a probe waits for its batch to be replicated.
	probeWait = 500 * time.Millisecond
)

var (
	errNoOffsets     = errors.New("the broker gives no offsets")
	errRebuilt       = errors.New("the log does not keep the producer's batch headers")
	errNotReplicated = errors.New("an acknowledged batch could not be read yet")
)

// ReadBackState is whether a topic's log can be read.
type ReadBackState uint8

// The states.
const (
	ReadBackUntried ReadBackState = iota
	ReadBackAvailable
	ReadBackUnavailable
)

// TopicReadBack is the state of one topic. Err says why its log cannot be read.
type TopicReadBack struct {
	Topic string
	State ReadBackState
	Err   error
}

// readBack is what is known about reading one topic.
type readBack struct {
	state      ReadBackState
	err        error
	reported   ReadBackState // by the latest event
	probeAt    mono.Time     // no probe begins before then
	barred     bool          // nor any other read
	unanswered bool          // nor any other but the last hope
	hangUps    int
	hungUpAt   mono.Time
	listedAt   mono.Time     // when Metadata last listed READ
	denied     bool          // it has not, and that is the only reason for the state
	pause      time.Duration // after the latest read, if that got nowhere
}

func (e *Engine[M]) untriedReadBack() readBack {
	if err := e.opts.NoReadBack; err != nil {
		return readBack{state: ReadBackUnavailable, err: err, probeAt: mono.Never, barred: true}
	}
	return readBack{}
}

// ReadBacks lists the topics that have been given records, in the order of their first use.
func (e *Engine[M]) ReadBacks() (topics []TopicReadBack) {
	for _, t := range e.topicList {
		if len(t.partitions) > 0 {
			topics = append(topics, TopicReadBack{t.name, t.readBack.state, t.readBack.err})
		}
	}
	return topics
}

// mayTry reports whether a search is worth making. For an overtaken batch there is no other hope.
func (r *readBack) mayTry(overtaken bool, now mono.Time) bool {
	return !r.barred && (!r.unanswered || overtaken) || !now.Before(r.probeAt)
}

// listedSince reports whether Metadata has listed READ, and no earlier than a fault.
func (r *readBack) listedSince(fault mono.Time) bool {
	return !r.listedAt.IsZero() && !r.listedAt.Before(fault)
}

// onMetadata takes the authorised operations of a refresh. One follows most faults, so a search seldom has to ask.
func (r *readBack) onMetadata(metadata *TopicMetadata, now mono.Time) {
	switch {
	case r.barred && r.probeAt == mono.Never: // A setting rules it out.
	case metadata.NoRead != nil:
		r.onRefused(metadata.NoRead, now)
		r.denied = true
	case metadata.MayRead && r.denied:
		*r = readBack{reported: r.reported, listedAt: now}
	case metadata.MayRead:
		r.listedAt = now
	}
}

// onIntact takes the sight of one of our own batch headers.
func (r *readBack) onIntact(now mono.Time) {
	*r = readBack{state: ReadBackAvailable, reported: r.reported, probeAt: now.Add(readBackMemory), listedAt: r.listedAt}
}

// onRefused takes a refusal that asking again will not change.
func (r *readBack) onRefused(cause error, now mono.Time) {
	*r = readBack{state: ReadBackUnavailable, err: cause, reported: r.reported, probeAt: now.Add(readBackMemory), barred: true}
}

// onFailed takes a read that has shown nothing, and so does not undo an earlier finding.
func (r *readBack) onFailed(cause error, now mono.Time) {
	r.pause = min(max(2*r.pause, firstReadPause), readBackMemory)
	if r.probeAt, r.barred, r.unanswered = now.Add(r.pause), false, false; r.state != ReadBackAvailable {
		r.state, r.err = ReadBackUnavailable, cause
	}
}

// onUnanswered takes a Fetch that got no response, where none has yet, and reports whether to do without.
// Faults come in runs, so it may be chance. But some proxies hang up on every Fetch, which would
// cost each partition on the connection its retries.
func (r *readBack) onUnanswered(cause error, read *Read, now mono.Time) (giveUp bool) {
	if !read.began.Before(r.hungUpAt) { // Otherwise it is another partition's share of the same fault.
		r.hangUps, r.hungUpAt = r.hangUps+1, now
	}
	if r.hangUps >= maxHangUps && r.mayTry(false, now) {
		r.onFailed(cause, now)
		r.unanswered = true
	}
	return r.hangUps >= maxHangUps
}

// onUnreplicated takes a high watermark that does not reach what is acknowledged, as under acks=1
// while replicas are missing. A deep window could not be read back.
func (r *readBack) onUnreplicated(now mono.Time) {
	if r.mayTry(true, now) {
		r.state = ReadBackUnavailable
		r.onFailed(errNotReplicated, now)
	}
}

// needsDepth reports whether the partition has, or would have, more batches in flight than a broker remembers.
func (rd *reader[M]) needsDepth() bool {
	p := rd.p
	if len(p.unsent) == 0 || !p.linger.done || p.stream.InFlight() == 0 || p.conn == nil || !p.stream.Numbered() {
		return false
	}
	if p.topic.readBack.state == ReadBackUnavailable {
		return true // Its batches are spread out, so that it may never reach the limit.
	}
	return p.stream.AtBrokersMemory() && (p.unsent[0].sealed || p.nextBatchAt != mono.Never)
}

func (rd *reader[M]) wantsProbe() bool {
	p := rd.p
	return rd.needsDepth() && !p.engine.now.Before(p.topic.readBack.probeAt) && !p.stream.Fresh()
}

// advance starts a probe if one is due, and tells the operator of a new finding.
func (rd *reader[M]) advance() {
	p := rd.p
	r := &p.topic.readBack
	if rd.wantsProbe() && !p.conn.broker.probing {
		p.conn.broker.beginProbe()
	}
	// That the log is not read is no news until it holds something back.
	if r.state != r.reported && (r.state == ReadBackAvailable || r.state == ReadBackUnavailable && rd.needsDepth()) {
		event := Event{EventReadBack, Health{Topic: p.topic.name, Partition: p.index, Broker: p.route.Broker, Err: r.err}}
		if r.reported = r.state; r.state == ReadBackUnavailable {
			event.Kind = EventNoReadBack
		}
		p.engine.effects.Events = append(p.engine.effects.Events, event)
	}
}

// beginProbe asks for the latest batch of one partition of each topic that wants it.
func (b *broker[M]) beginProbe() {
	e := b.engine
	read := Read{Broker: b.conns[0].Broker, Probe: true, Wait: probeWait, MaxBytes: 1} // The first batch comes whole.
	for _, t := range e.topicList {
		i := slices.IndexFunc(t.partitions, func(p *Partition[M]) bool { return p.reader.wantsProbe() && p.conn.broker == b })
		if i < 0 {
			continue
		}
		latest, ok := t.partitions[i].stream.Latest()
		if !ok || latest.ProducerID == ordering.NoProducerID {
			t.readBack.onFailed(errNoOffsets, e.now)
			continue
		}
		t.readBack.probeAt, t.readBack.barred, t.readBack.unanswered = mono.Never, false, false
		read.Conn = t.partitions[i].conn.Index
		read.Partitions = append(read.Partitions, ReadPartition{
			Topic: t.name, Partition: t.partitions[i].index, Offset: latest.Offset, Producer: latest.ID, Authorize: true, Expected: latest,
		})
	}
	if b.probing = len(read.Partitions) > 0; b.probing {
		e.effects.Reads = append(e.effects.Reads, read)
	}
}

func (rd *reader[M]) onProbed(asked *ReadPartition, response *ReadResponse) {
	r, now := &rd.p.topic.readBack, rd.p.engine.now
	intact := slices.ContainsFunc(response.Batches, func(found Logged) bool {
		return found.BatchHeader == asked.Expected.BatchHeader && found.Records == asked.Expected.Records && found.Offset == asked.Offset
	})
	switch {
	case r.probeAt != mono.Never: // Something newer is known.
	case response.Failure != ReadSucceeded:
		r.onFailed(response.Err, now)
	case intact:
		r.onIntact(now)
	case response.Next > asked.Offset && r.pause > 0: // Once, it may have been a truncation.
		r.onRefused(errRebuilt, now)
	case response.Next > asked.Offset:
		r.onFailed(errRebuilt, now)
	default:
		r.onUnreplicated(now)
	}
}
