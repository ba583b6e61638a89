package saramapipe

import (
	"bytes"
	"encoding/binary"
	"math"
	"runtime"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
)

func TestCorrelationIDsWrapWithoutTurningNegative(t *testing.T) {
	q := inflightQueue{ring: make([]*call, 3), ids: correlationIDs{next: math.MaxInt32 - 1}}
	calls := map[int32]*call{}
	for _, want := range []int32{math.MaxInt32 - 1, math.MaxInt32, 0} {
		calls[want] = &call{request: kmsg.NewPtrMetadataRequest()}
		require.Equal(t, want, q.register(calls[want], q.throttledUntil, timeouts{}))
	}
	for id, want := range calls {
		got, _ := q.match(id)
		require.Same(t, want, got)
		require.True(t, q.ids.wasIssued(id))
	}
	for _, id := range []int32{math.MaxInt32 - 2, 1, -1} {
		require.False(t, q.ids.wasIssued(id))
	}
}

func TestASizePrefixAloneAllocatesLittle(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := appendFrom(nil, bytes.NewReader(make([]byte, 100)), int(sarama.MaxResponseSize))
	runtime.ReadMemStats(&after)
	require.Error(t, err)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
}

// FuzzFrames feeds the reader's framing a stream. Whatever it accepts must be
// exactly the bytes that the stream holds.
func FuzzFrames(f *testing.F) {
	for _, seed := range []string{
		"", "\x00\x00\x00\x06\x00\x00\x00\x01ab\x00\x00\x00\x04\x00\x00\x00\x02", "\x00\x00\x00\x03abc",
		"\x00\x00\x00\x09\x00\x00\x00\x01", "\x06\x00\x00\x00\x00\x00\x00\x00x", "\xff\xff\xff\xff",
		"HTTP/1.1 400 Bad Request\r\n", "\x15\x03\x03\x00\x02\x02\x50", "SSH-2.0-OpenSSH\r\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		var rebuilt []byte
		for r := bytes.NewReader(stream); ; {
			id, size, err := readResponseHeader(r)
			if err != nil {
				break
			}
			body, err := appendFrom(nil, r, size)
			require.LessOrEqual(t, cap(body), 4*(len(stream)+readStep))
			if err != nil {
				break
			}
			rebuilt = binary.BigEndian.AppendUint32(rebuilt, uint32(len(body)+correlationBytes))
			rebuilt = append(binary.BigEndian.AppendUint32(rebuilt, uint32(id)), body...)
		}
		require.True(t, bytes.HasPrefix(stream, rebuilt))
	})
}

// addResponse seeds a fuzzer with a response in each of its versions.
func addResponse(f *testing.F, response kmsg.Response) {
	f.Helper()
	for version := range response.MaxVersion() + 1 {
		response.SetVersion(version)
		var body []byte
		if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
			body = []byte{1, 7, 2, 'h', 'i'} // a header with one tag
		}
		body = response.AppendTo(body)
		f.Add(uint8(version), body)
		f.Add(uint8(version), body[:len(body)/2])
	}
}

func decodeFuzzed(request kmsg.Request, version uint8, body []byte) kmsg.Response {
	request.SetVersion(int16(version) % (request.MaxVersion() + 1))
	response, _ := decodeResponse(request, body)
	return response
}

func FuzzProduceResponse(f *testing.F) {
	refused := kmsg.NewProduceResponseTopicPartition()
	refused.Partition, refused.ErrorCode, refused.CurrentLeader.LeaderID = 1, 6, 2
	refused.ErrorRecords = []kmsg.ProduceResponseTopicPartitionErrorRecord{{RelativeOffset: 3}}
	addResponse(f, &kmsg.ProduceResponse{
		ThrottleMillis: 5,
		Topics: []kmsg.ProduceResponseTopic{{Topic: "t", TopicID: [16]byte{1}, Partitions: []kmsg.ProduceResponseTopicPartition{
			kmsg.NewProduceResponseTopicPartition(), refused,
		}}},
		Brokers: []kmsg.ProduceResponseBroker{{NodeID: 2, Host: "b", Port: 1}},
	})
	f.Fuzz(func(t *testing.T, version uint8, body []byte) {
		response, ok := decodeFuzzed(kmsg.NewPtrProduceRequest(), version, body).(*kmsg.ProduceResponse)
		if !ok {
			return
		}
		decoder := newProduceDecoder(newCluster(sarama.NewConfig(), nil))
		answers := decoder.decode([]engine.RequestBatch[message]{
			{Topic: "t", TopicID: [16]byte{1}}, {Topic: "t", TopicID: [16]byte{1}, Partition: 1},
		}, response)
		require.Len(t, answers, 2)
		require.GreaterOrEqual(t, int64(throttleOf(response)), int64(0))
		for _, answer := range answers {
			require.Equal(t, answer.Code == 0, answer.Err == nil)
			require.GreaterOrEqual(t, min(answer.Offset, answer.AppendTime), int64(-1))
			if answer.CurrentLeader != nil {
				require.Contains(t, decoder.cluster.addresses, answer.CurrentLeader.Broker)
			}
		}
	})
}

func FuzzMetadataResponse(f *testing.F) {
	addResponse(f, &kmsg.MetadataResponse{
		ClusterID: new("c"),
		Brokers:   []kmsg.MetadataResponseBroker{{NodeID: 1, Host: "b", Port: 1}},
		Topics: []kmsg.MetadataResponseTopic{
			{Topic: new("t"), Partitions: []kmsg.MetadataResponseTopicPartition{{Leader: 1}, {Partition: 1, Leader: -1, ErrorCode: 5}}},
			{Topic: new("u"), ErrorCode: 29},
		},
	})
	f.Fuzz(func(t *testing.T, version uint8, body []byte) {
		metadata, ok := decodeFuzzed(kmsg.NewPtrMetadataRequest(), version, body).(*kmsg.MetadataResponse)
		if !ok {
			return
		}
		book := newCluster(sarama.NewConfig(), nil)
		book.adopt(metadata)
		reports := topicReports([]string{"t", "u"}, metadata)
		require.Len(t, reports, 2)
		for _, report := range reports {
			require.Error(t, report.Missing)
			for _, leader := range report.Leaders {
				if leader.Err == nil {
					require.GreaterOrEqual(t, leader.Broker, int32(0))
					require.Contains(t, book.addresses, leader.Broker)
				}
			}
		}
	})
}

func FuzzAPIVersionsResponse(f *testing.F) {
	addResponse(f, &kmsg.ApiVersionsResponse{ApiKeys: []kmsg.ApiVersionsResponseApiKey{{MaxVersion: 9}, {ApiKey: 3, MaxVersion: 12}}})
	addResponse(f, &kmsg.ApiVersionsResponse{ErrorCode: 35})
	f.Fuzz(func(t *testing.T, version uint8, body []byte) {
		response, ok := decodeFuzzed(kmsg.NewPtrApiVersionsRequest(), version, body).(*kmsg.ApiVersionsResponse)
		if !ok {
			return
		}
		request := &kmsg.ProduceRequest{Version: 11}
		if versionsIn(response).fit(request) == nil {
			require.True(t, request.Version >= firstBatchProduce && request.Version <= 11)
		}
	})
}
