package interop_test

import (
	"context"
	"encoding/hex"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
)

// readWithJava returns what Kafka's own consumer finds in partition 0 of each topic.
func readWithJava(t *testing.T, topics []string) map[string][]audit.Stored {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.TestTimeout)
	defer cancel()
	output, err := apache.cluster.RunJava(ctx, "testdata/ReadBack.java", append(apache.cluster.Addrs(), topics...)...)
	require.NoError(t, err)

	logs := map[string][]audit.Stored{}
	for line := range strings.Lines(output) {
		if rest, ok := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "record "); ok {
			stored := parseRecord(t, strings.Split(rest, " "))
			logs[stored.Topic] = append(logs[stored.Topic], stored)
		}
	}
	return logs
}

func parseRecord(t *testing.T, fields []string) audit.Stored {
	t.Helper()
	number := func(field string) int64 {
		n, err := strconv.ParseInt(field, 10, 64)
		require.NoError(t, err)
		return n
	}
	nullable := func(field string) []byte {
		if field == "null" {
			return nil
		}
		decoded, err := hex.AppendDecode([]byte{}, []byte(field))
		require.NoError(t, err)
		return decoded
	}
	stored := audit.Stored{Offset: number(fields[1]), Record: audit.Record{
		Topic: fields[0], Timestamp: time.UnixMilli(number(fields[2])), Key: nullable(fields[3]), Value: nullable(fields[4]),
	}}
	for headers := fields[5:]; len(headers) > 0; headers = headers[2:] {
		stored.Headers = append(stored.Headers, audit.Header{Key: string(nullable(headers[0])), Value: nullable(headers[1])})
	}
	return stored
}
