package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/load/experiment"
)

func shortDemo(t *testing.T, args ...string) *demo {
	t.Helper()
	d, err := newDemo(append(args, "--rtt=5ms", "--rate=1000", "--warm-up=0s", "--duration=250ms"), io.Discard)
	require.NoError(t, err)
	return d
}

func TestDemoReportsBothProducersSideBySide(t *testing.T) {
	var out strings.Builder
	require.NoError(t, shortDemo(t, "--compression=ZSTD", "--prefer=low-latency").run(t.Context(), &out))
	for _, line := range []string{
		`sarama +saramapipe`,
		`p50 latency( +\d+\.\d ms){2}`,
		`p99 latency( +\d+\.\d ms){2}`,
		`records/s( +\d+){2}`,
		`Sending through saramapipe LowLatency\.\.\.`,
		`Produce requests/s( +[1-9]\d*){2}`,
		`stored per record( +[1-9]\d* B){2}`,
		`.* times sarama's requests and .* times its stored bytes\.`,
		`records audited +250 +250`,
		`audit of the log +passed +passed`,
	} {
		assert.Regexp(t, `(?m)^ *`+line+`$`, out.String())
	}
}

func TestDemoOnALinkThatVariesShowsWhatTheLinkTakes(t *testing.T) {
	var out strings.Builder
	require.NoError(t, shortDemo(t, "--link=stepping").run(t.Context(), &out))
	assert.Contains(t, out.String(), "with a 5 ms round trip, plus a route 50 ms longer")
	assert.Contains(t, out.String(), "a p50 of 5.0 ms and a p99 of 5.0 ms", "the run ends before the first step")
	assert.NotContains(t, out.String(), "in round trips")
}

func TestDemoLinks(t *testing.T) {
	for args, want := range map[string]faultnet.Conditions{
		"":                           {RoundTrip: 70 * time.Millisecond},
		"--link mobile":              faultnet.Mobile.Conditions,
		"--link object-store-serial": faultnet.SerialObjectStore.Conditions,
		"--rtt 1s --link wifi":       {RoundTrip: time.Second, Drift: faultnet.WiFi.Drift},
	} {
		d, err := newDemo(strings.Fields(args), io.Discard)
		require.NoError(t, err)
		assert.Equal(t, want, d.experiment.Link, args)
	}
	for args, want := range map[string]string{
		"--link pigeon":          "--link must be one of steady, mobile, wifi,",
		"--rtt 0s":               "--rtt must be from 1ms to 2s",
		"--link mobile --rtt 3s": "--rtt must be from 1ms to 2s",
		"--rtt soon":             `invalid value "soon" for flag -rtt`,
	} {
		_, err := newDemo(strings.Fields(args), io.Discard)
		assert.ErrorContains(t, err, want, args)
	}
}

type valueEraser struct{}

func (valueEraser) OnSend(msg *sarama.ProducerMessage) { msg.Value = nil }

func newErasingProducer(brokers []string, cfg *sarama.Config) (experiment.Producer, error) {
	cfg.Producer.Interceptors = []sarama.ProducerInterceptor{valueEraser{}}
	return sarama.NewAsyncProducer(brokers, cfg)
}

func TestDemoFailsWhenALogIsWrong(t *testing.T) {
	d := shortDemo(t)
	d.contenders[0].newProducer = newErasingProducer
	var out strings.Builder
	require.ErrorContains(t, d.run(t.Context(), &out), "250 with wrong bytes")
	assert.Regexp(t, `audit of the log +FAILED +passed`, out.String())
}

// Scripts rely on the numbers.
func TestExitCodesAreTheDocumentedOnes(t *testing.T) {
	page, err := os.ReadFile("../../docs/cli.md")
	require.NoError(t, err)
	for _, c := range []struct {
		code, number int
		meaning      string
	}{
		{exitFailure, 1, "records failed"},
		{exitUsage, 2, "a bad flag"},
		{exitUnreachable, 3, "a broker is unreachable"},
		{exitDenied, 4, "TLS, the login"},
		{exitTopic, 5, "the topic is missing"},
		{exitInterrupted, 130, "interrupted"},
	} {
		assert.Equal(t, c.number, c.code, c.meaning)
		assert.Contains(t, string(page), fmt.Sprintf("| %d | %s", c.number, c.meaning))
	}
	assert.Zero(t, run(t.Context(), []string{"demo", "-h"}, io.Discard, io.Discard))
}

func TestAnythingElsePrintsUsage(t *testing.T) {
	for _, args := range [][]string{nil, {"bench"}} {
		var stdout, stderr strings.Builder
		assert.Equal(t, exitUsage, run(t.Context(), args, &stdout, &stderr))
		assert.Empty(t, stdout.String())
		assert.Equal(t, usage, stderr.String())
	}
}

func TestHelpIsNoError(t *testing.T) {
	for _, spelling := range []string{"--help", "-h", "help"} {
		var stdout strings.Builder
		assert.Zero(t, run(t.Context(), []string{spelling}, &stdout, io.Discard))
		assert.Equal(t, usage, stdout.String())
	}
}

func TestInterruptEndsTheDemoQuietly(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	var stdout, stderr strings.Builder
	assert.Equal(t, exitInterrupted, run(ctx, []string{"demo"}, &stdout, &stderr))
	assert.Equal(t, "saramapipe: interrupted\n", stderr.String())
}

func TestVersion(t *testing.T) {
	for _, spelling := range []string{"--version", "-version", "version"} {
		var stdout strings.Builder
		assert.Zero(t, run(t.Context(), []string{spelling}, &stdout, io.Discard))
		assert.Regexp(t, `^saramapipe \S+, with sarama v1\.\d+\.\d+ and `, stdout.String())
		assert.Contains(t, stdout.String(), runtime.Version())
	}
}
