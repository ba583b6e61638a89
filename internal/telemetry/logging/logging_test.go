package logging_test

import (
	"bytes"
	"log"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
)

func TestLinesGoToTheLoggersThatSaramaHasAtTheTime(t *testing.T) {
	failures, debug := sarama.Logger, sarama.DebugLogger
	t.Cleanup(func() { sarama.Logger, sarama.DebugLogger = failures, debug })
	var logger logging.Logger
	var got bytes.Buffer
	sarama.Logger, sarama.DebugLogger = log.New(&got, "failure ", 0), log.New(&got, "debug ", 0)

	logger.Printf("a%d", 1)
	logger.Debugf("b%d", 2)
	require.Equal(t, "failure saramapipe: a1\ndebug saramapipe: b2\n", got.String())
}
