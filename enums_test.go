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

func testWriting[T ~int](t *testing.T, names map[T]string) {
	t.Helper()
	names[99] = "99"
	for value, name := range names {
		assert.Equal(t, name, fmt.Sprint(value))
		encoded, err := json.Marshal(map[T]T{value: value})
		require.NoError(t, err)
		assert.JSONEq(t, `{"`+name+`":"`+name+`"}`, string(encoded))
	}
}

func testSetting[T ~int, P interface {
	*T
	encoding.TextUnmarshaler
}](t *testing.T, names map[T]string) {
	t.Helper()
	testWriting(t, names)
	for value, name := range names {
		number := fmt.Sprintf("%d", value)
		for _, text := range []string{name, number, " " + strings.ToUpper(name) + "\r\n", strings.ReplaceAll(name, "-", ""), strings.ReplaceAll(name, "-", "_")} {
			got := T(-1)
			require.NoError(t, P(&got).UnmarshalText([]byte(text)))
			assert.Equal(t, value, got, text)
		}

		for _, text := range []string{`{"` + number + `":` + number + `}`, `{"` + name + `":"` + name + `"}`} {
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

func TestSettingsAreWrittenAsNamesAndReadFromNumbersToo(t *testing.T) {
	testSetting(t, map[saramapipe.Ordering]string{saramapipe.Strict: "strict", saramapipe.Relaxed: "relaxed", saramapipe.Gapless: "gapless"})
	testSetting(t, map[saramapipe.Preference]string{saramapipe.Balanced: "balanced", saramapipe.LowLatency: "low-latency", saramapipe.LowCost: "low-cost"})
}

func TestTheEnumsInStatsAreWrittenAsNames(t *testing.T) {
	testWriting(t, map[saramapipe.ReadBack]string{
		saramapipe.ReadBackUntried: "untried", saramapipe.ReadBackAvailable: "available", saramapipe.ReadBackUnavailable: "unavailable",
	})
	testWriting(t, map[saramapipe.Limit]string{
		saramapipe.LimitNone: "none", saramapipe.LimitWindow: "window", saramapipe.LimitBroker: "broker", saramapipe.LimitBuffer: "buffer",
		saramapipe.LimitThrottle: "throttle", saramapipe.LimitRetry: "retry", saramapipe.LimitPrice: "price",
	})
	testWriting(t, map[saramapipe.ConnectionState]string{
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
	assert.ErrorContains(t, got.Validate(), "Ordering must be Strict, Relaxed or Gapless, not 7")
	assert.ErrorContains(t, saramapipe.Config{MaxPartitionBytes: 1 << 30}.Validate(), "must not exceed MaxBufferedBytes", "the default counts")
}
