package engine

import (
	"github.com/saramapipe/saramapipe/internal/errcode"
	"github.com/saramapipe/saramapipe/internal/ordering"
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
	// NotAtomic says that the broker may have written some records of a batch that it refused.
	NotAtomic bool
	// CurrentLeader is the leader that the broker named, if any.
	CurrentLeader *Leader
}

// classify is the table's class for a response, in the light of what the batch carried.
func (p *Partition[M]) classify(b *batch[M], response *PartitionResponse) errcode.Class {
	class := errcode.Produce(response.Code)
	switch class.Action {
	case errcode.OutOfOrder, errcode.Fence, errcode.Duplicate:
		if !p.stream.Sequenced() {
			class.Action = errcode.Reject
		} else if class.Action == errcode.Duplicate && p.stream.MayBeDuplicate(b) {
			class.Action = errcode.Accept
		}
	case errcode.Invalid, errcode.TooLarge:
		class.MaybeWritten = response.NotAtomic && b.count > 1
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
	p.observeResponse(response, class)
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
		p.stream.OnFalseDuplicate(b)
	case errcode.Invalid, errcode.TooLarge:
		p.onRefused(b, response, class)
	default:
		p.onError(b, response, class)
	}
	p.observeOutcome(b, class)
	p.advance()
}

func (p *Partition[M]) onAck(b *batch[M], response *PartitionResponse) {
	p.noteAccepted(b)
	p.noteSequencing()
	p.settle(p.stream.OnAck(b, response.Offset, p.engine.now))
	if !b.finished() {
		appendTime := response.AppendTime
		if b.MaybeWritten() && appendTime == b.maxTimestamp {
			// A broker that recognises a resend echoes our own timestamp.
			appendTime = -1
		}
		p.finish(b, Result[M]{Offset: response.Offset, AppendTime: appendTime})
	}
	p.noteProgress()
}

func (p *Partition[M]) onError(b *batch[M], response *PartitionResponse, class errcode.Class) {
	if class.Action == errcode.Reject && p.tryUnsequenced(b, response.Code, class) {
		return
	}
	p.stream.OnError(b, class.MaybeWritten)
	switch {
	case p.waitsForCoordinator(b, response.Code):
		p.noteFailure(response.Err, errcode.RefreshNever)
	case class.Action == errcode.Retry:
		p.countRetry(b, class.Refresh)
	case b.finished():
	default:
		p.fail(b, response.Err)
	}
}

// settle reports the batches that the ordering rule has decided.
func (p *Partition[M]) settle(results []ordering.Result[*batch[M]]) {
	for _, r := range results {
		if r.Written {
			p.finish(r.Batch, Result[M]{Offset: r.Offset, AppendTime: -1})
		} else {
			p.reportFailure(r, r.Batch.cause)
		}
	}
}
