package saramapipe_test

import (
	"context"
	"errors"
	"sync/atomic"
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

// joinLine calls Produce on a goroutine, and returns once that has come to rest.
func joinLine(ctx context.Context, p *saramapipe.Producer, msg *sarama.ProducerMessage) <-chan error {
	returned := make(chan error, 1)
	go func() { returned <- p.Produce(ctx, msg, nil) }()
	synctest.Wait()
	return returned
}

func TestSendersGetRoomInTheOrderInWhichTheyCame(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes = 1
		f.conf.Producer.Flush.Frequency = time.Hour
		f.on(kmsg.Produce, always(mocks.Reply{Delay: time.Second}))
		p, start := f.producer(), time.Now()
		impatient, giveUp := context.WithCancel(f.Context())
		var last, cancelled <-chan error
		for i := range 50 {
			if last = joinLine(f.Context(), p, numbered(i)); i == 10 {
				cancelled = joinLine(impatient, p, numbered(-1))
			}
		}
		giveUp()
		require.ErrorIs(f, <-cancelled, context.Canceled)
		require.NoError(f, <-last)
		require.Less(f, time.Since(start), time.Minute, "nothing lingers while a sender waits")

		time.Sleep(time.Minute)
		f.requireLog(49) // The last one lingers, since nobody waits any more.
		require.NoError(f, p.Flush(f.Context()))
		f.requireLog(50)
		require.Zero(f, p.Stats().BufferedBytes)
	})
}

func TestAnInterceptorThatShrinksAMessageMakesRoom(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes = 10_000
		f.conf.Producer.Interceptors = []sarama.ProducerInterceptor{interceptorFunc(func(msg *sarama.ProducerMessage) {
			if msg.Key != nil {
				time.Sleep(time.Second)
				msg.Key = nil
			}
		})}
		f.on(kmsg.Produce, always(mocks.Reply{Delay: 10 * time.Second}))
		p, start := f.producer(), time.Now()
		joinLine(f.Context(), p, &sarama.ProducerMessage{Topic: topic, Key: make(sarama.ByteEncoder, 10_000)})
		require.NoError(f, <-joinLine(f.Context(), p, numbered(0)))
		require.Equal(f, time.Second, time.Since(start))
	})
}

func TestSendMessageKeepsItsPlaceInLineThroughClose(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes = 1
		f.on(kmsg.Produce, always(mocks.Reply{Delay: time.Second}))
		p, msgs := f.syncProducer(), numberedFrom(0, 10)
		msgs[2].Value = encoderFunc(func() ([]byte, error) { return []byte("2"), nil })
		results := make([]chan error, len(msgs))
		for i, msg := range msgs {
			results[i] = make(chan error, 1)
			go func() {
				_, _, err := p.SendMessage(msg)
				results[i] <- err
			}()
			synctest.Wait()
		}
		for _, result := range results[:5] {
			require.Equal(f, 1, p.(saramapipe.Pipelined).Stats().BufferedMessages)
			require.NoError(f, <-result)
			synctest.Wait()
		}
		closed := make(chan error)
		go func() { closed <- p.Close() }()
		synctest.Wait()
		_, _, err := p.SendMessage(numberedFrom(10, 1)[0])
		require.Equal(f, sarama.ErrShuttingDown, err)
		late := numberedFrom(10, 1)
		require.Equal(f, sarama.ProducerErrors{{Msg: late[0], Err: sarama.ErrShuttingDown}}, p.SendMessages(late))
		require.NoError(f, <-closed)
		for _, result := range results[5:] {
			require.NoError(f, <-result)
		}
		f.requireLog(10)
	})
}

func TestCloseLetsSendMessagesFinish(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes = 1
		f.on(kmsg.Produce, always(mocks.Reply{Delay: time.Second}))
		p, sent := f.syncProducer(), make(chan error, 1)
		go func() { sent <- p.SendMessages(numberedFrom(0, 10)) }()
		synctest.Wait()
		require.NoError(f, p.Close())
		require.NoError(f, <-sent)
		f.requireLog(10)
	})
}

