package serverwire_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/saramapipe/saramapipe/internal/protocol/recordbatch"
	"github.com/saramapipe/saramapipe/internal/testkit/serverwire"
	"github.com/saramapipe/saramapipe/mocks"
)

const roomy = 1 << 20

var codecs = []sarama.CompressionCodec{
	sarama.CompressionNone, sarama.CompressionGZIP, sarama.CompressionSnappy, sarama.CompressionLZ4, sarama.CompressionZSTD,
}

func encode(t require.TestingT, kind sarama.CompressionCodec, batch serverwire.Batch) []byte {
	codec, err := recordbatch.NewCodec(kind, sarama.CompressionLevelDefault)
	require.NoError(t, err)
	w := recordbatch.Begin(nil)
	for _, r := range batch.Records {
		w.Add(r.Timestamp, r.Key, r.Value, r.Headers)
	}
	w.Compress(codec)
	return w.End(batch.Producer)
}

// resealed gives an edited batch its right length and CRC.
func resealed(batch []byte) []byte {
	binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-12))
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

func sampleBatch() serverwire.Batch {
	return serverwire.Batch{
		Producer: recordbatch.Producer{ID: 5, Epoch: 6, Sequence: 7, Transactional: true},
		Records: []serverwire.Record{
			{Timestamp: 2000, Key: []byte("key"), Value: bytes.Repeat([]byte("several snappy blocks "), 5000)},
			{Timestamp: 1000, Key: []byte{}, Headers: []sarama.RecordHeader{{Key: []byte("a"), Value: []byte("b")}, {Key: []byte("null")}}},
			{Timestamp: 3000, Value: []byte{}},
		},
	}
}

func TestDecodeReadsWhatSaramaSends(t *testing.T) {
	broker := mocks.NewBroker()
	defer broker.Close()
	broker.SetPartitions("events", 1)
	sent := make(chan []byte, 1)
	broker.Script(func(request kmsg.Request) mocks.Reply {
		if produce, ok := request.(*kmsg.ProduceRequest); ok {
			select {
			case sent <- produce.Topics[0].Partitions[0].Records:
			default: // a retry
			}
		}
		return mocks.Reply{}
	})
	want := serverwire.Batch{Producer: recordbatch.Producer{ID: -1, Epoch: -1}, Records: sampleBatch().Records}

	for _, kind := range codecs {
		t.Run(kind.String(), func(t *testing.T) {
			cfg := sarama.NewConfig()
			broker.Configure(cfg)
			cfg.Producer.Compression, cfg.Producer.Return.Successes = kind, true
			cfg.Producer.Flush.Messages, cfg.Producer.Flush.Frequency = len(want.Records), time.Minute
			producer, err := sarama.NewSyncProducer([]string{broker.Addr()}, cfg)
			require.NoError(t, err)
			defer func() { assert.NoError(t, producer.Close()) }()
			var messages []*sarama.ProducerMessage
			for _, r := range want.Records {
				messages = append(messages, &sarama.ProducerMessage{
					Topic: "events", Timestamp: time.UnixMilli(r.Timestamp),
					Key: sarama.ByteEncoder(r.Key), Value: sarama.ByteEncoder(r.Value), Headers: r.Headers,
				})
			}
			require.NoError(t, producer.SendMessages(messages))

			encoded := <-sent
			require.EqualValues(t, kind, encoded[22], "the codec in the attributes")
			got, err := serverwire.DecodeBatch(encoded, roomy)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		})
	}
}

func TestDecodeReadsWhatWasWritten(t *testing.T) {
	for _, kind := range codecs {
		got, err := serverwire.DecodeBatch(encode(t, kind, sampleBatch()), roomy)
		require.NoError(t, err, kind)
		assert.Equal(t, sampleBatch(), got, kind)
	}
}

func TestDecodeStopsAtItsLimit(t *testing.T) {
	exact := len(encode(t, sarama.CompressionNone, sampleBatch())) - 61
	bomb := serverwire.Batch{Records: []serverwire.Record{{Value: make([]byte, 48<<20)}}}
	for _, kind := range codecs {
		encoded := encode(t, kind, sampleBatch())
		_, err := serverwire.DecodeBatch(encoded, exact)
		assert.NoError(t, err, kind)
		_, err = serverwire.DecodeBatch(encoded, exact-1)
		assert.ErrorContains(t, err, "exceed the limit", kind)

		encoded = encode(t, kind, bomb)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err = serverwire.DecodeBatch(encoded, roomy)
		runtime.ReadMemStats(&after)
		assert.ErrorContains(t, err, "exceed the limit", kind)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(24<<20), kind)
	}
}

func TestDecodeNamesWhatIsWrong(t *testing.T) {
	set := func(at int, value byte) func([]byte) []byte {
		return func(b []byte) []byte {
			b[at] = value
			return resealed(b)
		}
	}
	for _, c := range []struct {
		want   string
		damage func([]byte) []byte
	}{
		{"not one whole batch", func([]byte) []byte { return nil }},
		{"not one whole batch", func(b []byte) []byte { return b[:len(b)-1] }},
		{"not one whole batch", func(b []byte) []byte { return slices.Repeat(b, 2) }},
		{"CRC", func(b []byte) []byte { b[100]++; return b }},
		{"format version 1", set(16, 1)},
		{"control batch", set(22, 1<<5)},
		{"no codec 5", set(22, 5)},
		{"gzip", set(22, byte(sarama.CompressionGZIP))},
		{"holds 3 records, but its header says 4", set(60, 4)},
		{"record 2 of the batch is malformed", func(b []byte) []byte { return resealed(b[:len(b)-1]) }},
	} {
		_, err := serverwire.DecodeBatch(c.damage(encode(t, sarama.CompressionNone, sampleBatch())), roomy)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestDecodeSurvivesDamageThatTheCRCHides(t *testing.T) {
	small := serverwire.Batch{Records: sampleBatch().Records[1:]}
	for _, kind := range codecs {
		intact := encode(t, kind, small)
		rapid.Check(t, func(t *rapid.T) {
			damaged := slices.Clone(intact)
			damaged[rapid.IntRange(57, len(damaged)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "value")
			if got, err := serverwire.DecodeBatch(resealed(damaged), roomy); err == nil {
				require.Len(t, got.Records, len(small.Records))
			}
		})
	}
}
