package saramapipe_test

import (
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
	"github.com/saramapipe/saramapipe/mocks"
)

// stickyCluster is several brokers for one topic, whose partitions they lead in turn.
// They keep no log, but count what they are sent.
type stickyCluster struct {
	*fixture
	brokers map[string]*mocks.Broker // by address
	events  *load.Events

	mu         sync.Mutex
	delays     []time.Duration // by broker
	leaderless int32           // a partition, or -1
	records    []int           // by partition
	requests   int
	batches    int
	bytes      int
}

func newStickyCluster(f *fixture, partitions int, delays ...time.Duration) *stickyCluster {
	c := &stickyCluster{
		fixture: f, brokers: map[string]*mocks.Broker{}, events: load.NewEvents(),
		delays: delays, leaderless: -1, records: make([]int, partitions),
	}
	f.broker.Script(c.script(0))
	c.brokers[f.broker.Addr()] = f.broker
	for id := range delays {
		broker := mocks.NewBroker()
		f.Cleanup(broker.Close)
		broker.Script(c.script(id))
		c.brokers[fmt.Sprintf("broker-%d.invalid:9092", id)] = broker
	}
	f.conf.Net.Proxy.Dialer = c
	f.conf.Producer.Partitioner = saramapipe.NewStickyPartitioner
	return c
}

func (c *stickyCluster) Dial(network, addr string) (net.Conn, error) {
	return c.brokers[addr].Dial(network, addr)
}

func (c *stickyCluster) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
}

func (c *stickyCluster) script(id int) func(kmsg.Request) mocks.Reply {
	return func(request kmsg.Request) (reply mocks.Reply) {
		c.mu.Lock()
		defer c.mu.Unlock()
		switch request := request.(type) {
		case *kmsg.MetadataRequest:
			reply.Response = c.metadata()
		case *kmsg.ProduceRequest:
			reply = c.produce(request)
			reply.Delay = c.delays[id]
		}
		return reply
	}
}

func (c *stickyCluster) metadata() kmsg.Response {
	response := kmsg.NewPtrMetadataResponse()
	for id := range int32(len(c.delays)) {
		response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{
			NodeID: id, Host: fmt.Sprintf("broker-%d.invalid", id), Port: 9092, Rack: kmsg.StringPtr(fmt.Sprint("rack-", id)),
		})
	}
	described := kmsg.MetadataResponseTopic{Topic: kmsg.StringPtr(topic), TopicID: [16]byte{1}}
	for i := range int32(len(c.records)) {
		partition := kmsg.MetadataResponseTopicPartition{Partition: i, Leader: i % int32(len(c.delays))}
		if i == c.leaderless {
			partition.Leader, partition.ErrorCode = -1, int16(sarama.ErrLeaderNotAvailable)
		}
		described.Partitions = append(described.Partitions, partition)
	}
	response.Topics = append(response.Topics, described)
	return response
}

func (c *stickyCluster) produce(request *kmsg.ProduceRequest) mocks.Reply {
	reply := acknowledgeUnread(request)
	c.requests++
	for i, sent := range request.Topics[0].Partitions {
		var batch kmsg.RecordBatch
		assert.NoError(c, batch.ReadFrom(sent.Records))
		answer := &reply.Response.(*kmsg.ProduceResponse).Topics[0].Partitions[i]
		if sent.Partition == c.leaderless {
			answer.ErrorCode = int16(sarama.ErrNotLeaderForPartition)
			continue
		}
		answer.BaseOffset = int64(c.records[sent.Partition])
		c.records[sent.Partition] += int(batch.NumRecords)
		c.batches++
		c.bytes += len(sent.Records)
	}
	return reply
}

func (c *stickyCluster) producer(client sarama.Client) sarama.AsyncProducer {
	producer, err := c.pipe.NewAsyncProducerFromClient(client)
	require.NoError(c, err)
	c.Cleanup(func() { assert.NoError(c, producer.Close()) })
	return producer
}

// streamed is what the brokers took of a stream, and what became of its records.
type streamed struct {
	load.Result
	records                  []int // by partition
	requests, batches, bytes int
}

// jsonValues are made once, since that costs more than sending them. No batch holds one twice.
var jsonValues = sync.OnceValue(func() []sarama.ByteEncoder {
	events, values := load.NewEvents(), make([]sarama.ByteEncoder, 5000)
	for i := range values {
		values[i] = events.Next().Value
	}
	return values
})

