package saramapipe_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

func (f *fixture) producer() *saramapipe.Producer {
	p, err := f.pipe.NewProducer(f.addrs(), f.conf)
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, p.Shutdown(context.Background())) })
	return p
}

// send returns the channel on which the message's result will come.
func (f *fixture) send(p *saramapipe.Producer, msg *sarama.ProducerMessage) <-chan error {
	result := make(chan error, 1)
	require.NoError(f, p.Produce(f.Context(), msg, func(got *sarama.ProducerMessage, err error) {
		assert.Same(f, msg, got)
		result <- err
	}))
	return result
}

func TestASteadyStreamCostsAboutOneRoundTripPerRecord(t *testing.T) {
	const roundTrip = 70 * time.Millisecond
	// The gap between requests: a fifth of the round trip since the mock cannot be read, the cap on a request's price, and sarama's.
	for prefer, gap := range map[saramapipe.Preference]time.Duration{
		saramapipe.LowLatency: roundTrip / 5, saramapipe.Balanced: roundTrip / 4, saramapipe.LowCost: roundTrip,
	} {
		inBubble(t, func(f *fixture) {
			f.pipe.Prefer = prefer
			f.on(kmsg.Produce, always(mocks.Reply{Delay: roundTrip}))
			p := f.producer()
			var latencies []time.Duration
			for i := range 3000 {
				start := time.Now()
				require.NoError(f, p.Produce(f.Context(), numbered(i), func(_ *sarama.ProducerMessage, err error) {
					assert.NoError(f, err)
					latencies = append(latencies, time.Since(start))
				}))
				time.Sleep(time.Millisecond)
			}
			require.NoError(f, p.Flush(f.Context()))
			f.requireLog(3000)
			// The pace needs its first second to rise.
			require.InDelta(f, roundTrip+gap, slices.Max(latencies[1000:]), float64(time.Millisecond))
		})
	}
}

func TestMaxRequestRateSpacesRequests(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxRequestRate = 10
		p, start := f.producer(), time.Now()
		for i := range 21 {
			require.NoError(f, <-f.send(p, numbered(i)))
		}
		require.InDelta(f, 2*time.Second, time.Since(start), float64(10*time.Millisecond))
	})
}

func TestAThrottleIsObeyedWhateverTheVersion(t *testing.T) {
	for _, version := range []sarama.KafkaVersion{sarama.V1_1_0_0, sarama.V2_0_0_0} {
		inBubble(t, func(f *fixture) {
			f.conf.Version = version
			f.on(kmsg.Produce, always(mocks.Reply{Throttle: time.Second}))
			p := f.producer()
			require.NoError(f, <-f.send(p, numbered(0)))
			start := time.Now()
			require.NoError(f, <-f.send(p, numbered(1)))
			assert.Equal(f, time.Second, time.Since(start), version)
			assert.Equal(f, saramapipe.LimitThrottle, p.Stats().Brokers[0].Limit, version)
		})
	}
}

func TestAFullBufferBlocksUntilResultsAreTaken(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes = 10_000
		p := f.producer()
		release := make(chan struct{})
		slowReader := func(*sarama.ProducerMessage, error) { <-release }
		accepted := 0
		for ; p.TryProduce(numbered(accepted), slowReader) == nil; accepted++ {
			synctest.Wait()
		}
		require.ErrorIs(f, p.TryProduce(numbered(-1), nil), saramapipe.ErrBufferFull)
		require.InDelta(f, 10_300, p.Stats().BufferedBytes, 300)

		ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
		defer cancel()
		require.ErrorIs(f, p.Produce(ctx, numbered(-1), nil), context.DeadlineExceeded)

		time.AfterFunc(time.Second, func() { close(release) })
		require.NoError(f, <-f.send(p, numbered(accepted)))
		f.requireLog(accepted + 1)
		synctest.Wait()
		require.Zero(f, p.Stats().BufferedBytes)
	})
}

func TestAFullBufferEndsTheLinger(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes = 5_000
		f.conf.Producer.Flush.Messages = 1000
		p := f.producer()
		for i := range 100 {
			f.send(p, numbered(i))
		}
		require.NoError(f, p.Flush(f.Context()))
		f.requireLog(100)
	})
}

