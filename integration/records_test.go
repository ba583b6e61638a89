package integration_test

import (
	"bytes"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

func TestRecordsArriveAsTheyWereGiven(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		f := newFixture(t, 1).with(s)
		f.Conf.Producer.Flush.Frequency = never // One batch, so that timestamps are deltas.
		f.start()

		type text = sarama.StringEncoder
		now := time.Now()
		msgs := []*sarama.ProducerMessage{
			{Key: text("key"), Value: text("value"), Timestamp: now},
			{Key: text("tombstone")},
			{Key: sarama.ByteEncoder(nil), Value: sarama.ByteEncoder(nil)},
			{Key: sarama.ByteEncoder{}, Value: sarama.ByteEncoder{}},
			{Key: text(""), Value: text("")},
			{Value: sarama.ByteEncoder(bytes.Repeat([]byte{0, 0xff, 0x80}, 100_000))},
			{Value: text("earlier"), Timestamp: now.Add(-10 * time.Minute)},
			{Value: text("later"), Timestamp: now.Add(time.Minute)},
			{Headers: []sarama.RecordHeader{
				{Key: []byte("twice"), Value: []byte("1")},
				{Key: []byte("null")},
				{Key: []byte("empty"), Value: []byte{}},
				{Key: []byte("twice"), Value: []byte("2")},
				{Value: []byte("no key")},
			}},
		}
		var deliveries []*delivery
		for i, msg := range msgs {
			msg.Topic, msg.Metadata = f.Topic, i
			deliveries = append(deliveries, f.produce(msg))
		}
		require.NoError(t, f.Producer.Flush(f.Ctx))
		f.succeed(deliveries...)

		for i, msg := range msgs {
			assert.Equal(t, i, msg.Metadata)
		}
		assert.Zero(t, msgs[1].Timestamp, "an unset timestamp stays unset in the message")
		assert.WithinRange(t, f.readLog()[1].Timestamp, now.Truncate(time.Millisecond), time.Now())
	})
}

func TestATimestampBefore1970IsWritten(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	f := newFixture(t, 1)
	f.start()

	old := f.Message(0)
	old.Timestamp = time.Date(1969, time.July, 20, 0, 0, 0, 0, time.UTC)
	f.succeed(f.produce(old))
	f.succeed(f.send(0, 1)...)
	assert.True(t, old.Timestamp.Equal(f.readLog()[0].Timestamp))
}

func TestLogAppendTimeIsReportedInTheMessage(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	f := newFixtureOn(t, shared, kafkatest.Topic{Configs: map[string]string{"message.timestamp.type": "LogAppendTime"}})
	f.start()

	msg := f.Message(0)
	msg.Timestamp = time.Now().Add(-30 * time.Minute)
	f.succeed(f.produce(msg))
	assert.WithinDuration(t, time.Now(), msg.Timestamp, 5*time.Minute)
}

func TestEveryAcksSettingDelivers(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		acks                 sarama.RequiredAcks
		idempotent, numbered bool
	}{
		"none":       {acks: sarama.NoResponse},
		"leader":     {acks: sarama.WaitForLocal, numbered: true},
		"all":        {acks: sarama.WaitForAll, numbered: true},
		"idempotent": {acks: sarama.WaitForAll, idempotent: true, numbered: true},
	} {
		parallel(t, name, func(t *testing.T) {
			f := newFixture(t, 3)
			f.Conf.Producer.RequiredAcks = test.acks
			if test.idempotent {
				f.BeIdempotent()
			}
			f.Allow.IgnoreOffsets = test.acks == sarama.NoResponse
			f.onRequests(func(fr *frame) {
				fr.editRequest(func(request *kmsg.ProduceRequest) { assert.EqualValues(t, test.acks, request.Acks) })
			})
			f.start()

			f.succeed(f.spread(3, 1000)...)
			f.Audit()
			numbered := distinct(f.attempts(), func(a attempt) bool { return a.ProducerID >= 0 })
			assert.Equal(t, []bool{test.numbered}, numbered)
		})
	}
}

