package interop_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

type codec struct {
	kind  sarama.CompressionCodec
	level int
}

const defaultLevel = sarama.CompressionLevelDefault

// codecLadders each go from the largest output to the smallest.
var codecLadders = [][]codec{
	{{sarama.CompressionGZIP, 0}, {sarama.CompressionGZIP, 1}, {sarama.CompressionGZIP, 9}},
	{{sarama.CompressionZSTD, 1}, {sarama.CompressionZSTD, 19}},
	{{sarama.CompressionNone, defaultLevel}, {sarama.CompressionSnappy, defaultLevel}},
	{{sarama.CompressionNone, defaultLevel}, {sarama.CompressionLZ4, defaultLevel}},
	{{sarama.CompressionNone, defaultLevel}, {sarama.CompressionGZIP, defaultLevel}},
	{{sarama.CompressionNone, defaultLevel}, {sarama.CompressionZSTD, defaultLevel}},
}

func TestCompression(t *testing.T) {
	t.Parallel()
	sizes := map[codec]int64{}
	var fixtures []*fixture
	var topics []string
	for _, ladder := range codecLadders {
		for i, c := range ladder {
			if sizes[c] == 0 {
				f := newFixture(t, plaintext)
				sizes[c] = f.sendCompressed(c)
				fixtures, topics = append(fixtures, f), append(topics, f.Topic)
			}
			if i > 0 {
				assert.Less(t, sizes[c], sizes[ladder[i-1]], "%+v against %+v", c, ladder[i-1])
			}
		}
	}

	t.Run("read by the Java consumer", func(t *testing.T) {
		harness.NeedsKafka(t)
		logs := readWithJava(t, topics)
		for _, f := range fixtures {
			report := f.Ledger.Check(slices.Values(logs[f.Topic]), audit.Options{})
			assert.NoError(t, report.Err(), "%v at level %d", f.Conf.Producer.Compression, f.Conf.Producer.CompressionLevel)
		}
	})
}

// sendCompressed sends the same batches whatever the codec, and returns their size on the wire.
func (f *fixture) sendCompressed(c codec) int64 {
	f.T.Helper()
	f.Conf.Producer.Compression, f.Conf.Producer.CompressionLevel = c.kind, c.level
	f.Conf.Producer.Flush.Frequency = time.Hour // Only a flush ends a batch.
	f.useLink()
	var size atomic.Int64
	f.link.OnRequest(func(request *faultnet.Request) faultnet.Verdict {
		if request.Key == kmsg.Produce {
			size.Add(int64(len(request.Wire)))
			assert.Equal(f.T, c.kind, codecOf(f.T, request))
		}
		return faultnet.Pass()
	})
	f.start()
	for _, batch := range awkwardBatches() {
		for _, msg := range batch {
			msg.Topic = f.Topic
			f.produce(msg, func() {})
		}
		require.NoError(f.T, f.flush())
	}
	return size.Load()
}

func codecOf(t *testing.T, request *faultnet.Request) sarama.CompressionCodec {
	t.Helper()
	body, err := request.Decode()
	var batch kmsg.RecordBatch
	if assert.NoError(t, err) {
		assert.NoError(t, batch.ReadFrom(body.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records))
	}
	const codecBits = 7
	return sarama.CompressionCodec(batch.Attributes & codecBits)
}

// awkwardBatches has the least that a codec can be given, every kind of null
// and empty field, and text and noise that span several of any codec's blocks.
func awkwardBatches() [][]*sarama.ProducerMessage {
	source := rand.NewChaCha8([32]byte{})
	noise := make([]byte, 140<<10)
	_, _ = source.Read(noise)

	var text []*sarama.ProducerMessage
	random, now := rand.New(source), time.Now()
	for i := range 300 {
		var value []byte
		for range 30 { // Phrases that overlap reward a codec that searches harder.
			start := random.IntN(3000)
			value = fmt.Appendf(value, "%x ", noise[start:start+3+random.IntN(16)])
		}
		text = append(text, &sarama.ProducerMessage{
			Key: sarama.StringEncoder(fmt.Sprint("key ", i)), Value: sarama.ByteEncoder(value),
			Timestamp: now.Add(time.Duration(i%7-i%3) * time.Second),
		})
	}

	empty, word := sarama.StringEncoder(""), sarama.StringEncoder("word")
	return [][]*sarama.ProducerMessage{
		{{}},
		{
			{Key: word}, {Value: word}, {Key: empty, Value: empty},
			{Headers: []sarama.RecordHeader{
				{Key: []byte("null")}, {Key: []byte("empty"), Value: []byte{}}, {Key: []byte{}, Value: []byte("no name")},
				{Key: []byte("größe"), Value: []byte{0, 255}}, {Key: []byte("größe"), Value: []byte("again")},
			}},
		},
		text,
		{{Value: sarama.ByteEncoder(noise)}},
	}
}
