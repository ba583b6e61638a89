package saramapipe_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

type partitionerFunc func(*sarama.ProducerMessage) int32

func (p partitionerFunc) Partition(msg *sarama.ProducerMessage, _ int32) (int32, error) {
	return p(msg), nil
}
func (partitionerFunc) RequiresConsistency() bool { return true }

func (f *fixture) partitionBy(p partitionerFunc) {
	f.conf.Producer.Partitioner = func(string) sarama.Partitioner { return p }
}

func numberedFrom(first, count int) (msgs []*sarama.ProducerMessage) {
	for i := range count {
		msgs = append(msgs, numbered(first+i))
	}
	return msgs
}

func TestSendMessagesKeepsOrderAndPlacesAcrossBurstsAndAFullBuffer(t *testing.T) {
	for _, limit := range []int{0, 100_000} {
		inBubble(t, func(f *fixture) {
			f.pipe.MaxBufferedBytes = limit
			msgs := numberedFrom(0, 3000)
			msgs[1500].Value = encoderFunc(func() ([]byte, error) { return []byte("1500"), nil })
			tooLarge := &sarama.ProducerMessage{Topic: topic, Value: make(sarama.ByteEncoder, 2<<20)}
			all := slices.Insert(slices.Insert(slices.Clone(msgs), 2500, nil, tooLarge), 10, tooLarge)

			var failures sarama.ProducerErrors
			require.ErrorAs(f, f.syncProducer().SendMessages(all), &failures)
			require.Len(f, failures, 3)
			require.Equal(f, []*sarama.ProducerMessage{tooLarge, nil, tooLarge}, []*sarama.ProducerMessage{failures[0].Msg, failures[1].Msg, failures[2].Msg})
			f.requireLog(len(msgs))
			for i, msg := range msgs {
				require.EqualValues(f, i, msg.Offset)
			}
		})
	}
}

func TestARecordThatWaitsForALookupDoesNotOvertakeItsBurst(t *testing.T) {
	inBubble(t, func(f *fixture) {
		const other = "other"
		f.broker.SetPartitions(other, 1)
		f.partitionBy(func(msg *sarama.ProducerMessage) int32 {
			if msg.Topic == other {
				synctest.Wait() // The lookup ends while the burst is under way.
			}
			return msg.Partition
		})
		p := f.syncProducer()
		require.NoError(f, p.SendMessages(numberedFrom(0, 1)))
		f.broker.SetPartitions(topic, 2)
		beyond := &sarama.ProducerMessage{Topic: topic, Partition: 1}
		require.NoError(f, p.SendMessages([]*sarama.ProducerMessage{numbered(1), beyond, numbered(2), {Topic: other}}))
		f.requireLog(3)
	})
}

func TestTheUsersCodeHoldsUpNoEarlierMessage(t *testing.T) {
	for name, install := range map[string]func(f *fixture, last *sarama.ProducerMessage, check func()){
		"interceptor": func(f *fixture, last *sarama.ProducerMessage, check func()) {
			f.conf.Producer.Interceptors = []sarama.ProducerInterceptor{interceptorFunc(func(msg *sarama.ProducerMessage) {
				if msg == last {
					check()
				}
			})}
		},
		"encoder": func(_ *fixture, last *sarama.ProducerMessage, check func()) {
			last.Key = encoderFunc(func() ([]byte, error) { check(); return nil, nil })
		},
		"slow partitioner": func(f *fixture, last *sarama.ProducerMessage, check func()) {
			f.partitionBy(func(msg *sarama.ProducerMessage) int32 {
				if time.Sleep(2 * time.Millisecond); msg == last {
					check()
				}
				return 0
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				msgs, logged := numberedFrom(1, 3), 0
				install(f, msgs[2], func() {
					time.Sleep(time.Second)
					logged = len(f.broker.Messages(topic, 0))
				})
				p := f.syncProducer()
				require.NoError(f, p.SendMessages(numberedFrom(0, 1)))
				require.NoError(f, p.SendMessages(msgs))
				require.Equal(f, 3, logged)
			})
		})
	}
}

func TestInputTakesOneMessageBeyondAFullBufferHoweverManySendersWait(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes = 10_000
		f.on(kmsg.Produce, always(mocks.Reply{Delay: time.Second}))
		p := f.asyncProducer()
		var taken atomic.Int64
		var senders sync.WaitGroup
		for i := range 200 {
			senders.Go(func() {
				p.Input() <- numbered(i)
				taken.Add(1)
			})
		}
		seen := map[string]bool{}
		for len(seen) < 200 {
			synctest.Wait()
			stats := p.(saramapipe.Pipelined).Stats()
			require.LessOrEqual(f, int(taken.Load()), len(seen)+stats.BufferedMessages+1)
			require.Less(f, stats.BufferedBytes, 10_000+1000)
			seen[fmt.Sprint((<-p.Successes()).Value)] = true
		}
		senders.Wait()
	})
}

