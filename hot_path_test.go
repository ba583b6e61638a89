package saramapipe_test

import (
	"fmt"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

// BenchmarkProduce takes 100-byte records from Produce to their callbacks. The
// broker shares the process, and acknowledges each batch without reading it.
func BenchmarkProduce(b *testing.B) {
	for _, partitions := range []int{1, 12, 1000} {
		b.Run(fmt.Sprint("partitions=", partitions), func(b *testing.B) {
			broker, conf := mocks.NewBroker(), sarama.NewConfig()
			defer broker.Close()
			broker.SetPartitions(topic, partitions)
			broker.Configure(conf)
			broker.Script(acknowledgeUnread)
			conf.Producer.Partitioner = sarama.NewRoundRobinPartitioner
			// Only Flush sends, so that batches are the same size on any machine.
			conf.Producer.Flush.Messages, conf.Producer.Flush.Frequency = 1<<20, 1<<40
			p, err := saramapipe.Config{Connections: 1}.NewProducer([]string{broker.Addr()}, conf)
			require.NoError(b, err)

			messages := make([]sarama.ProducerMessage, 5000)
			for i := range messages {
				messages[i] = sarama.ProducerMessage{Topic: topic, Value: make(sarama.ByteEncoder, 100)}
			}
			ctx, succeeded := b.Context(), 0
			done := func(_ *sarama.ProducerMessage, err error) {
				if err == nil {
					succeeded++
				}
			}
			b.ReportAllocs()
			b.ResetTimer()
			for sent := 0; sent < b.N; sent += len(messages) {
				for i := range min(len(messages), b.N-sent) {
					if err := p.Produce(ctx, &messages[i], done); err != nil {
						b.Fatal(err)
					}
				}
				require.NoError(b, p.Flush(ctx))
			}
			b.StopTimer()
			require.NoError(b, p.Shutdown(ctx))
			require.Equal(b, b.N, succeeded)
		})
	}
}

func acknowledgeUnread(request kmsg.Request) mocks.Reply {
	produce, ok := request.(*kmsg.ProduceRequest)
	if !ok {
		return mocks.Reply{}
	}
	response := produce.ResponseKind().(*kmsg.ProduceResponse)
	for _, t := range produce.Topics {
		acknowledged := kmsg.ProduceResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			acknowledged.Partitions = append(acknowledged.Partitions,
				kmsg.ProduceResponseTopicPartition{Partition: p.Partition, LogAppendTime: -1})
		}
		response.Topics = append(response.Topics, acknowledged)
	}
	return mocks.Reply{Response: response}
}
