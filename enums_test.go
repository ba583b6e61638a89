package saramapipe_test

import (
	"encoding"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
)

func testEnum[T ~int, P interface {
	*T
	encoding.TextUnmarshaler
}](t *testing.T, names map[T]string) {
	t.Helper()
	for value, name := range names {
		number := fmt.Sprintf("%d", value)
		assert.Equal(t, name, fmt.Sprint(value))
		for _, text := range []string{name, number, " " + strings.ToUpper(name) + "\r\n", strings.ReplaceAll(name, "-", ""), strings.ReplaceAll(name, "-", "_")} {
			got := T(99)
			require.NoError(t, P(&got).UnmarshalText([]byte(text)))
			assert.Equal(t, value, got, text)
		}

		// JSON holds numbers, as keys too, and is read back.
		encoded, err := json.Marshal(map[T]T{value: value})
		require.NoError(t, err)
		assert.JSONEq(t, `{"`+number+`":`+number+`}`, string(encoded))
		for _, text := range []string{string(encoded), `{"` + name + `":"` + name + `"}`} {
			var got map[T]T
			require.NoError(t, json.Unmarshal([]byte(text), &got))
			assert.Equal(t, map[T]T{value: value}, got)
		}
	}

	got := T(1)
	for _, bad := range []string{`"fast"`, `"-"`, `1.5`, `true`, `[]`, `"` + strings.Repeat("x", 1000) + `"`} {
		err := json.Unmarshal([]byte(bad), &got)
		require.ErrorContains(t, err, "must be one of "+names[0], bad)
		assert.Less(t, len(err.Error()), 250)
	}
	require.NoError(t, json.Unmarshal([]byte("null"), &got))
	assert.Equal(t, T(1), got, "neither an error nor null changes the value")
	require.NoError(t, P(&got).UnmarshalText(nil))
	assert.Zero(t, got)
}

func TestEnumsAreReadFromNamesAndNumbersAndWrittenToJSONAsNumbers(t *testing.T) {
	testEnum(t, map[saramapipe.Ordering]string{saramapipe.Strict: "strict", saramapipe.Relaxed: "relaxed"})
	testEnum(t, map[saramapipe.Preference]string{saramapipe.Balanced: "balanced", saramapipe.LowLatency: "low-latency", saramapipe.LowCost: "low-cost"})
	testEnum(t, map[saramapipe.Limit]string{
		saramapipe.LimitNone: "none", saramapipe.LimitWindow: "window", saramapipe.LimitBroker: "broker", saramapipe.LimitBuffer: "buffer",
		saramapipe.LimitThrottle: "throttle", saramapipe.LimitRetry: "retry", saramapipe.LimitPrice: "price",
	})
	testEnum(t, map[saramapipe.ConnectionState]string{
		saramapipe.StateDisconnected: "disconnected", saramapipe.StateConnecting: "connecting",
		saramapipe.StateHandshaking: "handshaking", saramapipe.StateReady: "ready",
	})
}

func TestAConfigGoesThroughJSONWithoutItsLoggerAndHooks(t *testing.T) {
	plain := saramapipe.Config{Enable: true, Ordering: saramapipe.Relaxed, Prefer: saramapipe.LowCost}
	full := plain
	full.Logger, full.Hooks = slog.Default(), &saramapipe.Hooks{OnRequest: func(saramapipe.RequestInfo) {}}
	encoded, err := json.Marshal(full)
	require.NoError(t, err)
	var got saramapipe.Config
	require.NoError(t, json.Unmarshal(encoded, &got))
	assert.Equal(t, plain, got)

	require.NoError(t, got.Validate())
	require.NoError(t, json.Unmarshal([]byte(`{"Enable": false, "Ordering": 7}`), &got))
	assert.ErrorContains(t, got.Validate(), "Ordering must be Strict or Relaxed, not 7")
	assert.ErrorContains(t, saramapipe.Config{MaxPartitionBytes: 1 << 30}.Validate(), "must not exceed MaxBufferedBytes", "the default counts")
}
