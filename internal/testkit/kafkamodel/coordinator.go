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

// NoEpoch is what a producer that takes the transactional ID sends as its epoch.
const NoEpoch = -1

// Coordinator is the transaction coordinator's state for one transactional ID.
type Coordinator struct {
	producer int64
	epoch    int16
	implicit bool // KIP-890's second protocol

	partitions []PartitionName // of the transaction, which is open or ending if there are any
	ending     bool            // it is decided, and its markers are not written yet

	// What lets it recognise a repeated request.
	decided   bool  // a transaction has been, since the last InitProducerId
	committed bool  // the latest decision
	lastEpoch int16 // the one before the current, or NoEpoch if a new producer got that
}

// NewCoordinator returns a coordinator that has given a producer its ID, with epoch 0.
func NewCoordinator(producer int64, implicit bool) *Coordinator {
	return &Coordinator{producer: producer, implicit: implicit, lastEpoch: NoEpoch}
}

// InitProducerID renews an epoch, or with NoEpoch takes the ID. It first aborts an open transaction, whoever asks.
func (c *Coordinator) InitProducerID(epoch int16) (int16, Code) {
	switch {
	case len(c.partitions) > 0:
		c.Fence()
		return -1, ConcurrentTransactions
	case epoch == NoEpoch || epoch == c.epoch:
		c.epoch, c.lastEpoch = c.epoch+1, epoch
	case epoch != c.lastEpoch:
		return -1, InvalidProducerEpoch
	}
	c.decided = false
	return c.epoch, None
}

// Fence aborts an open transaction under the next epoch, as after its timeout.
func (c *Coordinator) Fence() {
	if c.open() {
		c.ending, c.decided, c.committed = true, true, false
		c.epoch, c.lastEpoch = c.epoch+1, c.epoch
	}
}

func (c *Coordinator) open() bool { return len(c.partitions) > 0 && !c.ending }

// Describe is DescribeTransactions.
func (c *Coordinator) Describe() (epoch int16, state string) {
	switch {
	case c.open():
		return c.epoch, "Ongoing"
	case !c.decided:
		return c.epoch, "Empty"
	case c.ending:
		state = "Prepare"
	default:
		state = "Complete"
	}
	if c.committed {
		return c.epoch, state + "Commit"
	}
	return c.epoch, state + "Abort"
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
	return c.EndTxnUnder(c.implicit, epoch, commit)
}

// EndTxnUnder is EndTxn for a producer that chooses its own protocol.
func (c *Coordinator) EndTxnUnder(implicit bool, epoch int16, commit bool) (int16, Code) {
	open := c.open()
	earlier := implicit && epoch == c.epoch-1 && !open && c.decided // Whose epoch that was is not checked.
	switch {
	case !earlier && epoch != c.epoch:
		return -1, InvalidProducerEpoch
	case (earlier || !implicit && !open) && (!c.decided || commit != c.committed):
		return -1, InvalidTxnState
	case c.ending:
		return -1, ConcurrentTransactions
	case earlier || !implicit && !open:
		return c.epoch, None
	case !open && commit:
		return -1, InvalidTxnState
	}
	c.ending, c.decided, c.committed = open, true, commit
	if implicit {
		c.epoch, c.lastEpoch = c.epoch+1, c.epoch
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