func TestShutdownEndsTheCallsInLineWithItsContext(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes = 1
		f.on(kmsg.Produce, always(mocks.Reply{Drop: true}))
		p, sent := f.syncProducer(), make(chan error, 1)
		go func() { sent <- p.SendMessages(numberedFrom(0, 10)) }()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		began := time.Now()
		require.Equal(f, context.DeadlineExceeded, p.(saramapipe.Pipelined).Shutdown(ctx))
		var failures sarama.ProducerErrors
		require.ErrorAs(f, <-sent, &failures)
		require.Len(f, failures, 10)
		require.ErrorIs(f, failures[9].Err, sarama.ErrShuttingDown)
		require.Equal(f, time.Second, time.Since(began))
	})
}

// The first buffer's worth fails after its retries, and each further one after a single attempt.
func TestCloseGivesTheCallsInLineOneRetryBudget(t *testing.T) {
	const buffers = 20 // Each takes ten messages.
	for name, c := range map[string]struct {
		reply   mocks.Reply
		retries int
		attempt time.Duration
	}{
		"refused":            {mocks.Reply{Err: sarama.ErrNotEnoughReplicas}, 20, time.Second},
		"silent":             {mocks.Reply{Drop: true}, 3, 31 * time.Second},
		"silent, no retries": {mocks.Reply{Drop: true}, 0, 31 * time.Second},
	} {
		inBubble(t, func(f *fixture) {
			f.pipe.MaxBufferedBytes = 4500
			f.conf.Producer.Retry.Max, f.conf.Producer.Retry.Backoff = c.retries, time.Second
			f.on(kmsg.Produce, always(c.reply))
			p, sent := f.syncProducer(), make(chan error, 1)
			go func() { sent <- p.SendMessages(numberedFrom(0, 10*buffers)) }()
			synctest.Wait()
			began := time.Now()
			require.NoError(f, p.Close())
			require.Len(f, <-sent, 10*buffers, name)
			require.LessOrEqual(f, time.Since(began), time.Duration(c.retries+buffers)*c.attempt, name)
		})
	}
}

func TestCloseLetsSendMessagesOutlastAFewFailures(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes, f.conf.Producer.Retry.Max, f.conf.Producer.Flush.MaxMessages = 4500, 0, 1
		f.pipe.DisableSequencing = true // so that a failure takes no other record along
		f.on(kmsg.Produce, func(n int) mocks.Reply {
			if n%2 == 0 {
				return mocks.Reply{Err: sarama.ErrInvalidRecord, Delay: time.Second}
			}
			return mocks.Reply{Delay: time.Second}
		})
		p, sent := f.syncProducer(), make(chan error, 1)
		go func() { sent <- p.SendMessages(numberedFrom(0, 200)) }()
		synctest.Wait()
		require.NoError(f, p.Close())
		require.Len(f, <-sent, 100)
	})
}

// heldPartitioner takes the last partition. It counts its calls for a message with a key, and keeps
// that until it is released.
type heldPartitioner struct {
	calls   *atomic.Int64
	release <-chan struct{}
	err     error // for that message
}

func (heldPartitioner) RequiresConsistency() bool { return false }

func (h heldPartitioner) Partition(msg *sarama.ProducerMessage, count int32) (int32, error) {
	if msg.Key == nil {
		return count - 1, nil
	}
	h.calls.Add(1)
	if <-h.release; h.err != nil {
		return -1, h.err
	}
	return count - 1, nil
}

func TestAMessageKeepsItsRoomWhileItsPartitionerRuns(t *testing.T) {
	for _, outcome := range []error{nil, errors.New("no partition")} {
		for _, ordering := range []saramapipe.Ordering{saramapipe.Strict, saramapipe.Gapless} {
			inBubble(t, func(f *fixture) {
				calls, release := new(atomic.Int64), make(chan struct{})
				f.conf.Producer.Partitioner = func(string) sarama.Partitioner { return heldPartitioner{calls, release, outcome} }
				f.conf.Producer.RequiredAcks, f.pipe.Ordering, f.pipe.MaxBufferedBytes = sarama.WaitForAll, ordering, 10_000
				f.broker.SetPartitions("other", 1)
				p := f.producer()
				require.NoError(f, <-f.send(p, numbered(0)))
				f.on(kmsg.Produce, always(mocks.Reply{Delay: time.Second}))

				held, result := numbered(1), make(chan error, 1)
				held.Key = sarama.StringEncoder("key")
				go func() {
					assert.NoError(f, p.Produce(f.Context(), held, func(_ *sarama.ProducerMessage, err error) { result <- err }))
				}()
				synctest.Wait()
				f.send(p, &sarama.ProducerMessage{Topic: "other", Value: make(sarama.ByteEncoder, 10_000)})
				assert.Equal(f, 2, p.Stats().BufferedMessages)
				close(release)

				require.ErrorIs(f, <-result, outcome)
				require.EqualValues(f, 1, calls.Load())
			})
		}
	}
}

