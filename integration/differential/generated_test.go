package differential_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// onCluster moves the side from its mock broker to a new topic of the cluster.
func (s *side) onCluster(partitions int32) {
	var err error
	s.topic, err = cluster.CreateTopic(s.Context(), kafkatest.Topic{Partitions: partitions})
	require.NoError(s, err)
	s.addrs, s.conf.Net.Proxy.Enable = cluster.Addrs(), false
	s.conf.Producer.Retry.Backoff, s.conf.Metadata.Retry.Backoff = 100*time.Millisecond, 100*time.Millisecond
}

func (s *side) readBack(options ...kgo.Opt) (log []audit.Stored) {
	for stored, err := range audit.Read(s.Context(), s.addrs, s.topic, options...) {
		require.NoError(s, err)
		log = append(log, stored)
	}
	return log
}

// draw is a generated program.
type draw struct {
	Partitions int32
	Sync       bool
	FromClient bool
	Messages   []sarama.ProducerMessage
	configure  func(*sarama.Config)
}

func pick[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

// needsProbe reports whether sarama would otherwise send versions that the cluster lacks.
func needsProbe(t *rapid.T, version sarama.KafkaVersion) bool {
	release, err := sarama.ParseKafkaVersion(harness.KafkaVersion())
	require.NoError(t, err)
	return version == sarama.MaxVersion || !release.IsAtLeast(version) && !release.IsAtLeast(sarama.V3_8_0_0)
}

func drawConfig(t *rapid.T) func(*sarama.Config) {
	drawn := sarama.NewConfig()
	p := &drawn.Producer
	versions := []sarama.KafkaVersion{sarama.V2_1_0_0, sarama.V2_4_0_0, sarama.DefaultVersion, sarama.V3_8_0_0, sarama.V4_0_0_0, sarama.MaxVersion}
	p.Compression = sarama.CompressionCodec(rapid.IntRange(0, 4).Draw(t, "codec"))
	if p.Compression != sarama.CompressionZSTD && cluster.Kind() == kafkatest.Embedded { // Kafka 4 has dropped them.
		versions = append(versions, sarama.V0_11_0_0, sarama.V1_0_0_0, sarama.V2_0_0_0)
	}
	drawn.Version = pick(t, "version", versions...)
	p.CompressionLevel = pick(t, "level", sarama.CompressionLevelDefault, 1, 3)
	p.RequiredAcks = pick(t, "acks", sarama.WaitForAll, sarama.WaitForLocal, sarama.NoResponse)
	drawn.Net.MaxOpenRequests = pick(t, "open requests", 1, 5)
	p.Idempotent = p.RequiredAcks == sarama.WaitForAll && drawn.Net.MaxOpenRequests == 1 && rapid.Bool().Draw(t, "idempotent")
	p.MaxMessageBytes = pick(t, "message limit", 1<<20, 300, 100)
	p.Return.Successes = true
	if rapid.Bool().Draw(t, "linger") {
		p.Flush.Frequency = time.Millisecond
		p.Flush.Bytes, p.Flush.Messages = pick(t, "flush bytes", 0, 200), pick(t, "flush messages", 0, 2)
	}
	p.Flush.MaxMessages = pick(t, "most messages", 0, 2, 7)
	p.Retry.MaxBufferLength = pick(t, "retry buffer", 0, 1)
	drawn.ChannelBufferSize = pick(t, "channel buffer", 256, 0)
	// The proxy drops what a connection has sent if it closes before any response, as sarama's then would.
	needsResponse := p.RequiredAcks == sarama.NoResponse && harness.Chosen() == harness.Kroxylicious
	drawn.ApiVersionsRequest = needsProbe(t, drawn.Version) || needsResponse || rapid.Bool().Draw(t, "probe")
	p.Partitioner = map[string]sarama.PartitionerConstructor{
		"hash": sarama.NewHashPartitioner, "reference": sarama.NewReferenceHashPartitioner, "crc": sarama.NewConsistentCRCHashPartitioner,
		"manual": sarama.NewManualPartitioner, "round robin": sarama.NewRoundRobinPartitioner,
	}[pick(t, "partitioner", "hash", "reference", "crc", "manual", "round robin")]
	if rapid.Bool().Draw(t, "interceptor") {
		p.Interceptors = []sarama.ProducerInterceptor{interceptorFunc(func(msg *sarama.ProducerMessage) {
			msg.Headers = append(msg.Headers[:len(msg.Headers):len(msg.Headers)], sarama.RecordHeader{Key: []byte("seen")})
		})}
	}
	// The hash partitioners place a message without a key at random, so they get a constant one.
	if _, hashes := p.Partitioner("").(sarama.DynamicConsistencyPartitioner); hashes {
		p.Interceptors = append(p.Interceptors, interceptorFunc(func(msg *sarama.ProducerMessage) {
			if msg.Key == nil {
				msg.Key = sarama.ByteEncoder(nil)
			}
		}))
	}
	return func(conf *sarama.Config) {
		conf.Producer, conf.Version, conf.Net.MaxOpenRequests = drawn.Producer, drawn.Version, drawn.Net.MaxOpenRequests
		conf.ChannelBufferSize, conf.ApiVersionsRequest = drawn.ChannelBufferSize, drawn.ApiVersionsRequest
		conf.Metadata.Full = false
	}
}

var (
	someBytes = rapid.OneOf(rapid.SliceOfN(rapid.Byte(), 0, 20), rapid.SliceOfN(rapid.Byte(), 30, 250), rapid.Just([]byte(nil)), rapid.Just([]byte{}))
	encoders  = rapid.Custom(func(t *rapid.T) sarama.Encoder {
		data := someBytes.Draw(t, "bytes")
		return pick[sarama.Encoder](t, "encoder", sarama.ByteEncoder(data), sarama.StringEncoder(data), sarama.ByteEncoder(data), nil)
	})
	headers = rapid.Custom(func(t *rapid.T) sarama.RecordHeader {
		return sarama.RecordHeader{Key: []byte(pick(t, "name", "a", "b", "", "é")), Value: someBytes.Draw(t, "value")}
	})
)

// epoch is recent, since a broker may refuse or expire records by their timestamps.
var epoch = time.Now().Add(-24 * time.Hour)

func newDraw(t *rapid.T) draw {
	dr := draw{
		Partitions: rapid.Int32Range(1, 4).Draw(t, "partitions"),
		Sync:       rapid.Bool().Draw(t, "sync"), FromClient: rapid.Bool().Draw(t, "from client"),
		configure: drawConfig(t),
	}
	dr.Messages = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) sarama.ProducerMessage {
		msg := sarama.ProducerMessage{
			Key: encoders.Draw(t, "key"), Value: encoders.Draw(t, "value"), Headers: rapid.SliceOfN(headers, 0, 3).Draw(t, "headers"),
			Partition: rapid.Int32Range(-1, dr.Partitions).Draw(t, "partition"), Offset: untouched,
		}
		if rapid.Bool().Draw(t, "has a timestamp") {
			msg.Timestamp = epoch.Add(time.Duration(rapid.Int64Range(0, int64(23*time.Hour)).Draw(t, "timestamp")))
		}
		return msg
	}), 1, 30).Draw(t, "messages")
	return dr
}

