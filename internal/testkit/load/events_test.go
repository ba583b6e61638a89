package load_test

import (
	"encoding/json"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

func TestEventsAreJSONOfTheStatedSizeKeyedByUser(t *testing.T) {
	events, again, bytes := load.NewEvents(), load.NewEvents(), 0
	for range 1000 {
		record := events.Next()
		var fields struct {
			User string `json:"user_id"`
		}
		require.NoError(t, json.Unmarshal(record.Value, &fields))
		require.Equal(t, fields.User, string(record.Key))
		require.Equal(t, record, again.Next())
		bytes += len(record.Value)
	}
	assert.InEpsilon(t, load.EventSize, bytes/1000, 0.03)
}

// The benchmark's compressed rows, and their byte quota, rest on these sizes.
func TestEventsCompressFarBetterTogether(t *testing.T) {
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	stored := func(records int) int {
		const batches, batchHeader = 50, 61
		events, bytes := load.NewEvents(), 0
		for range batches {
			var plain []byte
			for i := range records {
				event := events.Next()
				record := kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: int64(2 * i), Key: event.Key, Value: event.Value}
				record.Length = int32(len(record.AppendTo(nil)) - 1)
				plain = record.AppendTo(plain)
			}
			bytes += batchHeader + len(encoder.EncodeAll(plain, nil))
		}
		return bytes / batches / records
	}
	t.Log(stored(29), stored(15), stored(6), stored(2), stored(1))
	assert.InEpsilon(t, 55, stored(29), 0.15)
	assert.Greater(t, stored(1), 5*stored(29))
}
