package protocol

import (
	"math"
	"slices"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// storedBatch is encoded by kmsg, which shares nothing with our reader.
func storedBatch(offset, producer int64, attributes int16, records int32) []byte {
	b := kmsg.RecordBatch{
		FirstOffset: offset, Length: 49 + 10, Magic: 2, Attributes: attributes, LastOffsetDelta: records - 1, MaxTimestamp: 1234,
		ProducerID: producer, ProducerEpoch: 3, FirstSequence: 40, NumRecords: 1, Records: make([]byte, 10),
	}
	return b.AppendTo(nil)
}

func fetchOf(highWatermark int64, batches ...[]byte) *kmsg.FetchResponse {
	p := kmsg.FetchResponseTopicPartition{HighWatermark: highWatermark, RecordBatches: slices.Concat(batches...)}
	return &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Topic: "t", Partitions: []kmsg.FetchResponseTopicPartition{p}}}}
}

func readOf(offset int64) []*engine.ReadPartition {
	return []*engine.ReadPartition{{Topic: "t", Offset: offset, Producer: 7}}
}

func TestAFetchShowsTheProducersOwnBatchesAsTheyWereWritten(t *testing.T) {
	const appendTime, marker = 1 << 3, 1<<4 | 1<<5
	oldFormat := (&kmsg.MessageV1{Offset: 4, MessageSize: 22, Magic: 1}).AppendTo(nil)
	found := Fetched(fetchOf(20,
		oldFormat, storedBatch(5, 7, 0, 2), storedBatch(7, 8, 0, 1), storedBatch(8, 7, marker, 1), storedBatch(9, 7, appendTime, 3),
		storedBatch(12, 7, 0, 1)[:60],
	), readOf(4))[0]

	assert.EqualValues(t, 12, found.Next)
	require.Len(t, found.Batches, 2)
	for i, want := range [][3]int64{{5, 2, -1}, {9, 3, 1234}} {
		b := found.Batches[i]
		assert.Equal(t, engine.BatchHeader{ProducerID: engine.ProducerID{ID: 7, Epoch: 3}, Sequence: 40}, b.BatchHeader)
		assert.Equal(t, want, [3]int64{b.Offset, int64(b.Records), b.AppendTime})
	}
}

func TestNothingBeyondTheHighWatermarkCounts(t *testing.T) {
	found := Fetched(fetchOf(5, storedBatch(5, 7, 0, 2)), readOf(5))[0]
	assert.Empty(t, found.Batches)
	assert.EqualValues(t, 5, found.Next)
}

func TestAFetchErrorSaysWhetherToAskAgain(t *testing.T) {
	for code, want := range map[sarama.KError]engine.ReadFailure{
		sarama.ErrOffsetOutOfRange: engine.ReadInconclusive, sarama.ErrUnknown: engine.ReadInconclusive, sarama.ErrNotLeaderForPartition: engine.ReadFailed,
		sarama.ErrTopicAuthorizationFailed: engine.ReadRefused,
	} {
		response := fetchOf(0)
		response.Topics[0].Partitions[0].ErrorCode = int16(code)
		assert.Equal(t, engine.ReadResponse{Failure: want, Err: code}, Fetched(response, readOf(0))[0])
	}
	assert.Equal(t, engine.ReadInconclusive, Fetched(&kmsg.FetchResponse{}, readOf(0))[0].Failure)
}

func TestOnlyAListedREADAllowsAFetch(t *testing.T) {
	const read, write, describe = 1 << 3, 1 << 4, 1 << 8
	for operations, want := range map[int32]error{read | write | describe: nil, write | describe: errNoRead, math.MinInt32: errNoOperations, 0: errNoOperations} {
		metadata := &kmsg.MetadataResponse{Topics: []kmsg.MetadataResponseTopic{{Topic: kmsg.StringPtr("t"), AuthorizedOperations: operations}}}
		assert.Equal(t, want, Access(metadata, "t").Err, "operations %b", operations)
	}
}

func TestOnlyAProducerThatIsNotDescribedIsForgotten(t *testing.T) {
	var asked []*engine.ReadPartition
	for partition := range int32(5) {
		asked = append(asked, &engine.ReadPartition{Topic: "a", Partition: partition, Producer: 7})
	}
	type state = kmsg.DescribeProducersResponseTopicPartitionActiveProducer
	response := &kmsg.DescribeProducersResponse{Topics: []kmsg.DescribeProducersResponseTopic{{
		Topic: "a", Partitions: []kmsg.DescribeProducersResponseTopicPartition{
			{Partition: 0, ActiveProducers: []state{{ProducerID: 8}}},
			{Partition: 1, ActiveProducers: []state{{ProducerID: 8}, {ProducerID: 7}}},
			{Partition: 2, ErrorCode: int16(sarama.ErrNotLeaderForPartition)},
			{Partition: 3, ErrorCode: int16(sarama.ErrUnsupportedVersion)},
		},
	}}}
	want := []engine.ReadFailure{engine.ReadSucceeded, engine.ReadInconclusive, engine.ReadFailed, engine.ReadInconclusive, engine.ReadInconclusive}
	for i, verdict := range Forgotten(response, asked) {
		assert.Equal(t, want[i], verdict.Failure, "partition %d", i)
	}
}

func TestARequestNamesEachTopicOnce(t *testing.T) {
	asked := []*engine.ReadPartition{{Topic: "a", Partition: 1}, {Topic: "a", Partition: 2}, {Topic: "b", Partition: 3}}
	request, err := ProducersRequest(sarama.NewConfig(), asked)
	require.NoError(t, err)
	assert.Equal(t, []kmsg.DescribeProducersRequestTopic{{Topic: "a", Partitions: []int32{1, 2}}, {Topic: "b", Partitions: []int32{3}}}, request.Topics)
}