// stream sends JSON without keys, and waits for every result.
func (c *stickyCluster) stream(producer sarama.AsyncProducer, rate int, length time.Duration) (s streamed) {
	var before []int
	c.change(func() { before, c.requests, c.batches, c.bytes = slices.Clone(c.records), 0, 0, 0 })
	schedule := load.Schedule{Start: time.Now(), Rate: rate}
	meter, count := load.NewMeter(load.Stream{Rate: rate, Duration: length}, schedule.Start), schedule.RecordsIn(length)
	values := jsonValues()
	go func() {
		for i, due := range schedule.Pace(c.Context(), count) {
			producer.Input() <- &sarama.ProducerMessage{Topic: topic, Value: values[i%len(values)], Metadata: due}
		}
	}()
	for range count {
		select {
		case msg := <-producer.Successes():
			meter.Succeeded(msg.Metadata.(time.Time), time.Now())
		case failure := <-producer.Errors():
			meter.Failed(failure.Err)
		}
	}
	c.change(func() { s = streamed{meter.Result(), slices.Clone(c.records), c.requests, c.batches, c.bytes} })
	for partition, count := range before {
		s.records[partition] -= count
	}
	return s
}

func assertEven(t assert.TestingT, records []int) {
	assert.Positive(t, slices.Min(records), records)
	assert.LessOrEqual(t, slices.Max(records), int(math.Floor(1.1*float64(slices.Min(records)))), records)
}

const stickyRoundTrip = 70 * time.Millisecond

func equalBrokers(count int) []time.Duration {
	return slices.Repeat([]time.Duration{stickyRoundTrip}, count)
}

func TestStickyKeysLandWhereSaramaPutsThem(t *testing.T) {
	for _, enable := range []bool{true, false} {
		inBubble(t, func(f *fixture) {
			f.pipe.Enable = enable
			c := newStickyCluster(f, 12, 0)
			c.leaderless = 3 // which must shift no key
			producer, reference := c.producer(f.client()), sarama.NewConfig().Producer.Partitioner(topic)
			for i := range 200 {
				msg := &sarama.ProducerMessage{Topic: topic, Key: sarama.ByteEncoder(c.events.Next().Key[:i%12])} // also empty ones
				want, err := reference.Partition(msg, 12)
				require.NoError(f, err)
				if want != c.leaderless {
					producer.Input() <- msg
					require.Equal(f, want, (<-producer.Successes()).Partition)
				}
			}
		})
	}
}

func TestStickySharesAreEven(t *testing.T) {
	for _, enable := range []bool{true, false} {
		for _, brokers := range []int{1, 3} {
			for _, rate := range []int{1, 30, 250} {
				t.Run(fmt.Sprintf("enable=%v/brokers=%d/rate=%d", enable, brokers, rate), func(t *testing.T) {
					inBubble(t, func(f *fixture) {
						f.pipe.Enable = enable
						c := newStickyCluster(f, 12, equalBrokers(brokers)...)
						s := c.stream(c.producer(f.client()), rate, time.Minute)
						require.Zero(f, s.Failed)
						assertEven(f, s.records)
					})
				})
			}
		}
	}
}

// Batches that wait for their price are large, and others then have one record.
func TestStickySharesAreEvenWhenBatchesAreHeld(t *testing.T) {
	for _, prefer := range []saramapipe.Preference{saramapipe.Balanced, saramapipe.LowCost} {
		inBubble(t, func(f *fixture) {
			c := newStickyCluster(f, 4, equalBrokers(3)...)
			f.pipe.Prefer, f.conf.Producer.Compression = prefer, sarama.CompressionLZ4
			assertEven(f, c.stream(c.producer(f.client()), 1000, time.Minute).records)
		})
	}
}

func TestStickyFillsOneBatchForEachRequestAndNoneIsHeld(t *testing.T) {
	inBubble(t, func(f *fixture) {
		c := newStickyCluster(f, 12, stickyRoundTrip)
		f.conf.Producer.Compression = sarama.CompressionZSTD
		producer := c.producer(f.client())
		c.stream(producer, 5000, time.Second)
		s := c.stream(producer, 5000, 2*time.Second)
		assert.InEpsilon(f, s.requests, s.batches, 0.05)
		assert.Greater(f, 10_000/s.batches, 20)
		gap := 2 * time.Second / time.Duration(s.requests)
		assert.Less(f, s.Latencies.Percentile(99), stickyRoundTrip+3*gap/2)
	})
}

func TestStickyFillsBatchesToTheBrim(t *testing.T) {
	inBubble(t, func(f *fixture) {
		c := newStickyCluster(f, 12, stickyRoundTrip)
		size := (&sarama.ProducerMessage{Value: make(sarama.ByteEncoder, 100)}).ByteSize(2)
		f.conf.Producer.MaxMessageBytes = 10*size + size/2
		var msgs []*sarama.ProducerMessage
		for range 240 {
			msgs = append(msgs, &sarama.ProducerMessage{Topic: topic, Value: make(sarama.ByteEncoder, 100)})
		}
		require.NoError(f, f.syncProducer().SendMessages(msgs)) // One burst is queued whole before a writer sees it.
		assert.Equal(f, 24, c.batches)
		assert.Equal(f, slices.Repeat([]int{20}, 12), c.records)
	})
}

