package protocol

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
	"github.com/saramapipe/saramapipe/internal/protocol/recordbatch"
)

// This file is the requests that read batch headers back from the log.

const (
	// firstAuthorizedMetadata is the first version that lists a topic's authorised operations.
	firstAuthorizedMetadata = 8
	// leaderFetch is the first version that serves zstd, and the last that only a leader answers.
	leaderFetch = 10
	// firstStrictFetch came with Kafka 3.7, which also stopped moving the high watermark
	// while fewer than min.insync.replicas are in sync.
	firstStrictFetch = 16
	// listOffsetsVersion is that of Kafka 2.0.
	listOffsetsVersion = 3
	// debuggingReplica, as a replica ID, makes ListOffsets give the end of the log and not the high watermark.
	debuggingReplica = -2
)

var (
	errNoOperations = errors.New("the broker does not list the topic's authorised operations")
	errNoRead       = errors.New("the principal may not READ the topic")
)

// CanReadBack returns why a config rules out reading the log, or nil.
func CanReadBack(conf *sarama.Config) error {
	if !conf.Version.IsAtLeast(sarama.V2_3_0_0) {
		return fmt.Errorf("asking for the topic's authorised operations needs Version 2.3, not %v", conf.Version)
	}
	return nil
}

// AccessRequest asks what the principal may do with topics. Brokers do not log that as a denial.
func AccessRequest(conf *sarama.Config, topics []string) *kmsg.MetadataRequest {
	request := MetadataRequest(conf, topics)
	request.Version = max(request.Version, firstAuthorizedMetadata)
	request.AllowAutoTopicCreation, request.IncludeTopicAuthorizedOperations = false, true
	return request
}

// Access returns the failure that a read of a topic must end with before its Fetch, if any.
func Access(metadata *kmsg.MetadataResponse, name string) engine.ReadResponse {
	i := slices.IndexFunc(metadata.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.Topic != nil && *t.Topic == name })
	switch {
	case i < 0:
		return readFailure(int16(sarama.ErrUnknownTopicOrPartition))
	case metadata.Topics[i].ErrorCode != 0:
		return readFailure(metadata.Topics[i].ErrorCode)
	}
	if err := whyNoRead(&metadata.Topics[i]); err != nil {
		return engine.ReadResponse{Failure: engine.ReadRefused, Err: err}
	}
	return engine.ReadResponse{}
}

func whyNoRead(topic *kmsg.MetadataResponseTopic) error {
	switch {
	case topic.AuthorizedOperations <= 0:
		return errNoOperations
	case topic.AuthorizedOperations&(1<<kmsg.ACLOperationRead|1<<kmsg.ACLOperationAll) == 0:
		return errNoRead
	}
	return nil
}

// HasStrictWatermark reports whether a broker lets nothing be read before min.insync.replicas have it.
func (v Versions) HasStrictWatermark() bool { return v[kmsg.Fetch.Int16()].newest >= firstStrictFetch }

