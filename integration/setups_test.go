package integration_test

import (
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/integration/internal/harness"
)

// setup is a way to configure the producer. The main scenarios run under each.
type setup func(*sarama.Config, *saramapipe.Config)

const defaultRetries = 3

// defaults is where every fixture starts: not idempotent, three retries 100 ms
// apart, sarama's timeouts, and acks=all.
func defaults(*sarama.Config, *saramapipe.Config) {}

// patient is idempotent, outlasts any outage, and has no timer that could hide a stall.
func patient(conf *sarama.Config, pipe *saramapipe.Config) {
	pipe.RequestTimeout = never
	conf.Producer.Idempotent, conf.Net.MaxOpenRequests = true, 1
	conf.Producer.RequiredAcks = sarama.WaitForAll
	conf.Metadata.RefreshFrequency = 0
	conf.Producer.Timeout = harness.TestTimeout
	conf.Producer.Retry.Max = 10_000
	conf.Producer.Retry.Backoff = 10 * time.Millisecond
}

// writeOnly is for scenarios about resends, which a read of the log would make needless.
func writeOnly(_ *sarama.Config, pipe *saramapipe.Config) { pipe.DisableReadBack = true }

var setups = map[string]setup{"defaults": defaults, "patient": patient}

var acksSettings = map[string]sarama.RequiredAcks{"acks=all": sarama.WaitForAll, "acks=1": sarama.WaitForLocal}

func (f *fixture) with(s setup) *fixture {
	s(f.Conf, &f.Pipe)
	return f
}

// eachSetup runs a parallel subtest for each setup, or with -short for the defaults.
func eachSetup(t *testing.T, test func(*testing.T, setup)) {
	t.Helper()
	for name, s := range setups {
		if name == "defaults" || !testing.Short() {
			parallel(t, name, func(t *testing.T) { test(t, s) })
		}
	}
}

// parallelSetups is eachSetup for one case of a table.
func parallelSetups(t *testing.T, name string, test func(*testing.T, setup)) {
	t.Helper()
	parallel(t, name, func(t *testing.T) { eachSetup(t, test) })
}
