package saramapipe_test

import (
	"context"
	"errors"
	"strings"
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

var errSpoilt = errors.New("spoilt")

func (f *fixture) gapless() {
	f.pipe.Ordering = saramapipe.Gapless
	f.conf.Producer.RequiredAcks = sarama.WaitForAll
	f.conf.Producer.Partitioner = sarama.NewManualPartitioner
}

// sendAll sends messages without waiting between them, and returns the error of each that has failed.
type sendAll func(msgs ...*sarama.ProducerMessage) map[*sarama.ProducerMessage]error

func (f *fixture) sendAllTo(p saramapipe.CallbackProducer) sendAll {
	return func(msgs ...*sarama.ProducerMessage) map[*sarama.ProducerMessage]error {
		failures := map[*sarama.ProducerMessage]error{}
		for _, msg := range msgs {
			require.NoError(f, p.Produce(f.Context(), msg, func(msg *sarama.ProducerMessage, err error) {
				if err != nil {
					failures[msg] = err
				}
			}))
		}
		require.NoError(f, p.Flush(f.Context()))
		return failures
	}
}

func (f *fixture) failuresIn(err error) map[*sarama.ProducerMessage]error {
	var list sarama.ProducerErrors
	if err != nil {
		require.ErrorAs(f, err, &list)
	}
	failures := map[*sarama.ProducerMessage]error{}
	for _, failure := range list {
		failures[failure.Msg] = failure.Err
	}
	return failures
}

var waysToSend = map[string]func(*fixture) (sendAll, saramapipe.Pipelined){
	"core": func(f *fixture) (sendAll, saramapipe.Pipelined) {
		p := f.producer()
		return f.sendAllTo(p), p
	},
	"core, waiting": func(f *fixture) (sendAll, saramapipe.Pipelined) {
		p := f.producer()
		return func(msgs ...*sarama.ProducerMessage) map[*sarama.ProducerMessage]error {
			return f.failuresIn(p.ProduceSync(f.Context(), msgs...))
		}, p
	},
	"async": func(f *fixture) (sendAll, saramapipe.Pipelined) {
		p := f.asyncProducer()
		return func(msgs ...*sarama.ProducerMessage) map[*sarama.ProducerMessage]error {
			failures := map[*sarama.ProducerMessage]error{}
			go func() {
				for _, msg := range msgs {
					p.Input() <- msg
				}
			}()
			for range msgs {
				select {
				case <-p.Successes():
				case failure := <-p.Errors():
					failures[failure.Msg] = failure.Err
				}
			}
			return failures
		}, p.(saramapipe.Pipelined)
	},
	"sync": func(f *fixture) (sendAll, saramapipe.Pipelined) {
		p := f.syncProducer()
		return func(msgs ...*sarama.ProducerMessage) map[*sarama.ProducerMessage]error {
			return f.failuresIn(p.SendMessages(msgs))
		}, p.(saramapipe.Pipelined)
	},
}

// requireStop checks that err names first, and returns it.
func (f *fixture) requireStop(err error, first *sarama.ProducerMessage, partition int32) saramapipe.StoppedError {
	f.Helper()
	var stop *saramapipe.StoppedError
	require.ErrorAs(f, err, &stop)
	require.Same(f, first, stop.First)
	require.Equal(f, first.Topic, stop.Topic)
	require.Equal(f, partition, stop.Partition)
	require.ErrorContains(f, err, stop.Err.Error())
	return *stop
}

// spoiltEncoder fails in Encode, or panics in Length.
type spoiltEncoder struct{ panics bool }

func (spoiltEncoder) Encode() ([]byte, error) { return nil, errSpoilt }

func (e spoiltEncoder) Length() int {
	if e.panics {
		panic(errSpoilt)
	}
	return 1
}

func TestGaplessWritesNothingBehindAFailedMessage(t *testing.T) {
	const total, bad = 20, 10
	refuse := func(code sarama.KError) func(*fixture, *sarama.ProducerMessage) {
		return func(f *fixture, _ *sarama.ProducerMessage) {
			f.conf.Producer.Flush.MaxMessages = 1
			f.on(kmsg.Produce, func(n int) mocks.Reply {
				if n == bad {
					return mocks.Reply{Delay: time.Second, Err: code}
				}
				return mocks.Reply{Delay: time.Second}
			})
		}
	}
	for name, c := range map[string]struct {
		spoil     func(*fixture, *sarama.ProducerMessage)
		cause     string
		partition int32
	}{
		"too large":     {cause: "MaxMessageBytes", spoil: func(_ *fixture, msg *sarama.ProducerMessage) { msg.Value = make(sarama.ByteEncoder, 2<<20) }},
		"encoder error": {cause: "spoilt", spoil: func(_ *fixture, msg *sarama.ProducerMessage) { msg.Value = spoiltEncoder{} }},
		"encoder panic": {cause: "spoilt", spoil: func(_ *fixture, msg *sarama.ProducerMessage) { msg.Value = spoiltEncoder{panics: true} }},
		"partitioner":   {cause: sarama.ErrInvalidPartition.Error(), partition: saramapipe.AllPartitions, spoil: func(_ *fixture, msg *sarama.ProducerMessage) { msg.Partition = -1 }},
		"full partition": {cause: "the buffer is full", spoil: func(f *fixture, msg *sarama.ProducerMessage) {
			f.on(kmsg.Produce, always(mocks.Reply{Delay: time.Second}))
			f.pipe.MaxPartitionBytes, msg.Value = 100_000, make(sarama.ByteEncoder, 100_000)
		}},
		"invalid":   {cause: sarama.ErrInvalidRecord.Error(), spoil: refuse(sarama.ErrInvalidRecord)},
		"forbidden": {cause: sarama.ErrTopicAuthorizationFailed.Error(), spoil: refuse(sarama.ErrTopicAuthorizationFailed)},
		"out of retries": {cause: sarama.ErrNotEnoughReplicas.Error(), spoil: func(f *fixture, msg *sarama.ProducerMessage) {
			f.conf.Producer.Retry.Max = 0
			refuse(sarama.ErrNotEnoughReplicas)(f, msg)
		}},
		"no sequences": {cause: sarama.ErrInvalidRecord.Error(), spoil: func(f *fixture, msg *sarama.ProducerMessage) {
			f.pipe.DisableSequencing = true
			refuse(sarama.ErrInvalidRecord)(f, msg)
		}},
	} {
		for kind, start := range waysToSend {
			t.Run(name+"/"+kind, func(t *testing.T) {
				inBubble(t, func(f *fixture) {
					f.gapless()
					f.conf.Metadata.Full = false // The first messages wait for their topic's partitions.
					f.broker.SetPartitions(topic, 2)
					msgs := numberedFrom(0, total)
					c.spoil(f, msgs[bad])
					send, p := start(f)

					failures := send(msgs...)
					f.requireLog(bad)
					require.Len(f, failures, total-bad)
					require.ErrorContains(f, failures[msgs[bad]], c.cause)
					require.NotErrorAs(f, failures[msgs[bad]], new(*saramapipe.StoppedError))
					for _, msg := range msgs[bad+1:] {
						stop := f.requireStop(failures[msg], msgs[bad], c.partition)
						require.ErrorContains(f, stop.Err, c.cause)
						require.NotErrorIs(f, failures[msg], stop.Err)
						require.NotErrorIs(f, failures[msg], saramapipe.ErrOutcomeUnknown)
					}

					time.Sleep(time.Hour)
					late, other := numbered(total), &sarama.ProducerMessage{Topic: topic, Partition: 1}
					failures = send(late, other)
					f.requireStop(failures[late], msgs[bad], c.partition)
					require.Equal(f, c.partition == saramapipe.AllPartitions, failures[other] != nil)
					troubled := p.Stats().Troubled[0]
					require.True(f, troubled.Stopped)
					require.Equal(f, c.partition, troubled.Partition)
					require.Contains(f, troubled.Reason, c.cause)

					require.NoError(f, p.Resume(f.Context(), topic, c.partition))
					require.Empty(f, send(numberedFrom(bad, total-bad)...))
					f.requireLog(total)
					for _, troubled := range p.Stats().Troubled {
						require.False(f, troubled.Stopped)
					}
				})
			})
		}
	}
}

func TestGaplessFailsWhatWasWrittenBehindAnUnknownOutcome(t *testing.T) {
	for kind, start := range waysToSend {
		t.Run(kind, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.gapless()
				f.pipe.DeliveryTimeout, f.conf.Producer.Flush.MaxMessages = time.Second, 1
				f.on(kmsg.Produce, only(1, mocks.Reply{Delay: 2 * time.Second}))
				send, p := start(f)
				msgs := numberedFrom(0, 3)
				failures := send(msgs...)
				require.Len(f, failures, 2)
				require.ErrorIs(f, failures[msgs[1]], saramapipe.ErrDeliveryTimeout)
				require.ErrorIs(f, f.requireStop(failures[msgs[2]], msgs[1], 0).Err, saramapipe.ErrOutcomeUnknown)
				require.ErrorIs(f, failures[msgs[2]], saramapipe.ErrOutcomeUnknown)
				f.requireLog(3)

				time.Sleep(time.Minute)
				require.NoError(f, p.Resume(f.Context(), topic, 0))
				require.Empty(f, send(numbered(3)))
				f.requireLog(4)
			})
		})
	}
}