func TestAFullBufferRefusesAMessageBeforeItsPartitionerRuns(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Partitioner, f.pipe.MaxBufferedBytes = sarama.NewRoundRobinPartitioner, 10_000
		p := f.producer()
		require.NoError(f, <-f.send(p, numbered(0)))
		f.on(kmsg.Produce, always(mocks.Reply{Delay: time.Second}))
		f.send(p, &sarama.ProducerMessage{Topic: topic, Value: make(sarama.ByteEncoder, 10_000)})

		refused := &sarama.ProducerMessage{Topic: topic, Partition: 7}
		require.ErrorIs(f, p.TryProduce(refused, nil), saramapipe.ErrBufferFull)
		require.EqualValues(f, 7, refused.Partition)
	})
}

func TestAMessageInLineChoosesAmongThePartitionsOfItsTurn(t *testing.T) {
	inBubble(t, func(f *fixture) {
		c := newStickyCluster(f, 3, 0)
		f.conf.Producer.Partitioner = func(string) sarama.Partitioner { return heldPartitioner{} }
		f.conf.Metadata.RefreshFrequency, f.pipe.MaxBufferedBytes = time.Second, 10_000
		p := f.producer()
		require.NoError(f, <-f.send(p, numbered(0)))
		large := &sarama.ProducerMessage{Topic: "other", Value: make(sarama.ByteEncoder, 10_000)}
		require.NoError(f, p.Produce(f.Context(), large, func(*sarama.ProducerMessage, error) { time.Sleep(time.Minute) }))

		held, result := &sarama.ProducerMessage{Topic: topic, Partition: 7}, make(chan error, 1)
		go func() {
			assert.NoError(f, p.Produce(f.Context(), held, func(_ *sarama.ProducerMessage, err error) { result <- err }))
		}()
		synctest.Wait()
		assert.EqualValues(f, 7, held.Partition, "it may yet be refused")
		c.change(func() { c.leaderless = 2 })

		require.NoError(f, <-result)
		require.EqualValues(f, 1, held.Partition)
	})
}

func TestResultsThatWereReceivedLeaveRoomWhileTheNextOneWaits(t *testing.T) {
	for _, limit := range []int{8 << 10, 64 << 10, 2 << 20} {
		inBubble(t, func(f *fixture) {
			f.pipe.MaxBufferedBytes, f.conf.Producer.Flush.Frequency = limit, 10*time.Millisecond
			p := f.asyncProducer()
			outstanding := limit / (numbered(0).ByteSize(2) + 448 + 4) // which leaves room for longer numbers
			for i := range 3 * outstanding {
				if i >= outstanding {
					<-p.Successes()
				}
				select {
				case p.Input() <- numbered(i):
				case <-time.After(time.Hour):
					require.Fail(f, "Input blocks", "at message %d, with a limit of %d", i, limit)
				}
			}
		})
	}
}

func TestCloseDeliversWhatWaitsBehindAFailingTopic(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes = 4500
		f.broker.SetPartitions("failing", 1)
		f.broker.Script(func(r kmsg.Request) (reply mocks.Reply) {
			if produce, ok := r.(*kmsg.ProduceRequest); ok && produce.Topics[0].Topic == "failing" {
				reply.Err = sarama.ErrNotEnoughReplicas
			}
			return reply
		})
		msgs := numberedFrom(0, 201)
		for _, msg := range msgs[:200] {
			msg.Topic = "failing"
		}
		p, sent := f.syncProducer(), make(chan error, 1)
		go func() { sent <- p.SendMessages(msgs) }()
		synctest.Wait()
		require.NoError(f, p.Close())
		<-sent
		require.Len(f, f.broker.Messages(topic, 0), 1)
	})
}
