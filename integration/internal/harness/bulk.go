package harness

import (
	"bytes"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

// A full batch takes twelve round trips to pass the window, as it does on a long link to a
// broker with default buffers.
const (
	bulkRoundTrip = 50 * time.Millisecond
	bulkWindow    = 32 << 10
	// BulkBatchBytes bounds a batch, which then has [BulkBatch] messages.
	BulkBatchBytes  = 12 * bulkWindow
	BulkBatch       = 7
	bulkRecordBytes = 50 << 10
	// BulkBacklog is enough messages for every spare connection.
	BulkBacklog = 20 * BulkBatch
)

// UseWindow sends all traffic through a link with a TCP window. It passes bytes on as they
// come, so it is the broker that holds an unfinished request. It turns early uploads on.
func (f *Fixture) UseWindow() *faultnet.Link {
	link := faultnet.NewStreaming(faultnet.Conditions{RoundTrip: bulkRoundTrip, Window: bulkWindow})
	f.T.Cleanup(link.Close)
	f.T.Cleanup(f.Finish) // before the link closes
	f.Conf.Net.Proxy.Enable, f.Conf.Net.Proxy.Dialer = true, link
	f.Conf.Producer.Partitioner, f.Conf.Producer.MaxMessageBytes = sarama.NewManualPartitioner, BulkBatchBytes
	f.Pipe.Connections, f.Pipe.EarlyUploads = 0, true
	return link
}

// BulkMessage returns a large message for partition 0, with a value of its own.
func (f *Fixture) BulkMessage() *sarama.ProducerMessage {
	msg := f.Message(0)
	value := bytes.Repeat([]byte{' '}, bulkRecordBytes)
	copy(value, msg.Value.(sarama.StringEncoder))
	msg.Value = sarama.ByteEncoder(value)
	return msg
}

// Bulk is a backlog on partition 0.
type Bulk struct {
	fixture *Fixture
	pending atomic.Int64
	failure atomic.Pointer[error] // the first
}

// NewBulk returns a backlog that is still empty.
func (f *Fixture) NewBulk() *Bulk { return &Bulk{fixture: f} }

// KeepUntil keeps the backlog full until done. No message may fail meanwhile.
func (b *Bulk) KeepUntil(what string, done func() bool) {
	f := b.fixture
	f.T.Helper()
	f.Poll(what, func() bool {
		for b.pending.Load() < BulkBacklog {
			b.pending.Add(1)
			f.Produce(f.BulkMessage(), func(err error) {
				if b.pending.Add(-1); err != nil {
					b.failure.CompareAndSwap(nil, &err)
				}
			})
		}
		require.NoError(f.T, b.Err())
		return done()
	})
}

// KeepUntilReleased keeps the backlog full until so many more uploads have been released.
func (b *Bulk) KeepUntilReleased(more int64) {
	f := b.fixture
	f.T.Helper()
	want := f.Producer.Stats().UploadsReleased + more
	b.KeepUntil("uploads to be released", func() bool { return f.Producer.Stats().UploadsReleased >= want })
}

// Finish waits for the backlog, all of which must succeed.
func (b *Bulk) Finish() {
	f := b.fixture
	f.T.Helper()
	require.NoError(f.T, f.Producer.Flush(f.Ctx))
	require.NoError(f.T, b.Err())
}

// Err returns the first failure so far.
func (b *Bulk) Err() error {
	if err := b.failure.Load(); err != nil {
		return *err
	}
	return nil
}
