package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/load"
)

func shortDemo() demo {
	d := newDemo()
	d.trial.RoundTrip = 5 * time.Millisecond
	d.trial.Stream = load.Stream{Rate: 1000, Size: 200, Duration: 250 * time.Millisecond}
	return d
}

func TestDemoReportsBothProducersSideBySide(t *testing.T) {
	var out strings.Builder
	require.NoError(t, shortDemo().run(t.Context(), &out))
	for _, line := range []string{
		`sarama +saramapipe`,
		`p50 latency( +\d+\.\d ms){2}`,
		`p99 latency( +\d+\.\d ms){2}`,
		`records/s( +\d+){2}`,
		`records audited +250 +250`,
		`audit of the log +passed +passed`,
	} {
		assert.Regexp(t, `(?m)^ *`+line+`$`, out.String())
	}
}

type valueEraser struct{}

func (valueEraser) OnSend(msg *sarama.ProducerMessage) { msg.Value = nil }

func TestDemoFailsWhenALogIsWrong(t *testing.T) {
	d := shortDemo()
	d.contenders[0].newProducer = func(brokers []string, cfg *sarama.Config) (sarama.AsyncProducer, error) {
		cfg.Producer.Interceptors = []sarama.ProducerInterceptor{valueEraser{}}
		return sarama.NewAsyncProducer(brokers, cfg)
	}
	var out strings.Builder
	require.ErrorContains(t, d.run(t.Context(), &out), "250 with wrong bytes")
	assert.Regexp(t, `audit of the log +FAILED +passed`, out.String())
}

func TestAnythingElsePrintsUsage(t *testing.T) {
	for _, args := range [][]string{nil, {"bench"}} {
		var stdout, stderr strings.Builder
		assert.Equal(t, exitUsage, run(t.Context(), args, &stdout, &stderr))
		assert.Empty(t, stdout.String())
		assert.Equal(t, usage, stderr.String())
	}
}

func TestInterruptEndsTheDemoQuietly(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	var stdout, stderr strings.Builder
	assert.Equal(t, exitInterrupted, run(ctx, []string{"demo"}, &stdout, &stderr))
	assert.Equal(t, "saramapipe: interrupted\n", stderr.String())
}
