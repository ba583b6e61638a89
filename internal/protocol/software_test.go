package protocol

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheSoftwareVersionIsOneThatKafkaAccepts(t *testing.T) {
	for version, want := range map[string]string{
		"v1.2.3": "v1.2.3", "v0.0.0-20260101-abc+dirty": "v0.0.0-20260101-abc-dirty", "(devel)": "devel", "": "unknown",
	} {
		ours, other := debug.Module{Path: modulePath, Version: version}, debug.Module{Path: "example.com/app", Version: "v9.9.9"}
		assert.Equal(t, want, versionIn(&debug.BuildInfo{Main: ours}))
		assert.Equal(t, want, versionIn(&debug.BuildInfo{Main: other, Deps: []*debug.Module{&other, &ours}}))
	}
	assert.Equal(t, "unknown", versionIn(nil))
}