// FetchRequest reads uncommitted records too, as a consumer without a session.
func FetchRequest(read *engine.Read, partitions []*engine.ReadPartition) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes = leaderFetch, 1
	request.MaxWaitMillis, request.MaxBytes = int32(read.Wait.Milliseconds()), int32(read.MaxBytes)
	for name, ofTopic := range byTopic(partitions) {
		topic := kmsg.FetchRequestTopic{Topic: name}
		for _, asked := range ofTopic {
			p := kmsg.NewFetchRequestTopicPartition()
			p.Partition, p.FetchOffset, p.PartitionMaxBytes = asked.Partition, asked.Offset, request.MaxBytes
			topic.Partitions = append(topic.Partitions, p)
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

// LogEndRequest asks where partitions end, with what is not replicated yet.
func LogEndRequest(partitions []*engine.ReadPartition) *kmsg.ListOffsetsRequest {
	request := kmsg.NewPtrListOffsetsRequest()
	request.Version, request.ReplicaID = listOffsetsVersion, debuggingReplica
	for name, ofTopic := range byTopic(partitions) {
		topic := kmsg.ListOffsetsRequestTopic{Topic: name}
		for _, asked := range ofTopic {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = asked.Partition, sarama.OffsetNewest
			topic.Partitions = append(topic.Partitions, p)
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

// LogEnds returns the end of each partition's log, or 0 where the response has none.
func LogEnds(response *kmsg.ListOffsetsResponse, partitions []*engine.ReadPartition) []int64 {
	index, ends := indexOf(partitions), make([]int64, len(partitions))
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if i, ok := index[partitionKey{topic: topic.Topic, partition: p.Partition}]; ok && p.ErrorCode == 0 {
				ends[i] = max(p.Offset, 0)
			}
		}
	}
	return ends
}

// ProducersRequest asks which producers the partitions have state for. It needs READ, as a Fetch does.
func ProducersRequest(conf *sarama.Config, partitions []*engine.ReadPartition) (*kmsg.DescribeProducersRequest, error) {
	if !conf.ApiVersionsRequest && !conf.Version.IsAtLeast(sarama.V2_8_0_0) {
		return nil, sarama.ErrUnsupportedVersion
	}
	request := kmsg.NewPtrDescribeProducersRequest()
	for name, ofTopic := range byTopic(partitions) {
		topic := kmsg.DescribeProducersRequestTopic{Topic: name}
		for _, asked := range ofTopic {
			topic.Partitions = append(topic.Partitions, asked.Partition)
		}
		request.Topics = append(request.Topics, topic)
	}
	return request, nil
}

// Forgotten returns the failure that each partition's read must end with, unless its producer is forgotten.
func Forgotten(response *kmsg.DescribeProducersResponse, partitions []*engine.ReadPartition) []engine.ReadResponse {
	index, verdicts := indexOf(partitions), slices.Repeat([]engine.ReadResponse{{Failure: engine.ReadInconclusive}}, len(partitions))
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			i, ok := index[partitionKey{topic: topic.Topic, partition: p.Partition}]
			isOurs := func(state kmsg.DescribeProducersResponseTopicPartitionActiveProducer) bool {
				return state.ProducerID == partitions[i].Producer
			}
			switch {
			case sarama.KError(p.ErrorCode) == sarama.ErrUnsupportedVersion: // That says nothing of Fetch.
			case ok && p.ErrorCode != 0:
				verdicts[i] = readFailure(p.ErrorCode)
			case ok && !slices.ContainsFunc(p.ActiveProducers, isOurs):
				verdicts[i] = engine.ReadResponse{}
			}
		}
	}
	return verdicts
}

// Fetched returns what a response shows of each partition. It keeps nothing of any record.
func Fetched(response *kmsg.FetchResponse, partitions []*engine.ReadPartition) []engine.ReadResponse {
	missing := engine.ReadResponse{Failure: engine.ReadInconclusive, Err: sarama.ErrIncompleteResponse} // as under a quota
	if response.ErrorCode != 0 {
		missing = readFailure(response.ErrorCode)
	}
	index, found := indexOf(partitions), slices.Repeat([]engine.ReadResponse{missing}, len(partitions))
	for _, topic := range response.Topics {
		for j := range topic.Partitions {
			if i, ok := index[partitionKey{topic: topic.Topic, partition: topic.Partitions[j].Partition}]; ok {
				found[i] = headersIn(&topic.Partitions[j], partitions[i])
			}
		}
	}
	return found
}

func headersIn(p *kmsg.FetchResponseTopicPartition, asked *engine.ReadPartition) engine.ReadResponse {
	if p.ErrorCode != 0 {
		return readFailure(p.ErrorCode)
	}
	found := engine.ReadResponse{Next: asked.Offset, Bytes: len(p.RecordBatches), HighWatermark: p.HighWatermark}
	for h := range recordbatch.Headers(p.RecordBatches) {
		if h.Offset >= p.HighWatermark {
			break
		}
		if found.Next = max(found.Next, h.Offset+int64(h.Records)); h.Producer.ID == asked.Producer {
			logged := engine.Logged{Records: h.Records}
			logged.ID, logged.Epoch, logged.Sequence = h.Producer.ID, h.Producer.Epoch, h.Producer.Sequence
			logged.Offset, logged.AppendTime = h.Offset, h.AppendTime
			found.Batches = append(found.Batches, logged)
		}
	}
	return found
}

func readFailure(code int16) engine.ReadResponse {
	response := engine.ReadResponse{Failure: engine.ReadInconclusive, Err: sarama.KError(code)}
	switch c := sarama.KError(code); {
	case c == sarama.ErrTopicAuthorizationFailed, c == sarama.ErrUnsupportedVersion:
		response.Failure = engine.ReadRefused
	case errcode.Produce(c).Refresh == errcode.RefreshAlways:
		response.Failure = engine.ReadFailed
	}
	return response
}

// byTopic yields each run of partitions that have the same topic.
func byTopic(partitions []*engine.ReadPartition) iter.Seq2[string, []*engine.ReadPartition] {
	return func(yield func(string, []*engine.ReadPartition) bool) {
		for from, to := 0, 0; from < len(partitions); from = to {
			name := partitions[from].Topic
			for to < len(partitions) && partitions[to].Topic == name {
				to++
			}
			if !yield(name, partitions[from:to]) {
				return
			}
		}
	}
}

func indexOf(partitions []*engine.ReadPartition) map[partitionKey]int {
	index := make(map[partitionKey]int, len(partitions))
	for i, asked := range partitions {
		index[partitionKey{topic: asked.Topic, partition: asked.Partition}] = i
	}
	return index
}
