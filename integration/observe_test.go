package integration_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

func TestTheBrokersOwnMessageReachesTheLogAndStats(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	harness.Needs(t, harness.KeyCheck)
	f := newFixtureOn(t, shared, kafkatest.Topic{Configs: map[string]string{"cleanup.policy": "compact"}}).with(defaults)
	var log strings.Builder
	f.Pipe.Logger = slog.New(slog.NewTextHandler(&log, nil))
	f.start()
	f.failUnwritten(sarama.ErrInvalidRecord, f.produce(f.Message(0)))

	const reason = "Compacted topic cannot accept message without key"
	troubled := f.Producer.Stats().Troubled
	require.Len(t, troubled, 1)
	assert.Contains(t, troubled[0].Reason, reason)
	require.NoError(t, f.Producer.Shutdown(f.Ctx))
	assert.Regexp(t, `level=ERROR msg="messages failed" broker=\d+ topic=\S+ partition=0 .*code=87 broker_message=.*`+reason, log.String())
}
