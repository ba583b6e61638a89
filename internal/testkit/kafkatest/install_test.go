//go:build unix

package kafkatest

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// bareMachine leaves an empty cache and only the given scripts on PATH.
func bareMachine(t *testing.T, scripts map[string]string) {
	t.Helper()
	home := t.TempDir()
	for _, name := range []string{"PATH", "HOME", "XDG_CACHE_HOME"} {
		t.Setenv(name, home)
	}
	t.Setenv("JAVA_HOME", "")
	for name, script := range scripts {
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte("#!/bin/sh\n"+script), 0o755))
	}
}

func TestMissingToolsAreNamed(t *testing.T) {
	for name, test := range map[string]struct {
		scripts map[string]string
		want    string
	}{
		"no Java":  {nil, "install a JDK"},
		"old Java": {map[string]string{"java": `echo 'openjdk version "1.8.0_392"'`}, "needs a newer Java"},
		"no Maven": {map[string]string{"java": `echo 'openjdk version "21" 2023-09-19'`}, "apt install maven"},
	} {
		t.Run(name, func(t *testing.T) {
			bareMachine(t, test.scripts)
			_, err := StartReal(t.Context(), RealOptions{})
			require.ErrorContains(t, err, test.want)
		})
	}
}

func TestBrokenDownloadIsNotCached(t *testing.T) {
	bareMachine(t, map[string]string{"mvn": "/bin/mkdir output; : > output/half.jar; echo connection reset; exit 1"})
	for range 2 {
		_, err := fetchJars(t.Context(), DefaultVersion)
		require.ErrorContains(t, err, "connection reset")
	}
}

func TestCachedJarsNeedNoMaven(t *testing.T) {
	bareMachine(t, map[string]string{"mvn": "/bin/mkdir output; : > output/kafka.jar"})
	_, err := fetchJars(t.Context(), DefaultVersion)
	require.NoError(t, err)

	t.Setenv("PATH", "")
	jars, err := fetchJars(t.Context(), DefaultVersion)
	require.NoError(t, err)
	assert.FileExists(t, filepath.Join(jars, "kafka.jar"))
}

func TestConcurrentFetchesRunMavenOnce(t *testing.T) {
	bareMachine(t, map[string]string{"mvn": `echo run >> "$HOME/runs"; /bin/sleep 0.2; /bin/mkdir output`})
	var fetching sync.WaitGroup
	for range 4 {
		fetching.Go(func() {
			_, err := fetchJars(t.Context(), DefaultVersion)
			assert.NoError(t, err)
		})
	}
	fetching.Wait()
	runs, err := os.ReadFile(filepath.Join(os.Getenv("HOME"), "runs"))
	require.NoError(t, err)
	assert.Equal(t, "run\n", string(runs))
}

func TestMalformedVersionIsRefused(t *testing.T) {
	_, err := StartReal(t.Context(), RealOptions{Version: "../latest"})
	require.ErrorContains(t, err, "not a Kafka version")
}

func TestNisshiSaysWhyItDoesNotStart(t *testing.T) {
	const install = `while [ "$1" != --root ]; do shift; done; /bin/mkdir -p "$2/bin"; /bin/cp "$HOME/broker" "$2/bin/nisshi"`
	for want, scripts := range map[string]map[string]string{
		"needs Cargo":    nil,
		"no linker":      {"cargo": "echo no linker; exit 1"},
		"address in use": {"cargo": install, "broker": "echo address in use; exit 1"},
	} {
		t.Run(want, func(t *testing.T) {
			bareMachine(t, scripts)
			_, err := StartNisshi(t.Context())
			require.ErrorContains(t, err, want)
		})
	}
}
