package faultnet_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/serverwire"
)

// paddedProduce is a request of the given length, with noise after its body.
func paddedProduce(correlationID int32, length int) []byte {
	frame := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{byte(correlationID)}).Read(frame)
	copy(frame, emptyProduce(correlationID, 1))
	return serverwire.SetSize(frame)
}

// Every bound here is a lower one, which a busy machine cannot break.
func TestConditionsHoldRequestsBackOnOpenConnections(t *testing.T) {
	const minTime, requests, length = 100 * time.Millisecond, 4, 10_000
	for name, conditions := range map[string]faultnet.Conditions{
		"round trip": {RoundTrip: minTime},
		"drift":      {Drift: faultnet.Drift{Every: time.Second, Delay: faultnet.LogNormal{Median: minTime / 2}}},
		"flush":      {Flush: faultnet.Flush{Every: time.Millisecond, Upload: faultnet.LogNormal{Median: minTime}}},
		"bandwidth":  {Bandwidth: 2 * requests * length * int(time.Second/minTime)}, // only if shared
		"service":    {Service: minTime / requests},                                 // only if served one at a time
	} {
		t.Run(name, func(t *testing.T) {
			onBothLinks(t, func(t *testing.T, r rig) {
				clients := []client{r.dial(r.brokers[0]), r.dial(r.brokers[1])}
				r.Set(conditions)
				start := time.Now()
				for _, c := range clients {
					_, err := c.Write(bytes.Repeat(paddedProduce(1, length), requests-1))
					require.NoError(t, err)
					_, err = c.Write(paddedProduce(2, length))
					require.NoError(t, err)
				}
				for _, c := range clients {
					c.expect(append(slices.Repeat([]int32{1}, requests-1), 2)...)
				}
				assert.GreaterOrEqual(t, time.Since(start), minTime)
				assert.EqualValues(t, 2*requests*length, r.Stats().ProduceBytes)
			})
		})
	}
}

func TestLiftingALimitFreesTheBacklog(t *testing.T) {
	onBothLinks(t, func(t *testing.T, r rig) {
		r.Set(faultnet.Conditions{Bandwidth: 20_000}) // nearly a minute for the request
		c := r.dial(r.brokers[0])
		written := make(chan error, 1)
		go func() {
			_, err := c.Write(paddedProduce(1, 1<<20))
			written <- err
		}()
		c.expectSilence()
		r.Set(faultnet.Conditions{})
		c.expect(1)
		require.NoError(t, <-written)
	})
}

func TestFramesOfAnyLengthArriveIntact(t *testing.T) {
	onBothLinks(t, func(t *testing.T, r rig) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer func() { _ = listener.Close() }()
		c := r.dial(listener.Addr().String())
		server, err := listener.Accept()
		require.NoError(t, err)
		defer func() { _ = server.Close() }()

		var stream []byte
		lengths := []int{30, 64 << 10, 64<<10 + 1, 30, 3 << 20, 256 << 10, 30}
		for i, length := range lengths {
			stream = append(stream, paddedProduce(int32(i), length)...)
		}
		framed := len(stream)
		stream = append(stream, bytes.Repeat([]byte("not Kafka "), 50_000)...)
		go func() {
			_, _ = c.Write(stream)
			_ = c.Close()
		}()
		got, err := io.ReadAll(server)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(stream, got))
		assert.Equal(t, len(lengths), r.Stats().Produces)
		assert.EqualValues(t, framed, r.Stats().ProduceBytes)
	})
}

func TestListenRedirectsCoordinators(t *testing.T) {
	r := newRig(t)
	addrs, err := r.Listen(r.brokers)
	require.NoError(t, err)
	for _, versions := range []*kversion.Versions{kversion.V2_8_0(), kversion.Stable()} { // one key, and a list of them
		client, err := kgo.NewClient(kgo.SeedBrokers(addrs...), kgo.MaxVersions(versions))
		require.NoError(t, err)
		defer client.Close()
		request := kmsg.FindCoordinatorRequest{CoordinatorKey: "group", CoordinatorKeys: []string{"group"}}
		response, err := request.RequestWith(t.Context(), client.Broker(0))
		require.NoError(t, err)
		host, port := response.Host, response.Port
		for _, c := range response.Coordinators {
			host, port = c.Host, c.Port
		}
		assert.Contains(t, addrs, fmt.Sprintf("%s:%d", host, port), "version %d", response.Version)
	}
}

func TestListenKeepsAClientOnTheLink(t *testing.T) {
	onBothLinks(t, func(t *testing.T, r rig) {
		cfg := sarama.NewConfig()
		cfg.Producer.Return.Successes, cfg.Metadata.Retry.Max = true, 0
		addrs, err := r.Listen(r.brokers)
		require.NoError(t, err)
		producer, err := sarama.NewSyncProducer(addrs[:1], cfg)
		require.NoError(t, err)
		_, _, err = producer.SendMessage(&sarama.ProducerMessage{Topic: topic})
		require.NoError(t, err)
		require.NoError(t, producer.Close())
		assert.Equal(t, 1, r.Stats(r.brokers...).Produces)

		partial, err := r.Listen(r.brokers[:1])
		require.NoError(t, err)
		_, err = sarama.NewSyncProducer(partial, cfg)
		require.ErrorIs(t, err, sarama.ErrOutOfBrokers, "the other broker would be reached directly")

		r.Close()
		_, err = r.Listen(r.brokers)
		assert.ErrorIs(t, err, net.ErrClosed)
	})
}
