package saramapipe_test

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/mocks"
)

const lingerRoundTrip = 70 * time.Millisecond

// latenciesOf sends so many messages on a warm producer, to the partitions in turn. It also returns the number of requests.
func (f *fixture) latenciesOf(messages, partitions int, gap time.Duration) (latencies []time.Duration, requests int) {
	f.broker.SetPartitions(topic, partitions)
	f.conf.Producer.Partitioner = sarama.NewRoundRobinPartitioner
	f.conf.Producer.Flush.Frequency = time.Second
	produced := f.on(kmsg.Produce, always(mocks.Reply{Delay: lingerRoundTrip}))
	p := f.producer()
	for range 2 {
		latencies, requests = make([]time.Duration, messages), produced.seen()
		for i := range messages {
			sent := time.Now()
			require.NoError(f, p.Produce(f.Context(), numbered(i), func(*sarama.ProducerMessage, error) { latencies[i] = time.Since(sent) }))
			time.Sleep(gap)
		}
		time.Sleep(2 * time.Second)
		require.NoError(f, p.Flush(f.Context()))
	}
	return latencies, produced.seen() - requests
}

// sarama's second batch waits for the first one's response, and takes the tail along.
func TestTheTailOfABurstDoesNotLingerBehindTriggeredBatches(t *testing.T) {
	for _, partitions := range []int{1, 6} {
		inBubble(t, func(f *fixture) {
			f.conf.Producer.Flush.Messages = 100
			latencies, _ := f.latenciesOf(250, partitions, 200*time.Microsecond)
			for i, latency := range latencies {
				require.LessOrEqual(f, latency, 2*lingerRoundTrip, "message %d", i)
			}
		})
	}
}

func TestASteadyStreamIsSentOnlyAtItsFlushTriggers(t *testing.T) {
	for _, gap := range []time.Duration{200 * time.Microsecond, 500 * time.Microsecond, time.Millisecond} {
		inBubble(t, func(f *fixture) {
			f.conf.Producer.Flush.Messages = 100
			_, requests := f.latenciesOf(2000, 1, gap)
			require.LessOrEqual(f, requests, 20, gap)
		})
	}
}

func TestMaxMessagesEndsTheLingerOverAllPartitions(t *testing.T) {
	inBubble(t, func(f *fixture) {
		const gap = 10 * time.Millisecond
		f.conf.Producer.Flush.MaxMessages = 10
		latencies, _ := f.latenciesOf(200, 12, gap)
		for i, latency := range latencies {
			require.LessOrEqual(f, latency, 10*gap+lingerRoundTrip, "message %d", i)
		}
	})
}