// run reports whether the producer had to retry.
func (dr draw) run(s *side) bool {
	s.onCluster(dr.Partitions)
	dr.configure(s.conf)
	var retried atomic.Bool
	s.conf.Producer.Retry.BackoffFunc = func(int, int) time.Duration {
		retried.Store(true)
		return 100 * time.Millisecond
	}
	began := time.Now().Truncate(time.Millisecond)
	var msgs []*sarama.ProducerMessage
	for i, msg := range dr.Messages {
		msg.Topic, msg.Metadata = s.topic, i
		msgs = append(msgs, &msg)
	}

	var failures sarama.ProducerErrors
	if dr.Sync {
		failures = dr.sendSync(s, msgs)
	} else {
		failures = dr.sendAsync(s, msgs)
	}
	for _, failure := range failures {
		s.note(fmt.Sprint("error ", failure.Msg.Metadata), failure.Err)
	}
	for i, msg := range msgs {
		s.note(fmt.Sprint("message ", i), msg.Partition, msg.Offset, msg.Timestamp, msg.Metadata)
	}

	var log []audit.Stored
	// Without acks, a success may come before the write.
	happens(true, func() bool { log = s.readBack(); return len(log) >= len(msgs)-len(failures) })
	require.Len(s, log, len(msgs)-len(failures))
	for _, r := range log {
		if !r.Timestamp.Before(began) && !r.Timestamp.After(time.Now()) {
			r.Timestamp = time.Time{}
		}
		s.note(fmt.Sprint("record ", r.Partition, "/", r.Offset), fmt.Sprintf("%#v %#v %#v", r.Key, r.Value, r.Headers), r.Timestamp)
	}
	return retried.Load()
}

func (dr draw) sendSync(s *side, msgs []*sarama.ProducerMessage) sarama.ProducerErrors {
	var producer sarama.SyncProducer
	var err error
	if dr.FromClient {
		producer, err = s.pipe.NewSyncProducerFromClient(s.client())
	} else {
		producer, err = s.pipe.NewSyncProducer(s.addrs, s.conf)
	}
	require.NoError(s, err)
	err = producer.SendMessages(msgs)
	s.note("SendMessages", describe(err), producer.Close())
	failures, _ := err.(sarama.ProducerErrors) //nolint:errorlint // It must be the bare type.
	return failures
}

func (dr draw) sendAsync(s *side, msgs []*sarama.ProducerMessage) (failures sarama.ProducerErrors) {
	var p sarama.AsyncProducer
	if dr.FromClient {
		var err error
		p, err = s.pipe.NewAsyncProducerFromClient(s.client())
		require.NoError(s, err)
	} else {
		p = s.async()
	}
	successes := map[int32][]any{}
	var readers sync.WaitGroup
	readers.Go(func() {
		for msg := range p.Successes() {
			successes[msg.Partition] = append(successes[msg.Partition], msg.Metadata)
		}
	})
	readers.Go(func() {
		for failure := range p.Errors() {
			failures = append(failures, failure)
		}
	})
	for _, msg := range msgs {
		p.Input() <- msg
	}
	p.AsyncClose()
	readers.Wait()
	s.note("successes in order", successes)
	return failures
}

func TestGeneratedProgramsDoNotDiffer(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		dr, theirs, ours := newDraw(t), newSide(t, false), newSide(t, true)
		// Sarama's partitions race to open a broker, and the loser's retry shows.
		for tries := 1; dr.run(theirs) && tries < 5; tries++ {
			theirs = newSide(t, false)
		}
		dr.run(ours)
		for _, complaint := range compare(theirs.facts, ours.facts, nil) {
			t.Error(complaint)
		}
	})
}