func TestFlushWaitsForEarlierMessagesOnly(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Flush.Frequency = time.Hour
		f.on(kmsg.Produce, always(mocks.Reply{Delay: time.Second}))
		p, start := f.producer(), time.Now()
		earlier := f.send(p, numbered(0))
		time.AfterFunc(900*time.Millisecond, func() { assert.NoError(f, p.TryProduce(numbered(1), nil)) })
		require.NoError(f, p.Flush(f.Context()))
		require.Len(f, earlier, 1)
		require.Less(f, time.Since(start), 1500*time.Millisecond)
		require.Equal(f, 1, p.Stats().BufferedMessages)
	})
}

func TestACallbackMayProduceAgain(t *testing.T) {
	inBubble(t, func(f *fixture) {
		p, finished := f.producer(), make(chan struct{})
		var chain func(*sarama.ProducerMessage, error)
		chain = func(msg *sarama.ProducerMessage, err error) {
			if assert.NoError(f, err) && msg.Offset < 9 {
				assert.NoError(f, p.TryProduce(numbered(int(msg.Offset)+1), chain))
				return
			}
			close(finished)
		}
		require.NoError(f, p.TryProduce(numbered(0), chain))
		<-finished
		f.requireLog(10)
	})
}

func TestALostAnswerIsMendedWithoutADuplicate(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.on(kmsg.Produce, only(1, mocks.Reply{Drop: true, HangUp: true}))
		p := f.producer()
		for i := range 3 {
			msg := numbered(i)
			require.NoError(f, <-f.send(p, msg))
			require.EqualValues(f, i, msg.Offset)
			require.Zero(f, msg.Timestamp)
		}
		f.requireLog(3)
		stats := p.Stats()
		require.EqualValues(f, 1, stats.Retries)
		require.EqualValues(f, 1, stats.Connections[0].Reconnects)
	})
}

func TestUnknownAndNotWrittenAreToldApart(t *testing.T) {
	for name, c := range map[string]struct {
		reply   mocks.Reply
		cause   error
		unknown bool
	}{
		"refused":   {mocks.Reply{Err: sarama.ErrNotEnoughReplicas}, sarama.ErrNotEnoughReplicas, false},
		"timed out": {mocks.Reply{Err: sarama.ErrRequestTimedOut}, sarama.ErrRequestTimedOut, true},
		"hung up":   {mocks.Reply{Drop: true, HangUp: true}, io.EOF, true},
		"left out":  {mocks.Reply{Response: kmsg.NewPtrProduceResponse()}, sarama.ErrIncompleteResponse, true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				produces := f.on(kmsg.Produce, always(c.reply))
				err := <-f.send(f.producer(), numbered(0))
				require.ErrorIs(f, err, c.cause)
				require.Equal(f, c.unknown, errors.Is(err, saramapipe.ErrOutcomeUnknown))
				require.Equal(f, f.conf.Producer.Retry.Max+1, produces.seen())

				_, _, err = f.syncProducer().SendMessage(numbered(0))
				require.Equal(f, c.cause, err, "sarama's users compare with ==")
			})
		})
	}
}

func TestBackoffFuncPacesTheRetries(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Retry.BackoffFunc = func(retry, limit int) time.Duration {
			assert.Equal(f, 3, limit)
			return time.Duration(retry) * time.Second
		}
		f.on(kmsg.Produce, always(mocks.Reply{Err: sarama.ErrNotEnoughReplicas}))
		start := time.Now()
		require.Error(f, <-f.send(f.producer(), numbered(0)))
		require.Equal(f, (1+2+3)*time.Second, time.Since(start))
	})
}

func TestDeliveryTimeoutHoldsWhereverTheMessageWaits(t *testing.T) {
	for name, c := range map[string]struct {
		topic   string
		reply   mocks.Reply
		unknown bool
	}{
		"for its topic":   {topic: "missing"},
		"between retries": {topic: topic, reply: mocks.Reply{Err: sarama.ErrNotEnoughReplicas}},
		"on the wire":     {topic: topic, reply: mocks.Reply{Drop: true}, unknown: true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.pipe.DeliveryTimeout = 250 * time.Millisecond
				f.on(kmsg.Produce, always(c.reply))
				p, start := f.producer(), time.Now()
				err := <-f.send(p, &sarama.ProducerMessage{Topic: c.topic})
				require.ErrorIs(f, err, saramapipe.ErrDeliveryTimeout)
				require.Equal(f, c.unknown, errors.Is(err, saramapipe.ErrOutcomeUnknown))
				require.Equal(f, 250*time.Millisecond, time.Since(start))
			})
		})
	}
}

