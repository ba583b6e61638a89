// Package kafkamodel is a Kafka cluster reduced to what decides the fate of a produced batch: leadership, logs,
// replication, producer state and transactions. It has no clock, no randomness and no I/O, and only tests
// import it.
//
// It follows the broker's behaviour and shares nothing with the engine, so that the two cannot agree on a mistake.
package kafkamodel

import "math"

// Code is a Kafka error code.
type Code int16

// The codes that a Produce response can carry, as far as the model and its fault injectors use them.
const (
	UnknownServerError           Code = -1
	None                         Code = 0
	OffsetOutOfRange             Code = 1
	CorruptMessage               Code = 2
	UnknownTopicOrPartition      Code = 3
	NotLeaderOrFollower          Code = 6
	RequestTimedOut              Code = 7
	MessageTooLarge              Code = 10
	NetworkException             Code = 13
	NotEnoughReplicas            Code = 19
	NotEnoughReplicasAfterAppend Code = 20
	TopicAuthorizationFailed     Code = 29
	UnsupportedForMessageFormat  Code = 43
	PolicyViolation              Code = 44
	OutOfOrderSequenceNumber     Code = 45
	DuplicateSequenceNumber      Code = 46
	InvalidProducerEpoch         Code = 47
	InvalidTxnState              Code = 48
	InvalidProducerIDMapping     Code = 49
	ConcurrentTransactions       Code = 51
	KafkaStorageError            Code = 56
	UnknownProducerID            Code = 59
	InvalidRecord                Code = 87
	ProducerFenced               Code = 90
	UnknownTopicID               Code = 100
)

// NoProducer is the producer ID of a batch without sequence numbers.
const NoProducer = -1

// Record is what the broker can tell about one record.
type Record struct {
	ID      int // chosen by the test, to find the record in the log
	Size    int
	Invalid bool // for instance, no key on a compacted topic
	Old     bool // its timestamp is older than the expiry of producer state
}

// Batch is one partition's share of a Produce request.
type Batch struct {
	Producer int64
	Epoch    int16
	Sequence int32
	Records  []Record

	Transactional bool
}

// lastSequence wraps from 2^31-1 to 0, also inside a batch.
func (b Batch) lastSequence() int32 {
	return sequenceAfter(b.Sequence, len(b.Records)-1)
}

func sequenceAfter(sequence int32, records int) int32 {
	return int32((int64(sequence) + int64(records)) & math.MaxInt32)
}

func (b Batch) size() (bytes int) {
	for _, record := range b.Records {
		bytes += record.Size
	}
	return bytes
}

// old goes by the newest timestamp, as the broker does.
func (b Batch) old() bool {
	for _, record := range b.Records {
		if !record.Old {
			return false
		}
	}
	return true
}

func (b Batch) invalidRecords() (indexes []int) {
	for i, record := range b.Records {
		if record.Invalid {
			indexes = append(indexes, i)
		}
	}
	return indexes
}
