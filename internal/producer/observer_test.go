package producer

import (
	"io"
	"log/slog"
	"sync"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/producer/message"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
)

// The exporters publish Failed - Unknown as a counter, and a fall would read as a reset.
func TestFailuresThatAreKnownNeverFall(t *testing.T) {
	o := &observer{log: logging.Logger{To: slog.New(slog.DiscardHandler)}}
	unknown := &engineResult{Records: make([]message.Record, 1), Err: io.EOF, MaybeWritten: true}
	unknown.Records[0].Message.Source = new(sarama.ProducerMessage)
	const results = 100_000
	var reporting sync.WaitGroup
	defer reporting.Wait()
	reporting.Go(func() {
		for range results {
			o.result(unknown)
		}
	})
	for counts := o.counts(); counts.Unknown < results; counts = o.counts() {
		require.Zero(t, counts.NotWritten, "an unknown outcome counts as known for a moment")
	}
}