func TestInputTakesWhatFitsWhileAnEarlierMessageIsPartitioned(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes = 10_000
		msgs, resume := numberedFrom(0, 100), make(chan struct{})
		f.partitionBy(func(msg *sarama.ProducerMessage) int32 {
			if msg == msgs[1] {
				<-resume
			}
			return 0
		})
		p := f.asyncProducer()
		p.Input() <- msgs[0]
		<-p.Successes()
		p.Input() <- msgs[1]
		synctest.Wait()

		var taken atomic.Int64
		go func() {
			for _, msg := range msgs[2:] {
				p.Input() <- msg
				taken.Add(1)
			}
		}()
		synctest.Wait()
		early, fit := taken.Load(), f.pipe.MaxBufferedBytes/p.(saramapipe.Pipelined).Stats().BufferedBytes
		close(resume)
		for _, msg := range msgs[1:] {
			require.Same(f, msg, <-p.Successes())
		}
		require.InDelta(f, fit-1, early, 1)
	})
}

func TestMessagesSentBetweenTransactionsStayOutOfTheNext(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.transactional(1, nil)
		f.conf.Producer.Return.Successes = false
		p, err := f.pipe.NewAsyncProducer(f.addrs(), f.conf)
		require.NoError(f, err)
		go func() {
			for range p.Errors() {
				time.Sleep(time.Millisecond)
			}
		}()
		require.NoError(f, p.BeginTxn())
		p.Input() <- numbered(0)
		require.NoError(f, p.CommitTxn())
		for _, msg := range numberedFrom(1, 100) {
			p.Input() <- msg
		}
		synctest.Wait() // As with sarama, the very last one races with BeginTxn.
		require.NoError(f, p.BeginTxn())
		require.NoError(f, p.CommitTxn())
		require.NoError(f, p.Close())
		f.requireLog(1)
	})
}

func TestAPartitionerThatTurnsSlowExpiresNoneOfItsBurst(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.DeliveryTimeout = time.Second
		calls := 0
		f.partitionBy(func(*sarama.ProducerMessage) int32 {
			if calls++; calls > 600 {
				time.Sleep(10 * time.Millisecond)
			}
			return 0
		})
		p := f.syncProducer()
		require.NoError(f, p.SendMessages(numberedFrom(0, 1)))
		require.NoError(f, p.SendMessages(numberedFrom(1, 1000)))
	})
}

func TestACallbackThatPanicsCostsTheOthersOfItsBatchNothing(t *testing.T) {
	var handled []any
	sarama.PanicHandler = func(value any) { handled = append(handled, value) }
	t.Cleanup(func() { sarama.PanicHandler = nil })
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Flush.Frequency = time.Hour
		p := f.producer()
		require.NoError(f, p.Produce(f.Context(), numbered(0), nil))
		require.NoError(f, p.Flush(f.Context()))
		var called []int64
		for _, msg := range numberedFrom(1, 4) {
			require.NoError(f, p.Produce(f.Context(), msg, func(msg *sarama.ProducerMessage, _ error) {
				if called = append(called, msg.Offset); msg.Offset%2 == 0 {
					panic(msg.Offset)
				}
			}))
		}
		require.NoError(f, p.Flush(f.Context()))
		require.Equal(f, []int64{1, 2, 3, 4}, called)
		require.Equal(f, []any{int64(2), int64(4)}, handled)
		require.Zero(f, p.Stats().BufferedBytes)
	})
}

func TestAnEncoderThatThePartitionerHasSetIsRun(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.partitionBy(func(msg *sarama.ProducerMessage) int32 {
			value, _ := msg.Value.Encode() // A StringEncoder does not fail.
			msg.Value = encoderFunc(func() ([]byte, error) { return value, nil })
			return 0
		})
		p := f.producer()
		for i := range 3 {
			require.NoError(f, <-f.send(p, numbered(i)))
		}
		f.requireLog(3)
	})
}

// slowValue takes its time to encode, as one that asks a schema registry does.
type slowValue struct {
	sarama.StringEncoder
	takes time.Duration
}

func (v slowValue) Encode() ([]byte, error) {
	time.Sleep(v.takes)
	return v.StringEncoder.Encode()
}

func TestInputTakesMessagesWhileAnEncoderRuns(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Return.Successes = false
		p := f.asyncProducer()
		for n := range 100 {
			msg := numbered(n)
			if n%10 == 0 {
				msg.Value = slowValue{msg.Value.(sarama.StringEncoder), 200 * time.Millisecond}
			}
			time.Sleep(time.Millisecond)
			select {
			case p.Input() <- msg:
			default:
				require.Fail(f, "Input blocks", "at message %d", n)
			}
		}
		time.Sleep(time.Minute)
		f.requireLog(100)
	})
}

func TestMessagesThatWaitForTheirEncodersCountTowardsTheBuffer(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes, f.conf.Producer.Return.Successes = 10_000, false
		p, taken := f.asyncProducer(), 0
		for range 100 {
			time.Sleep(time.Millisecond)
			select {
			case p.Input() <- &sarama.ProducerMessage{Topic: topic, Value: slowValue{sarama.StringEncoder(make([]byte, 1000)), time.Second}}:
				taken++
			default:
			}
		}
		require.LessOrEqual(f, taken, 5, "each counts twice")
	})
}
