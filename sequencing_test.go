package saramapipe_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

func TestDisableSequencingAsksForNoIDAndSendsOneBatchAtATime(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.DisableSequencing, f.conf.Producer.Flush.MaxMessages = true, 1
		const count, roundTrip = 20, time.Second
		f.broker.Script(func(request kmsg.Request) mocks.Reply {
			assert.NotEqual(f, kmsg.InitProducerID.Int16(), request.Key())
			if request.Key() == kmsg.Produce.Int16() {
				return mocks.Reply{Delay: roundTrip}
			}
			return mocks.Reply{}
		})
		p, began := f.producer(), time.Now()
		for i := range count {
			f.send(p, numbered(i))
		}
		require.NoError(f, p.Flush(f.Context()))
		f.requireLog(count)
		assert.Equal(f, count, int(time.Since(began)/roundTrip))
		assert.False(f, p.Stats().Numbered)
	})
}

func TestARefusedBatchIsSplitOnlyIfTheBrokerHasInitProducerId(t *testing.T) {
	for _, listed := range []bool{true, false} {
		t.Run(fmt.Sprint(listed), func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				versions := &kmsg.ApiVersionsResponse{Version: 3}
				for _, key := range []kmsg.Key{kmsg.Produce, kmsg.Metadata, kmsg.ApiVersions, kmsg.InitProducerID} {
					if listed || key != kmsg.InitProducerID {
						api := kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: key.Request().MaxVersion()}
						versions.ApiKeys = append(versions.ApiKeys, api)
					}
				}
				refused := false
				f.broker.Script(func(request kmsg.Request) (reply mocks.Reply) {
					if request.Key() == kmsg.ApiVersions.Int16() {
						response := *versions
						reply.Response = &response
					} else if request.Key() == kmsg.Produce.Int16() && !refused {
						refused, reply.Err = true, sarama.ErrMessageSizeTooLarge
					}
					return reply
				})
				f.conf.Producer.Flush.Messages = 2
				p := f.producer()
				for _, result := range []<-chan error{f.send(p, numbered(0)), f.send(p, numbered(1))} {
					if listed {
						require.NoError(f, <-result)
					} else {
						require.ErrorIs(f, <-result, saramapipe.ErrOutcomeUnknown)
					}
				}
			})
		})
	}
}

func TestASickPartitionDoesNotHoldUpAHealthyTopic(t *testing.T) {
	inBubble(t, func(f *fixture) {
		const sick, roundTrip = "sick", 20 * time.Millisecond
		f.broker.SetPartitions(sick, 1)
		f.broker.Script(func(request kmsg.Request) mocks.Reply {
			produce, ok := request.(*kmsg.ProduceRequest)
			if !ok {
				return mocks.Reply{}
			}
			response := &kmsg.ProduceResponse{Version: produce.Version}
			for _, t := range produce.Topics {
				partition := kmsg.NewProduceResponseTopicPartition()
				if t.Topic == sick {
					partition.ErrorCode = int16(sarama.ErrNotEnoughReplicas)
				}
				response.Topics = append(response.Topics,
					kmsg.ProduceResponseTopic{Topic: t.Topic, Partitions: []kmsg.ProduceResponseTopicPartition{partition}})
			}
			return mocks.Reply{Response: response, Delay: roundTrip}
		})
		// The sick topic gets the whole buffer's worth every two seconds.
		f.pipe.MaxBufferedBytes, f.conf.Producer.MaxMessageBytes = 2<<20, 16<<10
		p, value := f.producer(), make(sarama.ByteEncoder, 10<<10)
		var slowest time.Duration
		for i, began := 0, time.Now(); i < 1000; i++ {
			due := began.Add(time.Duration(i) * 10 * time.Millisecond)
			time.Sleep(time.Until(due))
			f.send(p, &sarama.ProducerMessage{Topic: sick, Value: value})
			require.NoError(f, p.Produce(f.Context(), numbered(i), func(_ *sarama.ProducerMessage, err error) {
				assert.NoError(f, err)
				slowest = max(slowest, time.Since(due))
			}))
		}
		require.NoError(f, p.Flush(f.Context()))
		assert.LessOrEqual(f, slowest, 2*roundTrip, "what sarama takes at worst")
	})
}

func TestGoingUnnumberedIsSaidOnce(t *testing.T) {
	inBubble(t, func(f *fixture) {
		log := f.watchLog()
		f.broker.Script(func(request kmsg.Request) (reply mocks.Reply) {
			if request.Key() == kmsg.InitProducerID.Int16() {
				reply.Err = sarama.ErrClusterAuthorizationFailed
			}
			return reply
		})
		p := f.producer()
		const count = 10
		for i := range count {
			require.NoError(f, <-f.send(p, numbered(i)))
			time.Sleep(10 * time.Minute) // past any folding of repeats
		}
		f.requireLog(count)
		assert.Equal(f, 1, strings.Count(strings.Join(log.take(), "\n"), "one batch at a time"))
	})
}
