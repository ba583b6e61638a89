package saramapipe_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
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

// logWatch keeps the lines from level Info up, after calling before.
type logWatch struct {
	slog.Handler
	before func()
	lines  chan string
}

func (f *fixture) watchLog() *logWatch {
	w := &logWatch{Handler: slog.NewTextHandler(io.Discard, nil), before: func() {}, lines: make(chan string, 1000)}
	f.pipe.Logger = slog.New(w)
	return w
}

func (w *logWatch) Handle(_ context.Context, record slog.Record) error {
	w.before()
	line := record.Level.String() + " " + record.Message
	for a := range record.Attrs {
		line += " " + a.String()
	}
	w.lines <- line
	return nil
}

func (w *logWatch) take() (lines []string) {
	for synctest.Wait(); len(w.lines) > 0; {
		lines = append(lines, <-w.lines)
	}
	return lines
}

func (f *fixture) assertLogged(lines []string, parts ...string) {
	f.Helper()
	assert.True(f, slices.ContainsFunc(lines, func(line string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	}), "no line has all of %q:\n%s", parts, strings.Join(lines, "\n"))
}

// explain has the broker refuse Produce requests for partition 0 with a message, for a time.
func (f *fixture) explain(code sarama.KError, message string, outage time.Duration) {
	began := time.Now()
	f.broker.Script(func(request kmsg.Request) mocks.Reply {
		produce, ok := request.(*kmsg.ProduceRequest)
		if !ok || time.Since(began) >= outage {
			return mocks.Reply{}
		}
		partition := kmsg.NewProduceResponseTopicPartition()
		partition.ErrorCode, partition.ErrorMessage = int16(code), &message
		return mocks.Reply{Response: &kmsg.ProduceResponse{Version: produce.Version, Topics: []kmsg.ProduceResponseTopic{
			{Topic: topic, TopicID: produce.Topics[0].TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{partition}},
		}}}
	})
}

func TestAHealthyProducerIsSilentAndCountsItsWork(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.broker.SetPartitions(topic, 3)
		log, requests := f.watchLog(), f.on(kmsg.Produce, always(mocks.Reply{Delay: 20 * time.Millisecond}))
		p := f.producer()
		for i := range 200 {
			f.send(p, numbered(i))
			if time.Sleep(time.Millisecond); i == 100 {
				time.Sleep(15 * time.Minute) // past an idle close and a periodic refresh
			}
		}
		require.NoError(f, p.Shutdown(f.Context()))
		assert.Empty(f, log.take())

		stats := p.Stats()
		assert.Equal(f, []int64{200, 0, 0, int64(requests.seen())}, []int64{stats.Succeeded, stats.Failed, stats.Throttles, stats.Requests})
		assert.Empty(f, stats.Troubled)
	})
}

func TestRetriesShowTheirPartitionAndCause(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Retry.Max = 100
		f.explain(sarama.ErrNotEnoughReplicas, "the ISR is 1", 3*time.Second)
		log, p, began := f.watchLog(), f.producer(), time.Now()
		result := f.send(p, numbered(0))
		time.Sleep(2500 * time.Millisecond)

		line := "WARN retrying broker=1 topic=orders partition=0 error=" + sarama.ErrNotEnoughReplicas.Error() + " code=19 broker_message=the ISR is 1"
		assert.Equal(f, []string{line}, log.take())
		stats := p.Stats()
		assert.Equal(f, []saramapipe.BrokerStats{{Broker: 1, Limit: saramapipe.LimitRetry}}, stats.Brokers)
		assert.Equal(f, []saramapipe.PartitionStats{{
			Topic: topic, Broker: 1, Messages: 1, Since: began,
			Err: sarama.ErrNotEnoughReplicas, Reason: sarama.ErrNotEnoughReplicas.Error() + ` (the broker said: "the ISR is 1")`,
		}}, stats.Troubled)
		encoded, err := json.Marshal(stats)
		require.NoError(f, err)
		assert.Contains(f, string(encoded), `"Limit":"retry"`)

		require.NoError(f, <-result)
		assert.Empty(f, p.Stats().Troubled)
		time.Sleep(10 * time.Second)
		assert.Equal(f, []string{"INFO the partition takes messages again broker=1 topic=orders partition=0 after=3s", line + " repeats=29"}, log.take())
		assert.Equal(f, saramapipe.LimitNone, p.Stats().Brokers[0].Limit)
	})
}

func TestALongBackoffIsStillTheLimit(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Retry.Backoff = time.Hour
		f.on(kmsg.Produce, only(0, mocks.Reply{Err: sarama.ErrNotEnoughReplicas}))
		p := f.producer()
		f.send(p, numbered(0))
		time.Sleep(30 * time.Minute)
		assert.Equal(f, saramapipe.LimitRetry, p.Stats().Brokers[0].Limit)
		assert.Len(f, p.Stats().Troubled, 1)
	})
}

