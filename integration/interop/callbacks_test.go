package interop_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/integration/internal/harness"
)

// plannedPanic is the one value that the suite's PanicHandler absorbs.
const plannedPanic = "a planned panic"

// brokenSCRAM fails at one step of a real exchange, counted from 1.
type brokenSCRAM struct {
	sarama.SCRAMClient
	stepsLeft int
	fault     func() error
}

func (c *brokenSCRAM) Step(challenge string) (string, error) {
	response, err := c.SCRAMClient.Step(challenge)
	if c.stepsLeft--; c.stepsLeft == 0 {
		err = c.fault()
	}
	return response, err
}

// brokerWithBrokenLogin returns an AsyncBroker whose client has logged in, but which cannot itself.
func (f *fixture) brokerWithBrokenLogin(step int, fault func() error) *saramapipe.AsyncBroker {
	f.T.Helper()
	f.logIn(withSCRAM256)
	var broken atomic.Bool
	generate := f.Conf.Net.SASL.SCRAMClientGeneratorFunc
	f.Conf.Net.SASL.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient {
		if broken.CompareAndSwap(true, false) {
			return &brokenSCRAM{SCRAMClient: generate(), stepsLeft: step, fault: fault}
		}
		return generate()
	}
	client, err := sarama.NewClient([]string{f.addr}, f.Conf)
	require.NoError(f.T, err)
	f.T.Cleanup(func() { assert.NoError(f.T, client.Close()) })
	broker, err := f.Pipe.NewAsyncBroker(client, client.Brokers()[0].ID())
	require.NoError(f.T, err)
	f.T.Cleanup(func() { assert.NoError(f.T, broker.Close()) })
	broken.Store(true)
	return broker
}

// The last step checks the broker's proof, after the broker is already satisfied.
var scramSteps = map[string]int{"first step": 1, "second step": 2, "last step": 3}

func TestLoginCallbackThatFailsEndsOnlyThatConnection(t *testing.T) {
	t.Parallel()
	for name, step := range scramSteps {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, saslOnly)
			failure := errors.New("the vault is sealed")
			broker := f.brokerWithBrokenLogin(step, func() error { return failure })
			_, err := broker.Do(f.Ctx, kmsg.NewPtrMetadataRequest())
			require.ErrorIs(t, err, failure)
			_, err = broker.Do(f.Ctx, kmsg.NewPtrMetadataRequest())
			require.NoError(t, err)
		})
	}
}

func TestLoginCallbackThatPanicsIsNoLogin(t *testing.T) {
	t.Parallel()
	for name, step := range scramSteps {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, saslOnly)
			broker := f.brokerWithBrokenLogin(step, func() error { panic(plannedPanic) })
			_, err := broker.Do(f.Ctx, kmsg.NewPtrMetadataRequest())
			require.ErrorIs(t, err, sarama.ErrSASLAuthenticationFailed)
		})
	}
}

func TestLoginCallbackThatHangsDoesNotHoldUpClose(t *testing.T) {
	t.Parallel()
	f := newFixture(t, saslOnly)
	ctx, hanging := context.WithCancel(f.Ctx)
	f.Pipe.RequestTimeout = 2 * harness.TestTimeout
	broker := f.brokerWithBrokenLogin(2, func() error {
		hanging()
		<-f.Ctx.Done()
		return f.Ctx.Err()
	})
	_, err := broker.Do(ctx, kmsg.NewPtrMetadataRequest())
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, broker.Close())
	require.NoError(t, f.Ctx.Err())
}
