package recordbatch_test

import (
	"encoding/binary"
	"hash/crc32"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/saramapipe/saramapipe/internal/protocol/recordbatch"
)

type record struct {
	timestamp  int64
	key, value []byte
	headers    []sarama.RecordHeader
}

var (
	nullableBytes = rapid.OneOf(
		rapid.Just([]byte(nil)),
		rapid.Just([]byte{}),
		rapid.SliceOfN(rapid.Byte(), 1, 300),
	)
	anyHeader = rapid.Custom(func(t *rapid.T) sarama.RecordHeader {
		return sarama.RecordHeader{Key: nullableBytes.Draw(t, "key"), Value: nullableBytes.Draw(t, "value")}
	})
	anyRecord = rapid.Custom(func(t *rapid.T) record {
		return record{
			timestamp: rapid.Int64Range(0, 1<<50).Draw(t, "timestamp"),
			key:       nullableBytes.Draw(t, "key"),
			value:     nullableBytes.Draw(t, "value"),
			headers:   rapid.SliceOfN(anyHeader, 0, 3).Draw(t, "headers"),
		}
	})
)

func TestAnotherDecoderReadsWhatWasWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := rapid.SliceOfN(anyRecord, 1, 80).Draw(t, "records")
		producer := recordbatch.Producer{
			ID:       rapid.Int64Min(-1).Draw(t, "id"),
			Epoch:    rapid.Int16Min(-1).Draw(t, "epoch"),
			Sequence: rapid.Int32Min(-1).Draw(t, "sequence"),
		}
		const prefix = "an earlier batch"
		w := recordbatch.Begin([]byte(prefix))
		var latest int64
		for _, r := range records {
			w.Add(r.timestamp, r.key, r.value, r.headers)
			latest = max(latest, r.timestamp)
		}
		buf := w.End(producer)
		require.Equal(t, prefix, string(buf[:len(prefix)]))
		buf = buf[len(prefix):]

		var batch kmsg.RecordBatch
		require.NoError(t, batch.ReadFrom(buf))
		rest := batch.Records
		require.Equal(t, kmsg.RecordBatch{
			Length:               int32(len(buf) - 12),
			PartitionLeaderEpoch: -1,
			Magic:                2,
			CRC:                  int32(crc32.Checksum(buf[21:], crc32.MakeTable(crc32.Castagnoli))),
			LastOffsetDelta:      int32(len(records) - 1),
			FirstTimestamp:       records[0].timestamp,
			MaxTimestamp:         latest,
			ProducerID:           producer.ID,
			ProducerEpoch:        producer.Epoch,
			FirstSequence:        producer.Sequence,
			NumRecords:           int32(len(records)),
			Records:              rest,
		}, batch)

		for i, want := range records {
			size, n := binary.Varint(rest)
			var got kmsg.Record
			require.NoError(t, got.ReadFrom(rest[:n+int(size)]))
			rest = rest[n+int(size):]
			require.Equal(t, int32(i), got.OffsetDelta)
			require.Equal(t, want.timestamp, batch.FirstTimestamp+got.TimestampDelta64)
			require.Equal(t, want.key, got.Key)
			require.Equal(t, want.value, got.Value)
			require.Len(t, got.Headers, len(want.headers))
			for j, h := range want.headers {
				require.Equal(t, kmsg.Header{Key: string(h.Key), Value: h.Value}, got.Headers[j])
			}
		}
		require.Empty(t, rest)
	})
}