func TestShutdownEndsWithItsContextAndCanBeRepeated(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.on(kmsg.Produce, always(mocks.Reply{Drop: true}))
		p := f.producer()
		sent := f.send(p, numbered(0))
		synctest.Wait()
		queued, unpartitioned := f.send(p, numbered(1)), f.send(p, &sarama.ProducerMessage{Topic: "missing"})

		ctx, cancel := context.WithTimeout(f.Context(), 100*time.Millisecond)
		defer cancel()
		start := time.Now()
		require.ErrorIs(f, p.Shutdown(ctx), context.DeadlineExceeded)
		require.Equal(f, 100*time.Millisecond, time.Since(start))
		synctest.Wait()
		require.Zero(f, f.broker.Connections())

		require.ErrorIs(f, <-sent, saramapipe.ErrOutcomeUnknown)
		require.Equal(f, sarama.ErrShuttingDown, <-queued)
		require.Equal(f, sarama.ErrShuttingDown, <-unpartitioned)
		require.Equal(f, sarama.ErrShuttingDown, p.Produce(f.Context(), numbered(2), nil))
		require.NoError(f, p.Shutdown(f.Context()))
	})
}

func TestShutdownReleasesBlockedSenders(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes = 1
		f.on(kmsg.Produce, always(mocks.Reply{Delay: time.Second}))
		p := f.producer()
		first := f.send(p, numbered(0))
		var senders sync.WaitGroup
		for range 5 {
			senders.Go(func() { assert.Equal(f, sarama.ErrShuttingDown, p.Produce(f.Context(), numbered(-1), nil)) })
		}
		synctest.Wait()
		require.NoError(f, p.Shutdown(f.Context()))
		senders.Wait()
		require.NoError(f, <-first)
		f.requireLog(1)
	})
}

func TestAMissingProducerIDDelaysTheFirstSendByASecondAtMost(t *testing.T) {
	for name, c := range map[string]struct {
		reply mocks.Reply
		wait  time.Duration
	}{
		"refused": {mocks.Reply{Err: sarama.ErrClusterAuthorizationFailed}, 0},
		"ignored": {mocks.Reply{Drop: true}, time.Second},
		"hung up": {mocks.Reply{Drop: true, HangUp: true}, 75 * time.Millisecond}, // two backoffs
		"loading": {mocks.Reply{Err: sarama.ErrOffsetsLoadInProgress}, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.on(kmsg.InitProducerID, always(c.reply))
				start := time.Now()
				p := f.producer()
				require.NoError(f, <-f.send(p, numbered(0)))
				require.InDelta(f, c.wait, time.Since(start), float64(15*time.Millisecond), "within their jitter")
				require.False(f, p.Stats().Numbered)

				f.broker.Script(nil)
				time.Sleep(3 * time.Minute)
				require.True(f, p.Stats().Numbered)
				require.NoError(f, <-f.send(p, numbered(1)))
				f.requireLog(2)
			})
		})
	}
}

func TestAnIdempotentProducerNeedsItsID(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.idempotent()
		f.on(kmsg.InitProducerID, always(mocks.Reply{Err: sarama.ErrClusterAuthorizationFailed}))
		_, err := f.pipe.NewProducer(f.addrs(), f.conf)
		require.Equal(f, sarama.ErrClusterAuthorizationFailed, err)
		synctest.Wait()
		require.Zero(f, f.broker.Connections())

		f.on(kmsg.InitProducerID, only(0, mocks.Reply{Err: sarama.ErrOffsetsLoadInProgress}))
		require.True(f, f.producer().Stats().Numbered)
	})
}

func TestTheUsersClientIsLeftOpen(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Metadata.Full = false // Then the client knows no broker yet.
		client := f.client()
		p, err := f.pipe.NewProducerFromClient(client)
		require.NoError(f, err)
		require.NoError(f, <-f.send(p, numbered(0)))
		require.NoError(f, p.Shutdown(f.Context()))
		require.NoError(f, client.RefreshMetadata(topic))
	})
}
