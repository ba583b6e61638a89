package engine

import (
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/ordering"
	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// This file looks in the log for the batches that may be written, before any is resent. A search
// takes one read after another, from the last success to the end of the log.
//
// That end moves if the search has had to wait for replicas. The broker was then waiting too, and goes on
// with the requests that are left on the old connection. So each find then has the end asked for again.

const (
	// Both count what others have written since the last batch of ours. Past the first, a search goes on
	// only if no resend can take its place: a success has overtaken the batch, or the broker has
	// forgotten the producer.
	shortSearchBytes, maxSearchBytes = 1 << 20, 64 << 20
	// A read asks for as much as the batches in doubt take, since the link has carried that, within these bounds.
	minReadBytes, maxReadBytes = 1 << 20, 16 << 20
	// replicationWait is how long a read waits for the high watermark to move. It holds up its connection.
	replicationWait = 100 * time.Millisecond
	// maxFailedReads keeps a broker that takes batches but fails every read from being asked for ever.
	maxFailedReads = 10
)

// Logged is what the log shows of a batch without its records.
type Logged = ordering.Logged

// Read asks a broker for the batch headers in partitions that it leads.
type Read struct {
	// Broker and Conn name a produce connection that is open, by its [Conn.Index].
	Broker int32
	Conn   int
	// Probe says that no record waits for it, so that it must not hold any up. Each partition then
	// needs a Fetch of its own.
	Probe bool
	// Wait is how long the broker may wait for something to read, and MaxBytes how much it should send.
	Wait       time.Duration
	MaxBytes   int
	Partitions []ReadPartition

	began  mono.Time
	served bool // some partition got bytes, perhaps all that there was room for
	inVain int  // the bytes of the partitions that showed no batch of ours
}

// ReadPartition is one partition of a [Read].
type ReadPartition struct {
	Topic     string
	Partition int32
	Offset    int64
	// Producer is the ID whose batches are wanted.
	Producer int64
	// Authorize asks the caller to make sure first that it may read the topic.
	Authorize bool
	// First asks for [ReadResponse.LogEnd] and [ReadResponse.Durable].
	First bool
	// IfForgotten asks the caller to read only if the broker says that it has no state for Producer.
	// Otherwise the read is inconclusive.
	IfForgotten bool
	// Expected is the batch that a probe should find.
	Expected Logged
	// Response is for the caller to set.
	Response ReadResponse

	search *search
}

// ReadFailure is why a read has shown nothing.
type ReadFailure uint8

// The failures.
const (
	ReadSucceeded    ReadFailure = iota
	ReadRefused                  // the topic may not be read, or the broker serves no Fetch
	ReadFailed                   // for a reason that a resend would meet too, such as a change of leader
	ReadInconclusive             // for one of its own, such as a quota or a deleted offset
	ReadUnanswered               // the Fetch got no response
)

// ReadResponse is what a [Read] has shown of one partition.
type ReadResponse struct {
	Failure ReadFailure
	Err     error
	// Batches are those of the producer, in the log's order.
	Batches []Logged
	// Next is the offset that follows the last batch of anyone's, and Bytes is how much has come.
	Next  int64
	Bytes int
	// HighWatermark is how far the log can be read, and LogEnd how far it goes, or 0 if that is not known.
	HighWatermark, LogEnd int64
	// Durable says that nothing can be read before min.insync.replicas have it.
	Durable bool
}

// reader is a partition's part in reading the log.
type reader[M any] struct {
	p      *Partition[M]
	search *search // while one is under way
}

// search is where a partition's search stands.
type search struct {
	next, end int64
	first     bool // the next read asks for the end
	waited    bool // for replicas
	reading   bool
	durable   bool
	asked     bool // whether the broker has forgotten the producer; only its word to the contrary ends the search
	failures  int

	bytes           int           // read since the last batch of ours
	inVain          int           // the same, with what the other partitions of its reads took in vain
	spent, stalling time.Duration // on reads that got further, and on those since that did not
}

// skipIfImpossible lets the stream go on without a search, or ends one that is no longer needed.
func (rd *reader[M]) skipIfImpossible() {
	p := rd.p
	if !p.stream.WantsRead() {
		rd.search = nil
	} else if !p.topic.readBack.mayTry(p.stream.Overtaken(), p.engine.now) {
		rd.endSearch()
	}
}

func (rd *reader[M]) endSearch() {
	rd.search = nil
	rd.p.stream.EndRead()
}

func (rd *reader[M]) wantsRead() bool {
	return rd.p.stream.InFlight() == 0 && rd.p.stream.WantsRead() && (rd.search == nil || !rd.search.reading)
}

// beginRead asks for one read of all the connection's partitions that wait for one. It comes where
// their resends would, so that an outage costs them the same retries either way.
func (c *Conn[M]) beginRead() {
	e := c.engine
	if c.ready[demandRead] == 0 || c.broker.throttledUntil.After(e.now) {
		return
	}
	read := Read{Broker: c.Broker, Conn: c.Index, Wait: replicationWait, began: e.now}
	var next *Partition[M]
	for p := c.first; p != nil; p = next {
		if next = p.next; p.queuedAs != demandRead {
			continue
		}
		latest, _ := p.stream.Latest()
		bytes := 0
		for _, b := range p.stream.Unacked() {
			bytes += b.size
		}
		if p.reader.search == nil {
			p.reader.search = &search{next: latest.Offset + int64(latest.Records), first: true}
		}
		s := p.reader.search
		if s.reading = true; s.first {
			read.Wait = 0 // There may be nothing to wait for.
		}
		ask := max(s.bytes, s.inVain) >= shortSearchBytes && !s.asked && !p.stream.Overtaken()
		s.asked, read.MaxBytes = s.asked || ask, read.MaxBytes+bytes
		read.Partitions = append(read.Partitions, ReadPartition{
			Topic: p.topic.name, Partition: p.index, Offset: s.next, Producer: p.stream.ProducerID().ID, search: s,
			First: s.first, Authorize: s.first && !p.topic.readBack.listedSince(p.retry.budget.began),
			IfForgotten: ask,
		})
		c.setDemand(p, demandNone)
	}
	read.MaxBytes = min(max(read.MaxBytes, minReadBytes), maxReadBytes)
	e.effects.Reads = append(e.effects.Reads, read)
}

// ConnOf returns the connection that a read names.
func (e *Engine[M]) ConnOf(read Read) *Conn[M] { return e.broker(read.Broker).conns[read.Conn] }

// OnRead ends a read whose partitions each have their Response.
func (e *Engine[M]) OnRead(read Read, now mono.Time) {
	e.now = now
	read.served = slices.ContainsFunc(read.Partitions, func(p ReadPartition) bool { return p.Response.Bytes > 0 })
	for i := range read.Partitions {
		if response := &read.Partitions[i].Response; len(response.Batches) == 0 {
			read.inVain += response.Bytes
		}
	}
	for i := range read.Partitions {
		asked := &read.Partitions[i]
		p := e.Partition(asked.Topic, asked.Partition)
		before := p.topic.readBack.state
		p.topic.servesFetch = p.topic.servesFetch || asked.Response.Failure == ReadSucceeded
		switch response := &asked.Response; {
		case response.Failure == ReadRefused:
			p.topic.readBack.onRefused(response.Err, now)
		case read.Probe:
			p.reader.onProbed(asked, response)
		case p.reader.search == asked.search: // Otherwise its leader has changed, or its batches have their results.
			p.reader.onSearched(&read, response)
		}
		if p.advance(); p.topic.readBack.state != before {
			for _, sibling := range p.topic.partitions {
				sibling.advance()
			}
		}
	}
	if read.Probe {
		e.broker(read.Broker).beginProbe()
	}
}

func (rd *reader[M]) onSearched(read *Read, response *ReadResponse) {
	p := rd.p
	s, readBack := rd.search, &p.topic.readBack
	s.reading = false
	switch {
	case response.Failure == ReadSucceeded:
		rd.takeHeaders(read, response)
	case response.Failure == ReadInconclusive:
		if s.failures++; s.failures >= maxFailedReads || !p.stream.Overtaken() {
			rd.endSearch()
		}
	case response.Failure == ReadUnanswered && !p.topic.servesFetch:
		if readBack.onUnanswered(response.Err, read, p.engine.now) {
			rd.endSearch()
		}
	default:
		rd.retryRead(response.Err, errcode.RefreshAlways)
	}
}

func (rd *reader[M]) takeHeaders(read *Read, response *ReadResponse) {
	p := rd.p
	e, s := p.engine, rd.search
	took := e.now.Sub(read.began)
	if s.first {
		s.first, s.end = false, max(s.end, response.LogEnd, response.HighWatermark)
		s.durable = response.Durable || !e.opts.AllReplicas
		s.waited = s.waited || e.opts.AllReplicas && response.HighWatermark < s.end
	}
	unacked := len(p.stream.Unacked())
	s.bytes, s.inVain = s.bytes+response.Bytes, s.inVain+read.inVain
	for _, found := range response.Batches {
		if p.stream.OnLogged(found, s.durable) {
			p.topic.readBack.onIntact(e.now)
			s.bytes, s.inVain, s.first = 0, 0, s.waited
		}
	}
	if len(p.stream.Unacked()) < unacked {
		p.retry.onProgress()
		p.trouble.onProgress()
	}

	switch s.next = max(s.next, response.Next); {
	case response.Bytes == 0 && s.next >= response.HighWatermark:
		s.stalling += took
	case response.Bytes > 0 || !read.served:
		s.spent, s.stalling = s.spent+took, 0
	}
	stalled := s.stalling > 0 && read.Wait > 0
	switch overtaken := p.stream.Overtaken(); {
	case !p.stream.WantsRead(), s.next >= s.end && !s.first, s.bytes >= maxSearchBytes, s.spent >= e.opts.RequestTimeout:
		rd.endSearch()
	case !overtaken && e.wouldExpire(p.oldest().accepted, 2*took):
		rd.endSearch()
	case !overtaken && stalled && !e.opts.AllReplicas:
		rd.endSearch() // A resend would be acknowledged without waiting for the replicas.
	case !stalled || s.stalling <= e.opts.ReplicationTimeout:
	case e.opts.AllReplicas:
		s.stalling = 0
		rd.retryRead(p.oldest().cause, errcode.RefreshNever) // So a resend would have timed out.
	default:
		p.topic.readBack.onUnreplicated(e.now)
		rd.endSearch()
	}
}

// retryRead counts a read as the failed attempt that a resend would have been. But no batch fails
// for reads alone: its last attempt is a resend.
func (rd *reader[M]) retryRead(cause error, refresh errcode.Refresh) {
	p := rd.p
	s, spent := rd.search, 0
	for _, b := range p.batches() {
		spent = max(spent, b.retries.spent())
	}
	if s.failures++; s.failures >= maxFailedReads || spent >= p.engine.opts.Retries {
		rd.endSearch()
		return
	}
	s.first = true
	p.retry.countMissedAttempt(cause)
	p.retry.noteFailure(cause, refresh)
}
