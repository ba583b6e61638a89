package engine

import (
	"github.com/saramapipe/saramapipe/internal/engine/ordering"
	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
)

// PartitionResponse is what the broker said about one batch.
type PartitionResponse struct {
	// Code is Kafka's error code, and Err what a result should carry for it.
	Code errcode.Code
	Err  error
	// Message is the broker's own explanation of Code, if it gave one.
	Message string
	// Offset and AppendTime are -1 where the broker gave none.
	Offset     int64
	AppendTime int64
	// InvalidRecords are the positions of the records that the broker named as invalid.
	InvalidRecords []int32
	// Atomic says that the broker is known to write all of a batch or none.
	Atomic bool
	// CurrentLeader is the leader that the broker named, if any.
	CurrentLeader *Leader
}

// classify is the table's class for a response, in the light of what the batch carried.
func (p *Partition[M]) classify(b *batch[M], response *PartitionResponse) errcode.Class {
	class := errcode.Produce(response.Code)
	switch class.Action {
	case errcode.OutOfOrder, errcode.Fence, errcode.Duplicate:
		if !p.stream.Numbered() {
			class.Action = errcode.Reject
		}
	case errcode.Invalid, errcode.TooLarge:
		// What gives producer IDs has a log. A proxy may forward records one by one.
		atomic := response.Atomic || p.engine.producerID.state == producerIDKnown
		class.MaybeWritten = !atomic && b.count > 1
	case errcode.Retry:
		if response.Code == errcode.NetworkException && !p.stream.Numbered() {
			class.Action = errcode.Reject // A resend could be a duplicate, which sarama does not risk for this code.
		}
	default:
	}
	return class
}

// endAttempt applies the outcome of one attempt. A partition's outcomes arrive in
// the order of its attempts.
func (p *Partition[M]) endAttempt(b *batch[M], response *PartitionResponse, class errcode.Class) {
	// OUT_OF_ORDER_SEQUENCE_NUMBER follows from some other failure, which is the better cause.
	if class.Action != errcode.OutOfOrder || b.cause == nil {
		b.cause = response.Err
	}
	p.trouble.onResponse(response, class)
	switch class.Action {
	case errcode.Accept:
		p.onAck(b, response)
	case errcode.OutOfOrder:
		b.refusal = response.Err
		p.stream.OnOutOfOrder(b)
	case errcode.Fence:
		b.refusal = response.Err
		p.stream.OnFenced(b)
	case errcode.Duplicate:
		p.stream.OnDuplicate(b)
	case errcode.Invalid, errcode.TooLarge:
		p.splitter.onRefused(b, response, class)
	default:
		p.onError(b, response, class)
	}
	p.trouble.onOutcome(b, class)
	p.advance()
}

func (p *Partition[M]) onAck(b *batch[M], response *PartitionResponse) {
	p.splitter.onAck(b)
	p.numbering.onAck()
	p.stream.OnAck(b, ordering.Position{Offset: response.Offset, AppendTime: p.appendTime(b, response)}, p.engine.now)
	p.settle()
	p.retry.onProgress()
}

// appendTime returns the broker's timestamp for b, or -1 if the topic keeps the sender's. A broker
// that recognises a resend gives the stored batch's latest timestamp, whoever has set it.
func (p *Partition[M]) appendTime(b *batch[M], response *PartitionResponse) int64 {
	if !b.MaybeWritten() || response.AppendTime != b.maxTimestamp {
		p.topic.setsTimestamps = response.AppendTime >= 0
	}
	if !p.topic.setsTimestamps {
		return -1
	}
	return response.AppendTime
}

func (p *Partition[M]) onError(b *batch[M], response *PartitionResponse, class errcode.Class) {
	if class.Action == errcode.Reject && p.numbering.tryUnnumbered(b, response.Code, class) {
		return
	}
	p.stream.OnError(b, fate(class))
	// Without retries the next record has one attempt, so after any error its leader is looked up first, as in sarama.
	lookUp := p.engine.opts.Retries == 0 && response.Code != errcode.None
	switch {
	case p.retry.waitsForCoordinator(b, response.Code):
		p.retry.noteFailure(response.Err, errcode.RefreshNever)
	case class.Action == errcode.Retry && lookUp:
		p.retry.count(b, errcode.RefreshAlways)
	case class.Action == errcode.Retry:
		p.retry.count(b, class.Refresh)
	case b.finished():
	default:
		p.fail(b, response.Err)
		if lookUp {
			p.retry.backoff(Backoff[M]{Retry: 1, from: p.engine.now}, true)
		}
	}
}

func fate(class errcode.Class) ordering.Fate {
	switch {
	case class.Replicating:
		return ordering.Replicating
	case class.MaybeWritten:
		return ordering.MaybeWritten
	}
	return ordering.NotWritten
}

// settle reports the batches that the ordering rule has decided.
func (p *Partition[M]) settle() {
	p.reader.skipIfImpossible()
	for {
		switch r, ok := p.stream.NextResult(); {
		case !ok:
			return
		case r.Written:
			p.finish(r.Batch, Result[M]{Offset: r.Offset, AppendTime: r.AppendTime})
		default:
			p.reportFailure(r, r.Batch.cause)
		}
	}
}
