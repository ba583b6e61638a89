package harness

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

func TestOnlyAMissingToolOutsideCIMayBeSkipped(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, missing := kafkatest.StartKDC(t.Context())
	require.ErrorContains(t, missing, "apt install krb5-kdc")

	t.Setenv("CI", "")
	assert.True(t, MaySkip(missing))
	assert.False(t, MaySkip(errors.New("the KDC crashed")))
	assert.False(t, MaySkip(nil))
	t.Setenv("CI", "true")
	assert.False(t, MaySkip(missing))
}