func TestRecordsThatWaitForALeaderShow(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Retry.Max = 20
		log, p := f.watchLog(), f.producer()
		require.NoError(f, <-f.send(p, numbered(0)))
		f.broker.Script(func(kmsg.Request) mocks.Reply { return mocks.Reply{Err: sarama.ErrLeaderNotAvailable} })
		f.send(p, numbered(1))
		time.Sleep(5 * time.Second)

		stats := p.Stats()
		assert.Contains(f, stats.Brokers, saramapipe.BrokerStats{Broker: -1, Limit: saramapipe.LimitRetry})
		require.Len(f, stats.Troubled, 1)
		assert.EqualValues(f, -1, stats.Troubled[0].Broker)
		f.assertLogged(log.take(), "WARN retrying topic=orders partition=0", "code=5")
	})
}

func TestHeldRecordsNameThePriceAsTheirLimit(t *testing.T) {
	for name, pipe := range map[string]saramapipe.Config{
		"LowCost":                           {Prefer: saramapipe.LowCost},
		"MaxRequestRate":                    {MaxRequestRate: 2},
		"MaxRequestRate with a full buffer": {MaxRequestRate: 10, MaxBufferedBytes: 5000},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.pipe = pipe
				f.on(kmsg.Produce, always(mocks.Reply{Delay: 50 * time.Millisecond}))
				p := f.producer()
				for i := range 600 {
					f.send(p, numbered(i))
					if time.Sleep(5 * time.Millisecond); i > 100 {
						require.Equal(f, saramapipe.LimitPrice, p.Stats().Brokers[0].Limit, "after %d", i)
					}
				}
			})
		})
	}
}

func TestEachSetbackIsLogged(t *testing.T) {
	const where = "broker=1 topic=orders partition=0"
	for name, c := range map[string]struct {
		key   kmsg.Key
		reply func(int) mocks.Reply
		want  [][]string
	}{
		"throttle": {kmsg.Produce, only(0, mocks.Reply{Throttle: time.Second}), [][]string{{"WARN throttled by a quota broker=1 address=", "request=Produce pause=1s"}}},
		"hang-up": {kmsg.Produce, only(0, mocks.Reply{Drop: true, HangUp: true}), [][]string{
			{"WARN the connection failed broker=1 address=", "error=EOF"}, {"WARN retrying " + where + " error=EOF"},
		}},
		"new epoch": {kmsg.Produce, only(0, mocks.Reply{Err: sarama.ErrUnknownProducerID}), [][]string{
			{"WARN restarting the partition's sequence numbers " + where, "code=59"},
		}},
		"no producer ID": {kmsg.InitProducerID, always(mocks.Reply{Err: sarama.ErrClusterAuthorizationFailed}), [][]string{{"no producer ID", "code=31"}}},
		"no sequences": {kmsg.Produce, only(0, mocks.Reply{Err: sarama.ErrUnsupportedForMessageFormat}), [][]string{
			{"WARN the broker refuses numbered batches for this partition " + where, "code=43"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.on(c.key, c.reply)
				log, p := f.watchLog(), f.producer()
				require.NoError(f, <-f.send(p, numbered(0)))
				lines := log.take()
				for _, parts := range c.want {
					f.assertLogged(lines, parts...)
				}
				stats := p.Stats()
				assert.Equal(f, name == "throttle", stats.Throttles == 1)
				assert.Equal(f, name == "no sequences", len(stats.Troubled) == 1 && stats.Troubled[0].Unnumbered)
			})
		})
	}
}

func TestOnlyErrorsThatAreWrappedAnywayCarryTheBrokersMessage(t *testing.T) {
	for name, c := range map[string]struct {
		code    sarama.KError
		timeout time.Duration
		wrapper error
	}{
		"refused":  {code: sarama.ErrInvalidRecord},
		"doubtful": {code: sarama.ErrNotEnoughReplicasAfterAppend, wrapper: saramapipe.ErrOutcomeUnknown},
		"expired":  {code: sarama.ErrNotEnoughReplicas, timeout: 150 * time.Millisecond, wrapper: saramapipe.ErrDeliveryTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.pipe.DeliveryTimeout = c.timeout
				f.explain(c.code, "its reason"+strings.Repeat("é", 10_000), time.Hour)
				log, p := f.watchLog(), f.producer()
				err := <-f.send(p, numbered(0))
				if c.wrapper == nil {
					assert.Equal(f, c.code, err)
				} else {
					assert.ErrorIs(f, err, c.code)
					assert.ErrorIs(f, err, c.wrapper)
					assert.ErrorContains(f, err, `(the broker said: "its reason`)
					assert.Less(f, len(err.Error()), 1000)
				}
				f.assertLogged(log.take(), "ERROR messages failed", "broker=1 topic=orders partition=0 messages=1", "broker_message=its reason")
				stats := p.Stats()
				assert.EqualValues(f, 1, stats.Failed)
				assert.Equal(f, name == "doubtful", stats.Unknown == 1)
				assert.Len(f, stats.Troubled, 1)
				time.Sleep(time.Minute)
				assert.Empty(f, p.Stats().Troubled)

				adapter, err := f.pipe.NewSyncProducer(f.addrs(), f.conf)
				require.NoError(f, err)
				if _, _, err = adapter.SendMessage(numbered(1)); c.timeout == 0 {
					assert.Equal(f, c.code, err)
				}
				require.NoError(f, adapter.Close())
			})
		})
	}
}