func TestGaplessStopsATopicThatWasUnknown(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.gapless()
		f.conf.Metadata.AllowAutoTopicCreation = false
		p := f.producer()
		to := func(partition int32) *sarama.ProducerMessage {
			return &sarama.ProducerMessage{Topic: "new", Partition: partition}
		}
		first := to(0)
		require.ErrorIs(f, <-f.send(p, first), sarama.ErrUnknownTopicOrPartition)
		f.requireStop(<-f.send(p, to(0)), first, saramapipe.AllPartitions)
		f.broker.SetPartitions("new", 2)
		f.requireStop(<-f.send(p, to(0)), first, saramapipe.AllPartitions)
		require.NoError(f, <-f.send(p, numbered(0)))

		require.NoError(f, p.Resume(f.Context(), "new", 0))
		require.NoError(f, <-f.send(p, to(0)))
		f.requireStop(<-f.send(p, to(1)), first, saramapipe.AllPartitions)

		second := to(-1)
		require.Equal(f, sarama.ErrInvalidPartition, <-f.send(p, second))
		f.requireStop(<-f.send(p, to(0)), second, saramapipe.AllPartitions)
		require.Len(f, f.broker.Messages("new", 0), 1)
	})
}

func TestGaplessStopsBehindAMessageThatWasNotAccepted(t *testing.T) {
	for want, offer := range map[error]func(*fixture, *saramapipe.Producer, *sarama.ProducerMessage) error{
		saramapipe.ErrBufferFull: func(_ *fixture, p *saramapipe.Producer, msg *sarama.ProducerMessage) error {
			return p.TryProduce(msg, nil)
		},
		context.DeadlineExceeded: func(f *fixture, p *saramapipe.Producer, msg *sarama.ProducerMessage) error {
			ctx, cancel := context.WithTimeout(f.Context(), time.Millisecond)
			defer cancel()
			return p.Produce(ctx, msg, nil)
		},
	} {
		for _, slow := range []kmsg.Key{kmsg.Metadata, kmsg.Produce} { // The accepted message waits for its partition, or in it.
			inBubble(t, func(f *fixture) {
				f.gapless()
				f.pipe.MaxBufferedBytes, f.conf.Metadata.Full = 1, slow != kmsg.Metadata
				f.on(slow, always(mocks.Reply{Delay: 100 * time.Millisecond}))
				p := f.producer()
				accepted, refused := f.send(p, numbered(0)), numbered(1)
				require.ErrorIs(f, offer(f, p, refused), want)
				require.ErrorIs(f, f.requireStop(<-f.send(p, numbered(2)), refused, saramapipe.AllPartitions).Err, want)
				require.NoError(f, <-accepted)

				require.NoError(f, p.Resume(f.Context(), topic, saramapipe.AllPartitions))
				require.NoError(f, <-f.send(p, refused))
				f.requireLog(2)
			})
		}
	}
}

