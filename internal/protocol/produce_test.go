package protocol

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer/message"
)

type knownBrokers map[int32]bool

func (k knownBrokers) Learn(id int32, endpoints []kmsg.ProduceResponseBroker) bool {
	for _, b := range endpoints {
		k[b.NodeID] = true
	}
	return k[id]
}

func batchOf(topic string, partition int32, records int) Batch {
	b := Batch{Topic: topic, TopicID: [16]byte{topic[0]}, Partition: partition}
	b.Header = engine.BatchHeader{ProducerID: engine.ProducerID{ID: 9, Epoch: 2}, Sequence: 100 + partition}
	for range records {
		// Enough to make the buffer move as it grows.
		b.Records = append(b.Records, message.Record{Message: message.Message{Source: &sarama.ProducerMessage{Value: make(sarama.ByteEncoder, 1000)}}})
	}
	return b
}

// throughKmsg returns what kmsg reads from our request, for which it must write the same bytes.
func throughKmsg(t *testing.T, encoder *ProduceEncoder, version int16, batches ...Batch) *kmsg.ProduceRequest {
	t.Helper()
	ours, read := encoder.Request(batches), &kmsg.ProduceRequest{Version: version}
	ours.SetVersion(version)
	body := ours.AppendTo(nil)
	require.NoError(t, read.ReadFrom(body))
	require.Equal(t, read.AppendTo(nil), body)
	return read
}

func TestABatchsLengthMayTakeMoreOrFewerBytesThanTheLastOnes(t *testing.T) {
	var batches []Batch
	sizes := []int{0, 1000, 1000, 3 << 20, 0, 20_000, 0}
	for i, size := range sizes {
		batches = append(batches, batchOf("a", int32(i), 1))
		batches[i].Records[0].Message.Source.Value = make(sarama.ByteEncoder, size)
	}
	request := throughKmsg(t, NewProduceEncoder(sarama.NewConfig(), nil, false), lastNamedProduce, batches...)
	require.Nil(t, request.TransactionID)
	for i, size := range sizes {
		var batch kmsg.RecordBatch
		var record kmsg.Record
		require.NoError(t, batch.ReadFrom(request.Topics[0].Partitions[i].Records))
		require.NoError(t, record.ReadFrom(batch.Records))
		require.Len(t, record.Value, size)
	}
}

func TestARequestGroupsBatchesByTopicAndReportsTheirSizes(t *testing.T) {
	conf := sarama.NewConfig()
	conf.Producer.Transaction.ID = "t"
	encoder := NewProduceEncoder(conf, nil, false)
	for version := int16(firstBatchProduce); version <= lastNamedProduce+1; version++ { // Nothing of one request may show in the next.
		request, sizes := throughKmsg(t, encoder, version, batchOf("a", 0, 1), batchOf("b", 1, 2), batchOf("a", 2, 3)), encoder.Sizes()
		require.Equal(t, "t", *request.TransactionID)
		require.EqualValues(t, conf.Producer.RequiredAcks, request.Acks)
		require.EqualValues(t, conf.Producer.Timeout.Milliseconds(), request.TimeoutMillis)
		require.Len(t, request.Topics, 2)
		require.Len(t, sizes, 2)
		var order []int32
		for i, topic := range request.Topics {
			require.True(t, topic.Topic == sizes[i].Topic || topic.TopicID[0] == sizes[i].Topic[0])
			require.Len(t, sizes[i].Batches, len(topic.Partitions))
			for j, p := range topic.Partitions {
				var batch kmsg.RecordBatch
				require.NoError(t, batch.ReadFrom(p.Records))
				require.Equal(t, []int32{100 + p.Partition, p.Partition + 1}, []int32{batch.FirstSequence, batch.NumRecords})
				require.Len(t, p.Records, sizes[i].Batches[j].Bytes)
				order = append(order, p.Partition)
			}
		}
		require.Equal(t, []int32{0, 2, 1}, order)
		require.Equal(t, []int{4, 2}, []int{sizes[0].Records, sizes[1].Records})
	}
}

func TestTheProduceVersionFollowsWhatTheRequestNeeds(t *testing.T) {
	for name, c := range map[string]struct {
		txnID                              string
		implicit, noTopicID, noAPIVersions bool
		want                               int16
	}{
		"newest":                {want: 13},
		"without a topic ID":    {noTopicID: true, want: 12},
		"without ApiVersions":   {noAPIVersions: true, want: 11},
		"transaction.version 1": {txnID: "t", want: 11},
		"transaction.version 2": {txnID: "t", implicit: true, want: 13},
	} {
		conf, batch := sarama.NewConfig(), batchOf("a", 0, 1)
		conf.Version, conf.ApiVersionsRequest, conf.Producer.Transaction.ID = sarama.V4_1_0_0, !c.noAPIVersions, c.txnID
		if c.noTopicID {
			batch.TopicID = [16]byte{}
		}
		request := NewProduceEncoder(conf, nil, c.implicit).Request([]Batch{batch})
		require.Equal(t, c.want, request.Version, name)
		require.Equal(t, c.txnID != "", request.TransactionID != nil, name)
	}
}

func TestAResponseIsPairedWithItsBatchesInAnyOrder(t *testing.T) {
	notLeader := func(partition, leader int32) kmsg.ProduceResponseTopicPartition {
		p := kmsg.NewProduceResponseTopicPartition()
		p.Partition, p.ErrorCode, p.CurrentLeader.LeaderID = partition, int16(sarama.ErrNotLeaderForPartition), leader
		return p
	}
	got := NewProduceDecoder(knownBrokers{5: true}).Decode(
		[]Batch{batchOf("a", 0, 1), batchOf("a", 1, 1), batchOf("a", 2, 1), batchOf("a", 3, 1)},
		&kmsg.ProduceResponse{Version: 12, Topics: []kmsg.ProduceResponseTopic{{Topic: "a", Partitions: []kmsg.ProduceResponseTopicPartition{
			notLeader(3, 6), notLeader(2, 5), {Partition: 7}, {Partition: 0, BaseOffset: 40, LogAppendTime: -1},
		}}}})
	require.Equal(t, engine.PartitionResponse{Offset: 40, AppendTime: -1}, got[0])
	require.Equal(t, sarama.ErrIncompleteResponse, got[1].Err)
	require.EqualValues(t, 5, got[2].CurrentLeader.Broker)
	require.Equal(t, sarama.ErrNotLeaderForPartition, got[3].Err)
	require.Nil(t, got[3].CurrentLeader, "broker 6 has no address")
}
