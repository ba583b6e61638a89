package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/report"
)

func TestJSONOutputIsTheReportType(t *testing.T) {
	_, broker := startBroker(t)
	code, printed, stderr := compare(t.Context(), broker, "--json", "--verify")
	require.Zero(t, code, stderr)
	var r report.Report
	require.NoError(t, json.Unmarshal([]byte(printed), &r))
	again, err := json.Marshal(r)
	require.NoError(t, err)
	assert.JSONEq(t, string(again), printed)
}
