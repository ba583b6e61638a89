package recordbatch_test

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/protocol/recordbatch"
	"github.com/saramapipe/saramapipe/internal/testkit/serverwire"
)

func compressed(t *testing.T, kind sarama.CompressionCodec, level int, buf, value []byte) []byte {
	t.Helper()
	codec, err := recordbatch.NewCodec(kind, level)
	require.NoError(t, err)
	w := recordbatch.Begin(buf[:0])
	w.Add(0, nil, value, nil)
	w.Compress(codec)
	return w.End(recordbatch.Producer{})
}

// The limits are those that Config.MaxBufferedBytes states. What is allocated bounds what is held.
func TestACompressorStaysWithinItsStatedMemory(t *testing.T) {
	value, buf := make([]byte, 1_000_000), make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	for _, c := range []struct {
		kind             sarama.CompressionCodec
		level, mebibytes int
	}{
		{sarama.CompressionGZIP, sarama.CompressionLevelDefault, 5},
		{sarama.CompressionGZIP, 9, 5},
		{sarama.CompressionSnappy, sarama.CompressionLevelDefault, 5},
		{sarama.CompressionLZ4, sarama.CompressionLevelDefault, 5},
		{sarama.CompressionZSTD, 1, 5},
		{sarama.CompressionZSTD, sarama.CompressionLevelDefault, 5},
		{sarama.CompressionZSTD, 9, 8},
		{sarama.CompressionZSTD, 22, 40},
	} {
		// The race detector makes a pool drop a quarter of what it is given.
		least := uint64(1 << 62)
		for range 20 {
			runtime.GC()
			runtime.GC() // Two collections empty a pool.
			if least = min(least, allocatedBy(func() { compressed(t, c.kind, c.level, buf, value) })); least < uint64(c.mebibytes)<<20 {
				break
			}
		}
		t.Logf("%v at level %d: %.1f MiB", c.kind, c.level, float64(least)/(1<<20))
		require.Less(t, least, uint64(c.mebibytes)<<20)
	}
}

func allocatedBy(f func()) uint64 {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// Each bubble stands for a user's test. A channel that one made would be fatal in the next.
func TestProducersShareCompressorsEvenAcrossBubbles(t *testing.T) {
	value, buf := bytes.Repeat([]byte("saramapipe"), 20_000), make([]byte, 1<<20)
	least := uint64(1 << 62)
	for i := range 20 {
		synctest.Test(t, func(t *testing.T) {
			var batch []byte
			record := value[:len(value)>>(i%2)] // zstd treats a single block differently.
			least = min(least, allocatedBy(func() {
				batch = compressed(t, sarama.CompressionZSTD, sarama.CompressionLevelDefault, buf, record)
			}))
			decoded, err := serverwire.DecodeBatch(batch, len(buf))
			require.NoError(t, err)
			require.Equal(t, record, decoded.Records[0].Value)
		})
	}
	require.Less(t, least, uint64(100<<10))
}