func TestAPanicCanBeMatched(t *testing.T) {
	inBubble(t, func(f *fixture) {
		log, p := f.watchLog(), f.producer()
		err := <-f.send(p, &sarama.ProducerMessage{Topic: topic, Value: encoderFunc(func() ([]byte, error) { panic("oops") })})
		assert.ErrorIs(f, err, saramapipe.ErrPanicked)
		assert.Equal(f, []string{"ERROR messages failed topic=orders messages=1 error=saramapipe: an Encoder panicked: oops"}, log.take())
	})
}

func TestAStuckLogHandlerHoldsUpOnlyShutdown(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.on(kmsg.Produce, func(n int) mocks.Reply { return mocks.Reply{Drop: n%2 == 0, HangUp: n%2 == 0} })
		log, stuck := f.watchLog(), make(chan struct{})
		log.before = func() { <-stuck }
		p := f.producer()
		for i := range 5 {
			require.NoError(f, <-f.send(p, numbered(i)))
		}
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		require.ErrorIs(f, p.Shutdown(ctx), context.DeadlineExceeded)
		close(stuck)
		require.NoError(f, p.Shutdown(f.Context()))
		f.assertLogged(log.take(), "retrying", "repeats=4")
	})
}

func TestALogHandlerMayUseTheProducer(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxBufferedBytes = 1 // The handler has to wait for the message that it is told of.
		f.on(kmsg.Produce, only(0, mocks.Reply{Drop: true, HangUp: true}))
		log := f.watchLog()
		var p *saramapipe.Producer
		log.before = func() {
			assert.NoError(f, p.Produce(f.Context(), numbered(int(p.Stats().Failed)), nil))
			assert.NoError(f, p.Flush(f.Context()))
		}
		p = f.producer()
		require.NoError(f, <-f.send(p, numbered(0)))
		lines := log.take()
		assert.NotEmpty(f, lines)
		assert.Len(f, f.broker.Messages(topic, 0), 1+len(lines))
	})
}

func TestTheHookSeesEachRequestAndItsOutcome(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var mu sync.Mutex
		var seen []string
		var bytes int64
		f.pipe.Hooks = &saramapipe.Hooks{OnRequest: func(r saramapipe.RequestInfo) {
			mu.Lock()
			defer mu.Unlock()
			b := r.Batches[0]
			assert.Equal(f, time.Now(), r.Start.Add(r.Duration))
			seen = append(seen, fmt.Sprintf("%d %s/%d %d %v %v %v %d", r.Broker, b.Topic, b.Partition, b.Messages, r.Duration, r.Throttle, r.Err, codeOf(b.Err)))
			bytes += int64(b.Bytes)
		}}
		f.conf.Producer.Flush.Messages = 2
		requests := f.on(kmsg.Produce, func(n int) mocks.Reply {
			return []mocks.Reply{
				{Err: sarama.ErrNotEnoughReplicas}, {Drop: true, HangUp: true}, {Delay: 40 * time.Millisecond, Throttle: time.Second}, {},
			}[n]
		})
		p := f.producer()
		f.send(p, numbered(0))
		require.NoError(f, <-f.send(p, numbered(1)))
		assert.Equal(f, []string{"1 orders/0 2 0s 0s <nil> 19", "1 orders/0 2 0s 0s EOF -1", "1 orders/0 2 40ms 1s <nil> 0"}, seen)

		require.Equal(f, 3, requests.seen())
		stats := p.Stats()
		assert.Equal(f, []int64{3, 3, bytes}, []int64{stats.Requests, stats.Batches, stats.SentBytes})
		assert.EqualValues(f, 3*len(requests.requests[2].(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records), bytes)

		require.NoError(f, p.Shutdown(f.Context()))
		synctest.Wait()
		f.conf.Producer.RequiredAcks, f.conf.Producer.Flush.Messages = sarama.NoResponse, 0
		require.NoError(f, <-f.send(f.producer(), numbered(2)))
		assert.Equal(f, []string{"1 orders/0 1 0s 0s <nil> 0"}, seen[3:])
	})
}

// codeOf returns Kafka's code for an error, 0 for none, and -1 for another kind.
func codeOf(err error) sarama.KError {
	var code sarama.KError
	if errors.As(err, &code) || err == nil {
		return code
	}
	return -1
}

func TestARequestThatNoBrokerCouldReadIsNotCounted(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.on(kmsg.ApiVersions, always(mocks.Reply{Response: versionsWith(map[kmsg.Key]int16{kmsg.Produce: 2})}))
		p := f.producer()
		require.ErrorIs(f, <-f.send(p, numbered(0)), sarama.ErrUnsupportedVersion)
		stats := p.Stats()
		require.Zero(f, stats.Requests)
		require.Zero(f, stats.Batches)
	})
}
