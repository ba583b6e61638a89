package faultnet

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Batch is the header of one record batch in a Produce request.
type Batch struct {
	Topic        string   // empty from Produce v13, which sends TopicID instead
	TopicID      [16]byte // zero before Produce v13
	Partition    int32
	ProducerID   int64 // -1 when the batch is not numbered
	Epoch        int16
	BaseSequence int32
	Count        int32
}

// Batches returns the batch headers of a Produce request, and none for any other.
func (r *Request) Batches() ([]Batch, error) {
	if r.Key != kmsg.Produce {
		return nil, nil
	}
	produce, err := r.Decode()
	if err != nil {
		return nil, err
	}
	var batches []Batch
	for _, topic := range produce.(*kmsg.ProduceRequest).Topics {
		for _, partition := range topic.Partitions {
			var batch kmsg.RecordBatch
			if err := batch.ReadFrom(partition.Records); err != nil {
				return nil, fmt.Errorf("faultnet: decode the batch for %s/%d: %w", topic.Topic, partition.Partition, err)
			}
			batches = append(batches, Batch{
				Topic:        topic.Topic,
				TopicID:      topic.TopicID,
				Partition:    partition.Partition,
				ProducerID:   batch.ProducerID,
				Epoch:        batch.ProducerEpoch,
				BaseSequence: batch.FirstSequence,
				Count:        batch.NumRecords,
			})
		}
	}
	return batches, nil
}