func TestResumeLetsNoEarlierMessagePass(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.gapless()
		f.conf.Metadata.Full = false
		f.on(kmsg.Metadata, always(mocks.Reply{Delay: 100 * time.Millisecond}))
		p := f.asyncProducer()
		var reader sync.WaitGroup
		reader.Go(func() {
			for range 100 {
				<-p.Errors()
			}
		})
		p.Input() <- &sarama.ProducerMessage{Topic: topic, Value: spoiltEncoder{}}
		for i := range 99 {
			p.Input() <- numbered(100 + i)
		}
		require.NoError(f, p.(saramapipe.Pipelined).Resume(f.Context(), topic, 0))
		reader.Wait()
		p.Input() <- numbered(0)
		<-p.Successes()
		f.requireLog(1)
	})
}

func TestResumeSaysWhyItCannot(t *testing.T) {
	inBubble(t, func(f *fixture) {
		require.ErrorContains(f, f.producer().Resume(f.Context(), topic, 0), "Resume needs Gapless ordering")

		f.gapless()
		f.on(kmsg.Produce, always(mocks.Reply{Delay: time.Second}))
		p := f.producer()
		require.ErrorContains(f, p.Resume(f.Context(), topic, -2), "not -2")
		require.NoError(f, p.Resume(f.Context(), "unused", 7))
		require.Empty(f, p.Stats().Topics)

		f.send(p, numbered(0))
		resumed := make(chan error)
		go func() { resumed <- p.Resume(f.Context(), topic, 0) }()
		synctest.Wait()
		f.send(p, numbered(1))
		f.send(p, &sarama.ProducerMessage{Topic: topic, Value: spoiltEncoder{}})
		require.ErrorContains(f, <-resumed, "stays stopped")

		ended, cancel := context.WithCancel(f.Context())
		cancel()
		require.ErrorIs(f, p.Resume(ended, topic, 0), context.Canceled)
		require.ErrorAs(f, <-f.send(p, numbered(3)), new(*saramapipe.StoppedError))
	})
}

