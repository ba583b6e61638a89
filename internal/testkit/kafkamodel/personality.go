package kafkamodel

// Personality is how a broker departs from Apache Kafka, as others that speak its protocol do. The zero value is
// Kafka.
type Personality struct {
	// UnissuedEpoch, unless None, refuses an epoch that InitProducerId did not give.
	UnissuedEpoch Code
	// UnissuedID, unless None, refuses a producer ID that InitProducerId did not give or that has been forgotten.
	UnissuedID Code
	// AdvancesBeforeValidating spends the sequences of a batch that it then refuses, and remembers no batches: any
	// lower sequence draws DUPLICATE_SEQUENCE_NUMBER.
	AdvancesBeforeValidating bool
	// SkipsFirstCheck takes any sequence for a partition's first batch in a transaction.
	SkipsFirstCheck bool
	// WritesPartOfRefusedBatch writes records one by one, and reports the first error for all.
	WritesPartOfRefusedBatch bool
	// LeavesHoles skips offsets between batches.
	LeavesHoles bool
	// RebuildsBatches serves batches without their producer.
	RebuildsBatches bool

	issued map[int64]int16
}

// Issue notes a response to InitProducerId.
func (p *Personality) Issue(producer int64, epoch int16) {
	if p.issued == nil {
		p.issued = map[int64]int16{}
	}
	p.issued[producer] = epoch
}

// ForgetIDs forgets every producer ID issued so far.
func (p *Personality) ForgetIDs() { clear(p.issued) }

func (p *Personality) checkProducer(batch Batch) Code {
	switch epoch, issued := p.issued[batch.Producer]; {
	case batch.Producer == NoProducer:
	case !issued:
		return p.UnissuedID
	case batch.Epoch != epoch:
		return p.UnissuedEpoch
	}
	return None
}

// advanceFirst checks and spends a batch's sequences ahead of validation.
func (l *Log) advanceFirst(batch Batch) Code {
	state, known := l.producers[batch.Producer]
	lower := batch.Sequence < state.next // It does not think of the wrap.
	code := l.checkSequence(batch, Release{})
	switch {
	case code == OutOfOrderSequenceNumber && known && batch.Epoch == state.epoch && lower:
		return DuplicateSequenceNumber
	case code == None:
		state.epoch, state.next = batch.Epoch, sequenceAfter(batch.Sequence, len(batch.Records))
		l.producers[batch.Producer] = state
	}
	return code
}

// validPart returns the records of a batch that a broker would take one by one.
func (t *Topic) validPart(batch Batch) Batch {
	part := batch
	part.Records = nil
	for _, r := range batch.Records {
		if !r.Invalid && r.Size <= t.MaxBatchBytes {
			part.Records = append(part.Records, r)
		}
	}
	return part
}
