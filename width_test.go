//go:build unix

package saramapipe_test

import (
	"fmt"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

func goroutinesCreated() metrics.Value {
	sample := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
	metrics.Read(sample)
	return sample[0].Value
}

func TestRecordsForManyTopicsStartNoGoroutines(t *testing.T) {
	if goroutinesCreated().Kind() == metrics.KindBad {
		t.Skip("the runtime counts the goroutines that it creates only from Go 1.26 on")
	}
	const topics = 1000
	for _, onClient := range []bool{false, true} {
		inBubble(t, func(f *fixture) {
			for i := range topics {
				f.broker.SetPartitions(fmt.Sprint(topic, i), 1)
			}
			f.conf.Producer.Flush.Frequency = time.Hour // The broker would start some for each request.
			var p *saramapipe.Producer
			var err error
			if onClient {
				p, err = f.pipe.NewProducerFromClient(f.client())
			} else {
				p, err = f.pipe.NewProducer(f.addrs(), f.conf)
			}
			require.NoError(f, err)
			round := func() {
				for i := range topics {
					require.NoError(f, p.Produce(f.Context(), &sarama.ProducerMessage{Topic: fmt.Sprint(topic, i)}, nil))
				}
				time.Sleep(time.Second)
			}
			round()
			before := goroutinesCreated().Uint64()
			for range 5 {
				round()
			}
			assert.Less(f, goroutinesCreated().Uint64()-before, uint64(topics/10))
			require.NoError(f, p.Shutdown(f.Context()))
		})
	}
}

// BenchmarkWidth compares many topics with one topic of as many partitions, and with sarama.
func BenchmarkWidth(b *testing.B) {
	for _, c := range []struct{ topics, partitions, brokers int }{{1000, 1, 1}, {200, 6, 3}, {50, 100, 100}} {
		for _, side := range []string{"ours", "ours-on-a-client", "ours-one-topic", "sarama"} {
			b.Run(fmt.Sprintf("%dx%d-on-%d/%s", c.topics, c.partitions, c.brokers, side), func(b *testing.B) {
				topics, partitions := c.topics, c.partitions
				if side == "ours-one-topic" {
					topics, partitions = 1, topics*partitions
				}
				r := newRig(b, topics, 1, 50_000)
				r.pipe.Enable = side != "sarama"
				metadata := spreadOver(c.brokers, topics, partitions)
				r.conf.Net.Proxy.Dialer.(*mocks.Broker).Script(func(request kmsg.Request) mocks.Reply {
					if request.Key() == kmsg.Metadata.Int16() {
						response := *metadata
						return mocks.Reply{Response: &response}
					}
					return acknowledgeUnread(request)
				})

				var p sarama.AsyncProducer
				var err error
				if side == "ours-on-a-client" {
					client, clientErr := sarama.NewClient(r.addrs, r.conf)
					require.NoError(b, clientErr)
					defer func() { require.NoError(b, client.Close()) }()
					p, err = r.pipe.NewAsyncProducerFromClient(client)
				} else {
					p, err = r.pipe.NewAsyncProducer(r.addrs, r.conf)
				}
				require.NoError(b, err)
				r.measureRounds(b, throughChannels(p.Input(), p.Successes()))
				require.NoError(b, p.Close())
			})
		}
	}
}
