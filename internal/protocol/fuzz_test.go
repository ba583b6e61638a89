package protocol

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
)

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
	response, _ := DecodeResponse(request, body)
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
		brokers := knownBrokers{}
		partitions := NewProduceDecoder(brokers).Decode([]Batch{
			{Topic: "t", TopicID: [16]byte{1}}, {Topic: "t", TopicID: [16]byte{1}, Partition: 1},
		}, response)
		require.Len(t, partitions, 2)
		require.GreaterOrEqual(t, int64(Throttle(response)), int64(0))
		for _, partition := range partitions {
			require.Equal(t, partition.Code == 0, partition.Err == nil)
			require.GreaterOrEqual(t, min(partition.Offset, partition.AppendTime), int64(-1))
			if partition.CurrentLeader != nil {
				require.Contains(t, brokers, partition.CurrentLeader.Broker)
			}
		}
	})
}

func FuzzMetadataResponse(f *testing.F) {
	addResponse(f, &kmsg.MetadataResponse{
		ClusterID: kmsg.StringPtr("c"),
		Brokers:   []kmsg.MetadataResponseBroker{{NodeID: 1, Host: "b", Port: 1}},
		Topics: []kmsg.MetadataResponseTopic{
			{Topic: kmsg.StringPtr("t"), Partitions: []kmsg.MetadataResponseTopicPartition{{Leader: 1}, {Partition: 1, Leader: -1, ErrorCode: 5}}},
			{Topic: kmsg.StringPtr("u"), ErrorCode: 29},
		},
	})
	f.Fuzz(func(t *testing.T, version uint8, body []byte) {
		metadata, ok := decodeFuzzed(kmsg.NewPtrMetadataRequest(), version, body).(*kmsg.MetadataResponse)
		if !ok {
			return
		}
		listed := knownBrokers{}
		for _, b := range metadata.Brokers {
			listed[b.NodeID] = true
		}
		topics := TopicMetadata([]string{"t", "u"}, metadata, true)
		require.Len(t, topics, 2)
		for _, topic := range topics {
			require.Error(t, topic.Missing)
			for _, leader := range topic.Leaders {
				if leader.Err == nil {
					require.GreaterOrEqual(t, leader.Broker, int32(0))
					require.Contains(t, listed, leader.Broker)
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
		if VersionsIn(response).Fit(request) == nil {
			require.True(t, request.Version >= firstBatchProduce && request.Version <= 11)
		}
	})
}

func FuzzFetchResponse(f *testing.F) {
	addResponse(f, fetchOf(9, storedBatch(5, 7, 0, 2), storedBatch(7, 8, 0, 1)))
	f.Fuzz(func(t *testing.T, version uint8, body []byte) {
		response, ok := decodeFuzzed(kmsg.NewPtrFetchRequest(), version, body).(*kmsg.FetchResponse)
		if !ok {
			return
		}
		found := Fetched(response, readOf(5))[0]
		require.Equal(t, found.Failure == engine.ReadSucceeded, found.Err == nil)
		for _, b := range found.Batches {
			require.EqualValues(t, 7, b.ID)
			require.Less(t, b.Offset, found.HighWatermark)
		}
	})
}
