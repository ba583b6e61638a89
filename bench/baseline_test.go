package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/bench/internal/plan"
)

func TestABaselineThatWouldRunAnotherJobIsRefused(t *testing.T) {
	source, err := os.ReadFile(filepath.Join("internal", "job", "job.go"))
	require.NoError(t, err)
	older := t.TempDir()
	dir := filepath.Join(older, "bench", "internal", "job")
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "job.go"), []byte(strings.ReplaceAll(string(source), "Callers", "Other")), 0o644))
	buildFor := func(row string) error {
		return buildBaseline(t.Context(), older, plan.Selection{Rows: regexp.MustCompile(row), Baseline: "old"}.Apply(plan.Rows()))
	}

	assert.EqualError(t, buildFor("sync-64"), "its worker would ignore Callers, which saramapipe@old needs in row sync-64")
	assert.ErrorContains(t, buildFor("bulk-1p"), "find the baseline worker", "a row without Callers gets as far as the build")
}

func TestABaselineMustExist(t *testing.T) {
	assert.ErrorContains(t, buildBaseline(t.Context(), "no-such-revision", nil), "no directory, and git archive failed")
	assert.ErrorContains(t, buildBaseline(t.Context(), t.TempDir(), nil), "has no benchmark")
}