func TestStickyGivesASlowBrokerLess(t *testing.T) {
	for _, rate := range []int{10, 100} {
		inBubble(t, func(f *fixture) {
			c := newStickyCluster(f, 6, stickyRoundTrip, stickyRoundTrip, 10*stickyRoundTrip)
			producer := c.producer(f.client())
			got := c.stream(producer, rate, time.Minute).records
			assert.Less(f, 2*max(got[2], got[5]), got[0], got)
			assert.Positive(f, min(got[2], got[5]), "or its recovery would go unseen")
			assertEven(f, []int{got[0], got[1], got[3], got[4]})

			c.change(func() { c.delays[2] = stickyRoundTrip })
			c.stream(producer, rate, 30*time.Second)
			assertEven(f, c.stream(producer, rate, time.Minute).records)
		})
	}
}

func TestStickyPassesOverASilentBroker(t *testing.T) {
	inBubble(t, func(f *fixture) {
		c := newStickyCluster(f, 6, equalBrokers(3)...)
		producer := c.producer(f.client())
		c.stream(producer, 200, 2*time.Second)
		c.change(func() { c.delays[2] = 10 * time.Second })
		s := c.stream(producer, 200, 10*time.Second)
		assert.Less(f, s.Latencies.Percentile(95), 2*stickyRoundTrip)
	})
}

func TestStickyPassesOverAPartitionWithoutALeader(t *testing.T) {
	t.Run("from the start", func(t *testing.T) {
		inBubble(t, func(f *fixture) {
			c := newStickyCluster(f, 6, equalBrokers(3)...)
			c.leaderless = 0
			s := c.stream(c.producer(f.client()), 50, time.Minute)
			assert.Zero(f, s.Failed)
			assertEven(f, s.records[1:])
		})
	})
	t.Run("for a while", func(t *testing.T) {
		inBubble(t, func(f *fixture) {
			c, client := newStickyCluster(f, 6, equalBrokers(3)...), f.client()
			producer := c.producer(client)
			c.stream(producer, 200, 2*time.Second)
			c.change(func() { c.leaderless = 0 })
			s := c.stream(producer, 50, time.Minute)
			assert.Less(f, s.Failed, 15, "only those before the news")
			assertEven(f, s.records[1:])

			c.change(func() { c.leaderless = -1 })
			require.NoError(f, client.RefreshMetadata(topic))
			assertEven(f, c.stream(producer, 50, time.Minute).records)
		})
	})
}

func TestStickyFollowsThePartitionCount(t *testing.T) {
	for _, enable := range []bool{true, false} {
		inBubble(t, func(f *fixture) {
			f.pipe.Enable = enable
			c, client := newStickyCluster(f, 4, stickyRoundTrip), f.client()
			producer := c.producer(client)
			c.stream(producer, 50, time.Minute)
			c.change(func() { c.records = append(c.records, 0, 0) })
			require.NoError(f, client.RefreshMetadata(topic))
			s := c.stream(producer, 50, time.Minute)
			assert.Zero(f, s.Failed)
			assertEven(f, s.records)
		})
	}
}

func TestStickyMovesOnByBytesAndTimeWithoutOurProducer(t *testing.T) {
	inBubble(t, func(f *fixture) {
		p, msg := saramapipe.NewStickyPartitioner(topic), &sarama.ProducerMessage{Value: make(sarama.ByteEncoder, 1000)}
		run := func(count int32, gap time.Duration) (lengths []int) {
			last := int32(-1)
			for range 200 {
				partition, err := p.Partition(msg, count)
				require.NoError(f, err)
				require.True(f, partition >= 0 && partition < count)
				if partition != last {
					lengths = append(lengths, 0)
				}
				last = partition
				lengths[len(lengths)-1]++
				time.Sleep(gap)
			}
			return lengths[:3]
		}
		full := 64 << 10 / msg.ByteSize(2)
		assert.Equal(f, []int{full, full, full}, run(12, 0))
		p = saramapipe.NewStickyPartitioner(topic)
		assert.Equal(f, []int{4, 4, 4}, run(12, 3*time.Millisecond))
		run(2, 3*time.Millisecond) // fewer have a leader

		_, err := p.Partition(msg, 0)
		assert.ErrorIs(f, err, sarama.ErrLeaderNotAvailable)
	})
}

