package interop_test

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/integration/internal/harness"
)

// refusal is the error for wrong credentials. kfake only hangs up.
func refusal() error {
	if apache == nil {
		return io.EOF
	}
	return sarama.ErrSASLAuthenticationFailed
}

// loseConnections returns once the producer has noticed.
func (f *fixture) loseConnections() {
	f.T.Helper()
	before := f.Producer.Stats().Connections[0].Reconnects
	f.link.Cut()
	require.Eventually(f.T, func() bool {
		return f.Producer.Stats().Connections[0].Reconnects > before
	}, harness.TestTimeout, pollInterval)
}

// recovers allows for failures that were under way when the cause was removed.
func (f *fixture) recovers() {
	f.T.Helper()
	for f.send(1) != nil {
		time.Sleep(pollInterval)
	}
	require.NoError(f.T, f.send(100))
}

// firstFailure is the error of the constructor or else of the first message, and the dials until then.
func (f *fixture) firstFailure(construct func([]string, *sarama.Config) (sarama.SyncProducer, error)) (dials int, err error) {
	f.T.Helper()
	before := f.link.Stats().Accepted
	producer, err := construct([]string{f.addr}, f.Conf)
	if err == nil {
		_, _, err = producer.SendMessage(f.Message(0))
		require.NoError(f.T, producer.Close())
	}
	require.Error(f.T, err)
	assertDiscreet(f.T, err)
	return f.link.Stats().Accepted - before, err
}

// newStockProducer is sarama.NewSyncProducer, which when it fails would leave its client open.
func (f *fixture) newStockProducer(addrs []string, conf *sarama.Config) (sarama.SyncProducer, error) {
	client, err := sarama.NewClient(addrs, conf)
	if err != nil {
		return nil, err
	}
	f.T.Cleanup(func() { assert.NoError(f.T, client.Close()) })
	return sarama.NewSyncProducerFromClient(client)
}

func TestWrongCredentialsFailAsInSarama(t *testing.T) {
	t.Parallel()
	moments := map[string]func(*fixture){
		"fetching metadata":      func(*fixture) {},
		"getting a producer ID":  func(f *fixture) { f.Conf.Metadata.Full = false; f.BeIdempotent() },
		"sending the first time": func(f *fixture) { f.Conf.Metadata.Full = false },
	}
	type attempt struct {
		with   login
		moment func(*fixture)
	}
	attempts := map[string]attempt{}
	for mechanism, with := range loginsNamed("PLAIN", "SCRAM-SHA-256", "OAUTHBEARER", "GSSAPI password") {
		for name, moment := range moments {
			attempts[mechanism+" "+name] = attempt{with, moment}
		}
	}
	for name, a := range attempts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, saslOnly)
			f.useLink()
			f.link.SetRoundTrip(0) // A delay would slow a tight loop down.
			v := new(vault)
			v.wrong.Store(true)
			f.logInFrom(v, a.with)
			f.Conf.Producer.Transaction.Retry.Max = 3
			a.moment(f)

			stockDials, want := f.firstFailure(f.newStockProducer)
			began := time.Now()
			dials, got := f.firstFailure(f.Pipe.NewSyncProducer)
			for _, cause := range []error{refusal(), sarama.ErrOutOfBrokers} {
				if errors.Is(want, cause) {
					assert.ErrorIs(t, got, cause)
				}
			}
			if f.Conf.Net.SASL.Mechanism == sarama.SASLTypeGSSAPI {
				assert.ErrorContains(t, got, "password/keytab incorrect") // The broker is never asked.
			} else {
				assert.ErrorIs(t, got, refusal())
			}
			assert.LessOrEqual(t, dials, stockDials+mostDials(time.Since(began)))
		})
	}
}

// mostDials is what the doubling pauses between requests for a producer ID allow.
func mostDials(took time.Duration) int {
	dials := 1
	for pause := 20 * time.Millisecond; took > 0; pause *= 2 {
		dials, took = dials+1, took-pause
	}
	return dials
}

func TestRevokedCredentialsFailMessagesUntilRestored(t *testing.T) {
	t.Parallel()
	for name, with := range loginsNamed("SCRAM-SHA-256", "OAUTHBEARER") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, saslOnly)
			f.useLink()
			f.link.SetRoundTrip(0) // A delay would slow a tight loop down.
			v := f.logIn(with)
			f.works()

			v.wrong.Store(true)
			f.loseConnections()
			before := f.link.Stats().Accepted
			err := f.send(100)
			require.ErrorIs(t, err, refusal())
			assert.NotErrorIs(t, err, saramapipe.ErrOutcomeUnknown)
			<-time.After(time.Second) // A loop that went on without messages would show by now.
			// An attempt dials for the records, and twice each for our metadata and every try of the client's.
			dialsPerAttempt := 3 + 2*(f.Conf.Metadata.Retry.Max+1)
			dials := f.link.Stats().Accepted - before
			assert.LessOrEqual(t, dials, dialsPerAttempt*(f.Conf.Producer.Retry.Max+1))

			v.wrong.Store(false)
			f.recovers()
		})
	}
}
