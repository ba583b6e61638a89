package mocks_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A user's tests should not have to compile a second Kafka client.
func TestDoesNotDependOnKgo(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").CombinedOutput()
	require.NoError(t, err, "%s", output)
	packages := strings.Fields(string(output))
	require.Contains(t, packages, "github.com/IBM/sarama")
	assert.NotContains(t, packages, "github.com/twmb/franz-go/pkg/kgo")
}
