package integration_test

import (
	"cmp"
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
)

func throttle(pause time.Duration) effect {
	return func(fr *frame) {
		fr.editResponse(func(response *kmsg.ProduceResponse) { response.ThrottleMillis = int32(pause.Milliseconds()) })
	}
}

func TestThrottleLongerThanRequestTimeoutIsWaitedOut(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		const pause = expiry + time.Second
		f := newLightFixture(t, 1).with(s)
		f.Pipe.RequestTimeout = expiry
		f.startWithWindow(window)

		// Like a broker, the link serves nothing more on the connection during the pause.
		f.onResponses(throttle(pause), first(1))
		muted := f.holdResponses(nth(2))
		deliveries := f.sendBehindFullWindow(window)
		f.succeed(deliveries[0])
		defer time.AfterFunc(pause, muted.lift).Stop()

		f.succeed(deliveries...)
		f.checkThrottleObeyed(window)
	})
}

func TestThrottleHoldsUpNeitherOtherBrokersNorShutdown(t *testing.T) {
	t.Parallel()
	throttled := func(t *testing.T) *fixture {
		t.Helper()
		f := newFixture(t, 2).with(patient)
		f.place(threeBrokers(t)[:2]...)
		f.onResponses(throttle(never), toPartition(0))
		f.startWarm(2)
		return f
	}
	parallel(t, "with nothing waiting", func(t *testing.T) {
		f := throttled(t)
		require.NoError(t, f.Producer.Shutdown(f.Ctx))
	})
	parallel(t, "with records waiting", func(t *testing.T) {
		f := throttled(t)
		waiting := f.send(0, 3)
		for range 10 {
			f.succeed(f.send(1, 1)...)
		}
		f.abort()
		f.failUnwritten(sarama.ErrShuttingDown, waiting...)
		assert.Empty(t, f.attempts(toPartition(0)))
	})
}

func TestQuotaCausesNoTimeout(t *testing.T) {
	t.Parallel()
	needsOwnKafka(t)
	harness.Needs(t, harness.Quotas)
	// A broker averages over ten seconds, so a burst of 14 seconds' worth earns a pause of four.
	const bytesPerSecond, burst = 50_000, 14 * 50_000
	f := newLightFixture(t, 1)
	f.Conf.ClientID, f.Pipe.RequestTimeout = rand.Text(), expiry
	f.limitRate(bytesPerSecond)
	f.startWithWindow(window)

	held := f.holdResponses(first(1))
	deliveries := append([]*delivery{f.produce(f.sized(0, burst))}, f.send(0, 2*window)...)
	f.awaitAttempts(window)
	held.lift()
	f.succeed(deliveries...)

	longest := slices.MaxFunc(f.attempts(), func(a, b attempt) int { return cmp.Compare(a.throttle, b.throttle) })
	assert.Greater(t, longest.throttle, expiry)
	f.checkThrottleObeyed(window)
}

// checkThrottleObeyed expects that the first response paused all requests but those
// in flight, and that none of them expired.
func (f *fixture) checkThrottleObeyed(inFlight int) {
	f.T.Helper()
	attempts := f.attempts()
	assert.Positive(f.T, attempts[0].throttle)
	assert.GreaterOrEqual(f.T, attempts[inFlight].sentAt.Sub(attempts[0].answeredAt), attempts[0].throttle)
	assert.Zero(f.T, f.connection(0).Reconnects)
	assert.Zero(f.T, f.Producer.Stats().Retries)
}

// limitRate sets a quota for the producer's client ID, and waits until the leader enforces it.
// A broker describes a change before it applies it, but after it has applied the one before.
func (f *fixture) limitRate(bytesPerSecond float64) {
	f.T.Helper()
	client := f.otherClient()
	leader := client.Broker(int(f.leader(0).ID))
	for _, rate := range []float64{bytesPerSecond + 1, bytesPerSecond} {
		results, err := kadm.NewClient(client).AlterClientQuotas(f.Ctx, []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &f.Conf.ClientID}},
			Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: rate}},
		}})
		require.NoError(f.T, err)
		require.NoError(f.T, results[0].Err)

		f.Poll("the quota to reach the leader", func() bool {
			request := kmsg.DescribeClientQuotasRequest{
				Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: "client-id", Match: &f.Conf.ClientID}},
			}
			response, err := request.RequestWith(f.Ctx, leader)
			return err == nil && len(response.Entries) > 0 && response.Entries[0].Values[0].Value == rate
		})
	}
}