func TestGaplessLeavesAPrefixAtAShutdownThatRunsOutOfTime(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.gapless()
		f.conf.Producer.Flush.MaxMessages = 1
		f.on(kmsg.Produce, only(2, mocks.Reply{Delay: time.Hour}))
		p := f.producer()
		msgs := numberedFrom(0, 20)
		var results []<-chan error
		for _, msg := range msgs {
			results = append(results, f.send(p, msg))
		}
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		require.ErrorIs(f, p.Shutdown(ctx), context.DeadlineExceeded)

		const written = 7 // two successes, and a window of five
		f.requireLog(written)
		require.NoError(f, errors.Join(<-results[0], <-results[1]))
		require.ErrorIs(f, <-results[2], sarama.ErrShuttingDown)
		for i := 3; i < len(msgs); i++ {
			err := <-results[i]
			f.requireStop(err, msgs[2], 0)
			require.Equal(f, i < written, errors.Is(err, saramapipe.ErrOutcomeUnknown), i)
		}
	})
}

func TestGaplessKeepsThePaceOfStrict(t *testing.T) {
	var waited [2]time.Duration
	for i, ordering := range []saramapipe.Ordering{saramapipe.Strict, saramapipe.Gapless} {
		inBubble(t, func(f *fixture) {
			f.gapless()
			f.pipe.Ordering = ordering
			f.on(kmsg.Produce, always(mocks.Reply{Delay: 70 * time.Millisecond}))
			p := f.producer()
			for range 500 {
				start := time.Now()
				require.NoError(f, p.Produce(f.Context(), &sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(strings.Repeat("x", 200))}, func(_ *sarama.ProducerMessage, err error) {
					assert.NoError(f, err)
					waited[i] += time.Since(start)
				}))
				time.Sleep(time.Millisecond)
			}
		})
	}
	require.InEpsilon(t, waited[0], waited[1], 0.02)
}

