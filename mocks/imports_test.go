package mocks_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A user's tests should not have to require a second Kafka client.
func TestNeedsOnlyKmsgOfFranzGo(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".").CombinedOutput()
	require.NoError(t, err, "%s", output)
	modules := strings.Fields(string(output))
	require.Contains(t, modules, "github.com/IBM/sarama")
	assert.NotContains(t, modules, "github.com/twmb/franz-go")
}