func TestStickyHandsKeysToAnyPartitioner(t *testing.T) {
	for name, keys := range map[string]sarama.PartitionerConstructor{
		"murmur2": sarama.NewMurmur2Partitioner, "manual": sarama.NewManualPartitioner, "round robin": sarama.NewRoundRobinPartitioner,
	} {
		t.Run(name, func(t *testing.T) {
			for _, enable := range []bool{true, false} {
				inBubble(t, func(f *fixture) {
					f.pipe.Enable = enable
					c := newStickyCluster(f, 12, 0, 0, 0)
					f.conf.RackID, f.conf.Producer.Partitioner = "rack-1", saramapipe.Sticky{Keys: keys, PreferRack: true}.NewPartitioner
					producer, reference := c.producer(f.client()), keys(topic)
					for i := range int32(50) {
						msg := &sarama.ProducerMessage{Topic: topic, Key: sarama.ByteEncoder(c.events.Next().Key), Partition: i * 5 % 12}
						want, err := reference.Partition(msg, 12)
						require.NoError(f, err)
						producer.Input() <- msg
						require.Equal(f, want, (<-producer.Successes()).Partition)
					}
					got := c.stream(producer, 50, time.Second).records
					assert.Less(f, slices.Max(got), 25, "records without a key are still moved on")
				})
			}
		})
	}
}

// inRack is a cluster of three racks with two partitions each, and a producer in one of them.
func inRack(f *fixture, rack string, sticky saramapipe.Sticky) (*stickyCluster, sarama.AsyncProducer) {
	c := newStickyCluster(f, 6, equalBrokers(3)...)
	f.conf.RackID, f.conf.Producer.Partitioner = rack, sticky.NewPartitioner
	producer, err := f.pipe.NewAsyncProducer(f.addrs(), f.conf)
	require.NoError(f, err)
	f.Cleanup(func() { assert.NoError(f, producer.Close()) })
	return c, producer
}

var preferRack = saramapipe.Sticky{PreferRack: true}

func assertInRack1(t assert.TestingT, records []int) {
	assert.Zero(t, records[0]+records[2]+records[3]+records[5], records)
	assertEven(t, []int{records[1], records[4]})
}

func TestStickyStaysInItsRack(t *testing.T) {
	t.Run("from the first record", func(t *testing.T) {
		inBubble(t, func(f *fixture) {
			log := f.watchLog()
			c, producer := inRack(f, "rack-1", preferRack)
			assertInRack1(f, c.stream(producer, 200, 10*time.Second).records)
			assert.NotContains(f, fmt.Sprint(log.take()), "WARN")
		})
	})
	t.Run("under a backlog", func(t *testing.T) {
		inBubble(t, func(f *fixture) {
			f.conf.Producer.MaxMessageBytes, f.pipe.DisableSequencing = 2000, true
			c, producer := inRack(f, "rack-1", preferRack)
			s := c.stream(producer, 300, 10*time.Second)
			require.Greater(f, s.Latencies.Percentile(50), 3*time.Second)
			assertInRack1(f, s.records)
		})
	})
	t.Run("on the user's client", func(t *testing.T) {
		inBubble(t, func(f *fixture) {
			c := newStickyCluster(f, 6, equalBrokers(3)...)
			f.conf.RackID, f.conf.Producer.Partitioner = "rack-1", preferRack.NewPartitioner
			producer := c.producer(f.client())
			c.stream(producer, 10, time.Second)
			assertInRack1(f, c.stream(producer, 200, 10*time.Second).records)
		})
	})
}

func TestRackIDAloneMovesNoRecord(t *testing.T) {
	inBubble(t, func(f *fixture) {
		c, producer := inRack(f, "rack-1", saramapipe.Sticky{})
		assertEven(f, c.stream(producer, 50, time.Minute).records)
	})
}

func TestARackWithoutLeadersIsLoggedOnceAndIgnored(t *testing.T) {
	for _, rack := range []string{"elsewhere", ""} {
		inBubble(t, func(f *fixture) {
			log := f.watchLog()
			c, producer := inRack(f, rack, preferRack)
			assertEven(f, c.stream(producer, 50, time.Minute).records)
			lines := slices.DeleteFunc(log.take(), func(line string) bool { return !strings.Contains(line, "PreferRack") })
			assert.Len(f, lines, 1)
			f.assertLogged(lines, "topic="+topic, "rack="+rack)
		})
	}
}

func TestStickyLeavesASilentRackAndComesBack(t *testing.T) {
	inBubble(t, func(f *fixture) {
		c, producer := inRack(f, "rack-1", preferRack)
		c.stream(producer, 50, 2*time.Second)
		c.change(func() { c.delays[1] = 25 * time.Second })
		got := c.stream(producer, 50, 20*time.Second).records
		assert.Less(f, got[1]+got[4], 3*50, "less than three seconds' worth")

		c.change(func() { c.delays[1] = stickyRoundTrip })
		c.stream(producer, 50, time.Minute)
		assertInRack1(f, c.stream(producer, 200, time.Minute).records)
	})
}
