package saramapipe_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/eapache/go-resiliency/breaker"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/mocks"
)

type encoderFunc func() ([]byte, error)

func (e encoderFunc) Encode() ([]byte, error) { return e() }
func (encoderFunc) Length() int               { return 1 }

type interceptorFunc func(*sarama.ProducerMessage)

func (i interceptorFunc) OnSend(msg *sarama.ProducerMessage) { i(msg) }

func TestABadMessageFailsAlone(t *testing.T) {
	cannotEncode := errors.New("cannot encode")
	for want, bad := range map[string]*sarama.ProducerMessage{
		"cannot encode":                 {Topic: topic, Value: encoderFunc(func() ([]byte, error) { return nil, cannotEncode })},
		"an Encoder panicked: oops":     {Topic: topic, Key: encoderFunc(func() ([]byte, error) { panic("oops") })},
		"MaxMessageBytes: 1036 > 1000":  {Topic: topic, Value: make(sarama.ByteEncoder, 1000)},
		"partitioner returned an inval": {Topic: topic, Partition: 1},
		"invalid topic":                 {},
		"does not exist":                {Topic: "missing"},
	} {
		t.Run(want, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.conf.Producer.MaxMessageBytes = 1000
				f.conf.Producer.Partitioner = sarama.NewManualPartitioner
				p := f.producer()
				before, failure, after := f.send(p, numbered(0)), f.send(p, bad), f.send(p, numbered(1))
				require.ErrorContains(f, <-failure, want)
				require.NoError(f, <-before)
				require.NoError(f, <-after)
				f.requireLog(2)
			})
		})
	}
}

func TestAMissingTopicHoldsUpNoOtherAndTripsTheBreaker(t *testing.T) {
	inBubble(t, func(f *fixture) {
		p := f.producer()
		require.NoError(f, <-f.send(p, numbered(0)))
		for i := range 3 {
			start := time.Now()
			missing := f.send(p, &sarama.ProducerMessage{Topic: "late"})
			require.NoError(f, <-f.send(p, numbered(i+1)))
			require.Less(f, time.Since(start), 5*time.Millisecond)
			require.ErrorIs(f, <-missing, sarama.ErrUnknownTopicOrPartition)
		}
		f.broker.SetPartitions("late", 1)
		require.Equal(f, breaker.ErrBreakerOpen, <-f.send(p, &sarama.ProducerMessage{Topic: "late"}))
		time.Sleep(10 * time.Second)
		require.NoError(f, <-f.send(p, &sarama.ProducerMessage{Topic: "late"}))
	})
}

func TestPartitionersSeeTheClientsLatestList(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Partitioner = sarama.NewRoundRobinPartitioner
		client := f.client()
		p, err := f.pipe.NewProducerFromClient(client)
		require.NoError(f, err)
		require.NoError(f, <-f.send(p, numbered(0)))

		f.broker.SetPartitions(topic, 3)
		time.Sleep(10 * time.Millisecond) // for which the lists are taken to hold
		require.NoError(f, client.RefreshMetadata(topic))
		for range 3 {
			f.send(p, numbered(0))
		}
		require.NoError(f, p.Shutdown(f.Context()))
		require.Len(f, f.broker.Messages(topic, 1), 1)
		require.Len(f, f.broker.Messages(topic, 2), 1)
	})
}

func TestInterceptorsRunOnceInOrderAndMayRedirect(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var calls []string
		f.conf.Producer.Interceptors = []sarama.ProducerInterceptor{
			interceptorFunc(func(*sarama.ProducerMessage) { calls = append(calls, "first"); panic("oops") }),
			interceptorFunc(func(msg *sarama.ProducerMessage) {
				calls = append(calls, "second")
				msg.Topic, msg.Value = topic, sarama.StringEncoder("0")
			}),
		}
		produces := f.on(kmsg.Produce, only(0, mocks.Reply{Err: sarama.ErrNotEnoughReplicas}))
		p := f.producer()
		require.NoError(f, <-f.send(p, &sarama.ProducerMessage{Topic: "elsewhere", Value: make(sarama.ByteEncoder, 2<<20)}))
		require.Equal(f, 2, produces.seen())
		require.Equal(f, []string{"first", "second"}, calls)
		require.Zero(f, p.Stats().BufferedBytes)
		f.requireLog(1)
	})
}

func TestEveryCodecAndLevelShrinksBatchesAndReadsBack(t *testing.T) {
	text := bytes.Repeat([]byte("the same words over and over, "), 10_000)
	for codec, levels := range map[sarama.CompressionCodec][]int{
		sarama.CompressionGZIP: {1, 9}, sarama.CompressionSnappy: {5}, sarama.CompressionLZ4: {5}, sarama.CompressionZSTD: {1, 9},
	} {
		for _, level := range append(levels, sarama.CompressionLevelDefault) {
			t.Run(fmt.Sprint(codec, " ", level), func(t *testing.T) {
				inBubble(t, func(f *fixture) {
					f.conf.Producer.Compression, f.conf.Producer.CompressionLevel = codec, level
					produces := f.on(kmsg.Produce, always(mocks.Reply{}))
					p := f.producer()
					for _, value := range [][]byte{text, nil, text[:50]} {
						msg := &sarama.ProducerMessage{Topic: topic, Value: sarama.ByteEncoder(value)}
						require.NoError(f, <-f.send(p, msg))
						require.Equal(f, value, f.broker.Messages(topic, 0)[msg.Offset].Value)
					}
					require.Equal(f, 3, produces.seen())
					var batch kmsg.RecordBatch
					require.NoError(f, batch.ReadFrom(produces.requests[0].(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records))
					require.EqualValues(f, codec, batch.Attributes)
					require.Less(f, len(batch.Records), len(text)/10)
				})
			})
		}
	}
}
