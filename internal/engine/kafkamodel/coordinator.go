package kafkamodel

import "slices"

// PartitionName names a partition through every incarnation of its topic.
type PartitionName struct {
	Topic string
	Index int32
}

// Marker ends a transaction on one partition.
type Marker struct {
	Producer int64
	Epoch    int16
	Commit   bool
}

// Coordinator is the transaction coordinator's state for one transactional ID.
type Coordinator struct {
	producer int64
	epoch    int16
	implicit bool // KIP-890's second protocol

	partitions []PartitionName // of the transaction, which is open or ending if there are any
	ending     bool            // it is decided, and its markers are not written yet

	// What lets it recognise a repeated request.
	committed bool // the latest decision
	renewed   bool // InitProducerId gave the current epoch
}

// NewCoordinator returns a coordinator that has given a producer its ID, with epoch 0.
func NewCoordinator(producer int64, implicit bool) *Coordinator {
	return &Coordinator{producer: producer, implicit: implicit}
}

// InitProducerID renews an epoch. It first aborts an open transaction.
func (c *Coordinator) InitProducerID(epoch int16) (int16, Code) {
	switch {
	case c.renewed && epoch == c.epoch-1:
		return c.epoch, None
	case epoch != c.epoch:
		return -1, InvalidProducerEpoch
	case len(c.partitions) > 0:
		if !c.ending {
			c.ending, c.committed = true, false
		}
		return -1, ConcurrentTransactions
	}
	c.epoch, c.renewed = c.epoch+1, true
	return c.epoch, None
}

// AddPartition is AddPartitionsToTxn for one partition.
func (c *Coordinator) AddPartition(epoch int16, p PartitionName) Code {
	switch {
	case epoch != c.epoch:
		return InvalidProducerEpoch
	case c.ending:
		return ConcurrentTransactions
	case !slices.Contains(c.partitions, p):
		c.partitions = append(c.partitions, p)
	}
	return None
}

// verify answers a leader that has a transaction's first batch. Under the second protocol that adds the partition.
func (c *Coordinator) verify(epoch int16, p PartitionName) Code {
	switch {
	case c.implicit:
		return c.AddPartition(epoch, p)
	case epoch != c.epoch:
		return InvalidProducerEpoch
	case c.ending || !slices.Contains(c.partitions, p):
		return InvalidTxnState
	}
	return None
}

// EndTxn decides the transaction, and returns the epoch of the next. Its markers wait for [Coordinator.Complete].
func (c *Coordinator) EndTxn(epoch int16, commit bool) (int16, Code) {
	open := len(c.partitions) > 0 && !c.ending
	repeated := !open && commit == c.committed && (!c.implicit && epoch == c.epoch || c.implicit && epoch == c.epoch-1)
	switch {
	case !repeated && epoch != c.epoch:
		return -1, InvalidProducerEpoch
	case c.ending:
		return -1, ConcurrentTransactions
	case repeated:
		return c.epoch, None
	case !open && (commit || !c.implicit):
		return -1, InvalidTxnState
	}
	c.ending, c.committed = open, commit
	if c.implicit {
		c.epoch, c.renewed = c.epoch+1, false
	}
	return c.epoch, None
}

// Ending reports whether markers are due.
func (c *Coordinator) Ending() bool { return c.ending }

// Complete ends a decided transaction, and returns the marker that its partitions are to get.
func (c *Coordinator) Complete() (Marker, []PartitionName) {
	partitions := c.partitions
	c.partitions, c.ending = nil, false
	return Marker{Producer: c.producer, Epoch: c.epoch, Commit: c.committed}, partitions
}
