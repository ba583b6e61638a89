package saramapipe_test

import (
	"context"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

func TestBackoffFuncMayCallTheProducer(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.on(kmsg.Produce, only(0, mocks.Reply{Err: sarama.ErrNotEnoughReplicas}))
		var p *saramapipe.Producer
		f.conf.Producer.Retry.BackoffFunc = func(int, int) time.Duration {
			return time.Duration(p.Stats().BufferedMessages) * time.Minute
		}
		p = f.producer()
		began := time.Now()
		require.NoError(f, <-f.send(p, numbered(0)))
		assert.InDelta(f, time.Minute, time.Since(began), float64(time.Second))
	})
}

func TestAHangUpBeforeTheFirstRequestCostsARetry(t *testing.T) {
	inBubble(t, func(f *fixture) {
		p := f.producer()
		require.NoError(f, <-f.send(p, numbered(0)))
		f.broker.Script(func(kmsg.Request) mocks.Reply { return mocks.Reply{HangUp: true} })
		require.NoError(f, <-f.send(p, numbered(1)))
		time.Sleep(time.Second)

		// From now on each connection ends with its response to ApiVersions.
		began := time.Now()
		require.Error(f, <-f.send(p, numbered(2)))
		assert.Less(f, time.Since(began), time.Minute)
	})
}

func TestFlushDoesNotWaitForTheCallbackOfALaterMessage(t *testing.T) {
	inBubble(t, func(f *fixture) {
		held, unblock := make(chan struct{}), make(chan struct{})
		defer close(unblock)
		requests := f.on(kmsg.Produce, only(0, mocks.Reply{Until: held}))
		p := f.producer()
		f.send(p, numbered(0))
		time.Sleep(time.Second)
		f.send(p, numbered(1))
		flushed := make(chan error, 1)
		go func() { flushed <- p.Flush(context.Background()) }()
		require.Equal(f, 1, requests.seen())

		require.NoError(f, p.TryProduce(numbered(2), func(*sarama.ProducerMessage, error) { <-unblock }))
		close(held)
		select {
		case err := <-flushed:
			require.NoError(f, err)
		case <-time.After(time.Minute):
			f.Error("Flush is still waiting")
		}
		assert.Equal(f, 2, requests.seen(), "the last two share a batch")
	})
}

func TestStatsNameWhatLimitsABroker(t *testing.T) {
	for limit, setUp := range map[saramapipe.Limit]func(*fixture) mocks.Reply{
		saramapipe.LimitNone:  func(*fixture) mocks.Reply { return mocks.Reply{Delay: time.Millisecond} },
		saramapipe.LimitPrice: func(*fixture) mocks.Reply { return mocks.Reply{Delay: 20 * time.Millisecond} },
		saramapipe.LimitRetry: func(*fixture) mocks.Reply { return mocks.Reply{Err: sarama.ErrNotEnoughReplicas} },
		saramapipe.LimitWindow: func(f *fixture) mocks.Reply {
			f.pipe.MaxInFlight, f.conf.Producer.Flush.MaxMessages = 4, 1
			return mocks.Reply{Delay: 20 * time.Millisecond}
		},
		saramapipe.LimitBuffer: func(f *fixture) mocks.Reply {
			f.pipe.MaxBufferedBytes = 2000
			return mocks.Reply{Delay: 20 * time.Millisecond}
		},
		saramapipe.LimitBroker:   func(*fixture) mocks.Reply { return mocks.Reply{Delay: 10 * time.Second} },
		saramapipe.LimitThrottle: func(*fixture) mocks.Reply { return mocks.Reply{Throttle: time.Second} },
	} {
		t.Run(limit.String(), func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.on(kmsg.Produce, always(setUp(f)))
				p := f.producer()
				for i := range 1500 {
					f.send(p, numbered(i))
					time.Sleep(2 * time.Millisecond)
				}
				assert.Equal(f, []saramapipe.BrokerStats{{Broker: mocks.BrokerID, Limit: limit}}, p.Stats().Brokers)
			})
		})
	}
}

// After a slow response, a request takes only a share of the batches that are ready.
func TestALoneResendLeavesAfterASlowResponse(t *testing.T) {
	inBubble(t, func(f *fixture) {
		replies := []mocks.Reply{{Delay: time.Millisecond}, {Delay: time.Second}, {Drop: true, HangUp: true}, {}}
		f.on(kmsg.Produce, func(n int) mocks.Reply { return replies[n] })
		p := f.producer()
		for i := range 3 {
			require.NoError(f, <-f.send(p, numbered(i)))
		}
		f.requireLog(3)
	})
}