// No client can do better than to send the last row at once.
func TestAFlushTakesOneRoundTripHoweverTheRowsAreSpaced(t *testing.T) {
	const rows, roundTrip, learning = 200, 70 * time.Millisecond, 3
	for _, ordering := range []saramapipe.Ordering{saramapipe.Strict, saramapipe.Gapless} {
		for _, partitions := range []int{1, 12, rows} {
			for _, spread := range []time.Duration{0, 20 * time.Millisecond, 60 * time.Millisecond, 200 * time.Millisecond} {
				inBubble(t, func(f *fixture) {
					f.gapless()
					f.pipe.Ordering, f.conf.Producer.Partitioner = ordering, sarama.NewRoundRobinPartitioner
					f.broker.SetPartitions(topic, partitions)
					f.on(kmsg.Produce, always(mocks.Reply{Delay: roundTrip}))
					p := f.producer()
					for page := range learning + 2 {
						for n := range rows {
							time.Sleep(spread / rows)
							require.NoError(f, p.Produce(f.Context(), numbered(n), nil))
							synctest.Wait()
						}
						began := time.Now()
						require.NoError(f, p.Flush(f.Context()))
						if page >= learning {
							assert.Equal(f, roundTrip, time.Since(began), "%v, %d partitions, rows over %v", ordering, partitions, spread)
						}
					}
				})
			}
		}
	}
}

func TestTheMockStopsAsTheProducerDoes(t *testing.T) {
	f := newFixture(t)
	f.gapless()
	p := mocks.NewProducer(t, f.conf)
	require.ErrorContains(t, p.Resume(t.Context(), topic, 0), "Gapless")
	p.SetOrdering(saramapipe.Gapless)
	p.ExpectProduceAndSucceed().ExpectProduceAndFail(errSpoilt).ExpectProduceAndSucceed()
	send, msgs := f.sendAllTo(p), numberedFrom(0, 4)
	msgs[3].Partition = 1
	failures := send(msgs...)
	require.Len(t, failures, 2)
	require.Equal(t, errSpoilt, f.requireStop(failures[msgs[2]], msgs[1], 0).Err)

	require.NoError(t, p.Resume(t.Context(), topic, 0))
	p.ExpectProduceAndSucceed().ExpectProduceAndRefuse(saramapipe.ErrBufferFull)
	require.Empty(t, send(msgs[1]))
	require.ErrorIs(t, p.TryProduce(msgs[2], nil), saramapipe.ErrBufferFull)
	failures = send(msgs[0], msgs[3])
	f.requireStop(failures[msgs[0]], msgs[2], saramapipe.AllPartitions)
	f.requireStop(failures[msgs[3]], msgs[2], saramapipe.AllPartitions)

	require.NoError(t, p.Resume(t.Context(), topic, saramapipe.AllPartitions))
	p.ExpectProduceAndSucceed()
	require.Empty(t, send(msgs[3]))
	require.NoError(t, p.Shutdown(t.Context()))
}

func TestAGaplessAsyncProducerReportsItsResultsInOrder(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.gapless()
		p := f.asyncProducer()
		const messages = 40
		for i := range messages {
			msg := numbered(i)
			if msg.Metadata = i; i == messages/2 {
				msg.Value = spoiltEncoder{}
			}
			p.Input() <- msg
		}
		time.Sleep(time.Second)
		for i := range messages {
			synctest.Wait()
			select {
			case msg := <-p.Successes():
				require.Equal(f, i, msg.Metadata)
			case failure := <-p.Errors():
				require.Equal(f, i, failure.Msg.Metadata)
			}
		}
	})
}

func TestGaplessResultsKeepTheirOrderThroughCloseOnAFullBuffer(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.gapless()
		f.pipe.MaxBufferedBytes = 4500
		f.on(kmsg.Produce, always(mocks.Reply{Err: sarama.ErrNotEnoughReplicas}))
		p, msgs := f.asyncProducer(), numberedFrom(0, 11) // The last one finds no room.
		for _, msg := range msgs {
			p.Input() <- msg
		}
		p.AsyncClose()
		var failed []*sarama.ProducerMessage
		for failure := range p.Errors() {
			failed = append(failed, failure.Msg)
			synctest.Wait() // A slow reader lets a later result overtake.
		}
		require.Equal(f, msgs, failed)
	})
}
