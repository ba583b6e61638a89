package audit

import (
	"context"
	"errors"
	"fmt"
	"sort"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Batch is the header of a batch in the log.
type Batch struct {
	Offset     int64 // of its first record
	Count      int32
	ProducerID int64 // -1 if it is not numbered
	Epoch      int16
	Sequence   int32 // of its first record
	MaxMillis  int64 // the time of its append, on a topic with LogAppendTime
}

// ReadBatches returns the headers of each partition's batches in order, up to the high
// watermarks. The topic must have lost no records to retention or compaction.
func ReadBatches(ctx context.Context, brokers []string, topic string, options ...kgo.Opt) (map[int32][]Batch, error) {
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(brokers...)}, options...)...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ends, err := nonEmptyEnds(ctx, kadm.NewClient(client), topic)
	if err != nil {
		return nil, fmt.Errorf("read the batches of %s: %w", topic, err)
	}
	log := map[int32][]Batch{}
	for partition, end := range ends {
		for next := int64(0); next < end; {
			batches, err := fetchBatches(ctx, client, topic, partition, next)
			if err != nil {
				return nil, fmt.Errorf("read the batches of %s/%d from %d: %w", topic, partition, next, err)
			}
			log[partition] = append(log[partition], batches...)
			last := batches[len(batches)-1]
			next = last.Offset + int64(last.Count)
		}
	}
	return log, nil
}

// BatchAt finds the batch of a partition that holds an offset.
func BatchAt(batches []Batch, offset int64) (Batch, error) {
	i := sort.Search(len(batches), func(i int) bool { return batches[i].Offset+int64(batches[i].Count) > offset })
	if i == len(batches) || offset < batches[i].Offset {
		return Batch{}, fmt.Errorf("no batch holds offset %d", offset)
	}
	return batches[i], nil
}

// fetchBatches returns at least one. It sends the request itself, since a consumer does
// not show sequences.
func fetchBatches(ctx context.Context, client *kgo.Client, topic string, partition int32, offset int64) ([]Batch, error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	lookup := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	metadata, err := lookup.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	leader := int32(-1)
	for _, state := range metadata.Topics[0].Partitions {
		if state.Partition == partition {
			leader = state.Leader
		}
	}

	from := kmsg.NewFetchRequestTopicPartition()
	from.Partition, from.FetchOffset, from.PartitionMaxBytes = partition, offset, 8<<20
	request := kmsg.NewPtrFetchRequest()
	request.MinBytes, request.MaxWaitMillis = 1, int32(5*time.Second/time.Millisecond)
	request.Topics = []kmsg.FetchRequestTopic{
		{Topic: topic, TopicID: metadata.Topics[0].TopicID, Partitions: []kmsg.FetchRequestTopicPartition{from}},
	}
	response, err := request.RequestWith(ctx, client.Broker(int(leader)))
	if err != nil {
		return nil, err
	}
	for _, answered := range response.Topics {
		for _, fetched := range answered.Partitions {
			if err := kerr.ErrorForCode(fetched.ErrorCode); err != nil {
				return nil, err
			}
			if batches := wholeBatches(fetched.RecordBatches); len(batches) > 0 {
				return batches, nil
			}
		}
	}
	return nil, errors.New("the leader returned none")
}

// wholeBatches leaves out the part of a batch with which a response may end.
func wholeBatches(fetched []byte) (batches []Batch) {
	const offsetAndLength = 12
	var header kmsg.RecordBatch
	for header.ReadFrom(fetched) == nil {
		batches = append(batches, Batch{
			Offset: header.FirstOffset, Count: header.LastOffsetDelta + 1, MaxMillis: header.MaxTimestamp,
			ProducerID: header.ProducerID, Epoch: header.ProducerEpoch, Sequence: header.FirstSequence,
		})
		fetched = fetched[offsetAndLength+header.Length:]
	}
	return batches
}