func TestVersionSetsTheCeilingForProduce(t *testing.T) {
	t.Parallel()
	for version, ceiling := range map[sarama.KafkaVersion]int16{
		sarama.V0_11_0_0: 3, sarama.V1_0_0_0: 5, sarama.V2_1_0_0: 7, sarama.V2_8_0_0: 9,
		sarama.V3_7_0_0: 10, sarama.V4_0_0_0: 12, sarama.MaxVersion: 13,
	} {
		parallel(t, version.String(), func(t *testing.T) {
			f := newFixture(t, 2)
			f.Conf.Version = version
			f.start()
			f.succeed(f.spread(2, 50)...)
			f.link.Cut()
			f.succeed(f.spread(2, 50)...)

			used := distinct(f.attempts(), func(a attempt) int16 { return a.version })
			assert.Equal(t, []int16{min(ceiling, f.newestProduceVersion())}, used)
		})
	}
}

func TestDefaultConfigDeliversOverADirectConnection(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3)
	f.Conf = sarama.NewConfig()
	f.Conf.Producer.Return.Successes = true
	producer := f.startAsync()

	f.pump(producer, f.tracked(3, 2000))
	require.NoError(t, producer.Close())
	assert.Zero(t, f.link.Stats().Accepted)
}

func TestManyTopicsAndPartitionsShareTheBrokers(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		const partitions = 6
		threeBrokers(t)
		f := newFixture(t, partitions).with(s)
		topics := []string{f.Topic}
		for range 3 {
			topics = append(topics, f.CreateTopic(kafkatest.Topic{Partitions: partitions}))
		}
		f.start()

		var deliveries []*delivery
		for i := range 4800 {
			msg := f.Message(int32(i / len(topics) % partitions))
			msg.Topic = topics[i%len(topics)]
			deliveries = append(deliveries, f.produce(msg))
		}
		f.succeed(deliveries...)

		brokers := distinct(f.attempts(), brokerOf)
		assert.GreaterOrEqual(t, len(brokers), 3)
		assert.Len(t, distinct(f.attempts(), connOf), len(brokers), "one connection for each broker")
		assert.Less(t, f.link.Stats().Produces, len(f.attempts()), "partitions share requests")
	})
}

func TestPartitionsAreSharedOutAmongConnections(t *testing.T) {
	t.Parallel()
	const partitions, connections = 4, 4
	f := newFixture(t, partitions)
	leader := f.leader(0)
	f.place(leader, leader, leader, leader)
	f.Pipe.Connections = connections
	f.start()

	f.succeed(f.spread(partitions, 2000)...)
	assert.Len(t, distinct(f.attempts(), connOf), connections)
	for partition := range int32(partitions) {
		assert.Len(t, distinct(f.attempts(toPartition(partition)), connOf), 1)
	}
}

func TestKeysGoWhereSaramaPutsThem(t *testing.T) {
	t.Parallel()
	for name, partitioner := range map[string]sarama.PartitionerConstructor{
		"hash":           sarama.NewHashPartitioner,
		"reference hash": sarama.NewReferenceHashPartitioner,
		"consistent CRC": sarama.NewConsistentCRCHashPartitioner,
	} {
		parallel(t, name, func(t *testing.T) {
			f := newFixture(t, 5)
			f.Conf.Producer.Partitioner = partitioner
			placements := func(enable bool) (partitions []int32) {
				f.Pipe.Enable = enable
				msgs := make([]*sarama.ProducerMessage, 200)
				for i := range msgs {
					msgs[i] = &sarama.ProducerMessage{Topic: f.Topic, Key: sarama.StringEncoder(strconv.Itoa(i))}
					f.Ledger.Track(msgs[i])
				}
				producer := f.startAsync()
				f.pump(producer, msgs)
				require.NoError(t, producer.Close())
				for _, msg := range msgs {
					partitions = append(partitions, msg.Partition)
				}
				return partitions
			}
			assert.Equal(t, placements(false), placements(true))
		})
	}
}

func TestManualPartitionerIsObeyed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3)
	f.start()

	for i, d := range f.spread(3, 30) {
		f.succeed(d)
		assert.Equal(t, fmt.Sprint(i%3, i/3), fmt.Sprint(d.msg.Partition, d.msg.Offset))
	}
	f.failUnwritten(sarama.ErrInvalidPartition, f.produce(f.Message(3)), f.produce(f.Message(-1)))
}
