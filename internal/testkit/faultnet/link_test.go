package faultnet_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

const (
	topic    = "events"
	patience = 20 * time.Second
	// quiet is how long a test listens to conclude that nothing is coming.
	quiet = 50 * time.Millisecond
)

func TestMain(m *testing.M) {
	metrics.UseNilMetrics = true // meters start a goroutine that never ends
	goleak.VerifyTestMain(m)
}

type rig struct {
	*faultnet.Link
	t       *testing.T
	cluster *kfake.Cluster
	brokers []string
}

func newRig(t *testing.T) rig {
	t.Helper()
	return newRigOn(t, faultnet.New(0))
}

// onBothLinks runs a test on a link for faults and on a streaming one.
func onBothLinks(t *testing.T, test func(t *testing.T, r rig)) {
	t.Helper()
	t.Run("buffering", func(t *testing.T) { test(t, newRig(t)) })
	t.Run("streaming", func(t *testing.T) { test(t, newRigOn(t, faultnet.NewStreaming(faultnet.Conditions{}))) })
}

func newRigOn(t *testing.T, link *faultnet.Link) rig {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(1, topic))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	t.Cleanup(link.Close)
	return rig{link, t, cluster, cluster.ListenAddrs()}
}

func (r rig) wait(done func() bool) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	require.NoError(r.t, r.Wait(ctx, done))
}

func (r rig) dial(broker string) client {
	r.t.Helper()
	conn, err := r.Dial("tcp", broker)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	return client{conn, r.t}
}

func (r rig) saramaProducer() sarama.SyncProducer {
	r.t.Helper()
	cfg := sarama.NewConfig()
	cfg.Net.Proxy.Enable, cfg.Net.Proxy.Dialer = true, r.Link
	cfg.Net.MaxOpenRequests = 1
	cfg.Producer.Idempotent = true
	cfg.Producer.RequiredAcks = sarama.WaitForAll
	cfg.Producer.Return.Successes = true
	producer, err := sarama.NewSyncProducer(r.brokers, cfg)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, producer.Close()) })
	return producer
}

// client speaks just enough Kafka to pipeline empty Produce requests.
type client struct {
	net.Conn
	t *testing.T
}

func emptyProduce(correlationID int32, acks int16) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.ProduceRequest{Version: 9, Acks: acks}, correlationID)
}

func (c client) send(correlationIDs ...int32) {
	c.t.Helper()
	for _, id := range correlationIDs {
		_, err := c.Write(emptyProduce(id, 1))
		require.NoError(c.t, err)
	}
}

func (c client) receive(within time.Duration) (correlationID int32, err error) {
	_ = c.SetReadDeadline(time.Now().Add(within))
	var header struct{ Size, CorrelationID int32 }
	if err := binary.Read(c, binary.BigEndian, &header); err != nil {
		return 0, err
	}
	_, err = io.CopyN(io.Discard, c, int64(header.Size-4))
	return header.CorrelationID, err
}

func (c client) expect(correlationIDs ...int32) {
	c.t.Helper()
	for _, want := range correlationIDs {
		got, err := c.receive(patience)
		require.NoError(c.t, err)
		require.Equal(c.t, want, got)
	}
}

func (c client) expectSilence() {
	c.t.Helper()
	_, err := c.receive(quiet)
	require.ErrorIs(c.t, err, os.ErrDeadlineExceeded)
}

func (c client) expectClosed() {
	c.t.Helper()
	_, err := c.receive(patience)
	require.Error(c.t, err)
	require.NotErrorIs(c.t, err, os.ErrDeadlineExceeded)
}

func TestPipelinedRequestsShareOneRoundTrip(t *testing.T) {
	const roundTrip = 200 * time.Millisecond
	onBothLinks(t, func(t *testing.T, r rig) {
		c := r.dial(r.brokers[0])
		r.SetRoundTrip(roundTrip)
		ids := []int32{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}

		start := time.Now()
		c.send(ids...)
		c.expect(ids[0])
		assert.GreaterOrEqual(t, time.Since(start), roundTrip)
		c.expect(ids[1:]...)
		assert.Less(t, time.Since(start), 4*roundTrip)

		c.send(11)
		c.expect(11)
		assert.Equal(t, faultnet.Stats{Open: 1, Accepted: 1, Produces: 11, ProduceBytes: int64(11 * len(emptyProduce(1, 1))), ProduceAnswers: 11, DeepestPipeline: 10}, r.Stats())
	})
}

func TestUnacknowledgedProducesAddNoDepth(t *testing.T) {
	onBothLinks(t, func(t *testing.T, r rig) {
		c := r.dial(r.brokers[0])
		_, err := c.Write(append(emptyProduce(1, 0), emptyProduce(2, 0)...))
		require.NoError(t, err)
		c.send(3)
		c.expect(3)
		assert.Equal(t, 3, r.Stats().Produces)
		assert.Equal(t, 1, r.Stats().DeepestPipeline)
	})
}

func TestCutAndRefusalSpareOtherBrokers(t *testing.T) {
	onBothLinks(t, func(t *testing.T, r rig) {
		victim, bystander := r.dial(r.brokers[0]), r.dial(r.brokers[1])

		restore := r.Refuse(r.brokers[0])
		r.Cut(r.brokers[0])
		victim.expectClosed()
		_, err := r.Dial("tcp", r.brokers[0])
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
		assert.Equal(t, faultnet.Stats{Accepted: 1, Refused: 1}, r.Stats(r.brokers[0]))

		restore()
		for _, c := range []client{bystander, r.dial(r.brokers[0])} {
			c.send(1)
			c.expect(1)
		}
	})
}

func TestSilencedConnectionsStayDeadWithoutAReset(t *testing.T) {
	onBothLinks(t, func(t *testing.T, r rig) {
		before := r.dial(r.brokers[0])
		restore := r.Silence()
		during := r.dial(r.brokers[0])
		restore()

		after := r.dial(r.brokers[0])
		after.send(1)
		after.expect(1)
		for _, c := range []client{before, during} {
			c.send(1)
			c.expectSilence()
			require.NoError(t, c.Close())
		}
		r.wait(func() bool { return r.Stats().Open == 1 })
	})
}

func TestStallLosesNothing(t *testing.T) {
	onBothLinks(t, func(t *testing.T, r rig) {
		c := r.dial(r.brokers[0])
		resume := r.Stall()
		c.send(1, 2)
		c.expectSilence()
		assert.Zero(t, r.Stats().Produces)
		resume()
		c.expect(1, 2)
	})
}

func TestHeldTrafficIsBounded(t *testing.T) {
	onBothLinks(t, func(t *testing.T, r rig) {
		r.OnRequest(func(*faultnet.Request) faultnet.Verdict { return faultnet.Hold(make(chan struct{})) })
		c := r.dial(r.brokers[0])
		frame := append(emptyProduce(1, 0), make([]byte, 1<<20)...)
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))

		var err error
		for sent := 0; sent < 128 && err == nil; sent++ {
			require.NoError(t, c.SetWriteDeadline(time.Now().Add(4*quiet)))
			_, err = c.Write(frame)
		}
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	})
}

func TestVerdictsApplyInStreamOrder(t *testing.T) {
	onBothLinks(t, func(_ *testing.T, r rig) {
		release := make(chan struct{})
		verdicts := map[int32]faultnet.Verdict{1: faultnet.Hold(release), 2: faultnet.Drop(), 4: faultnet.Cut()}
		r.OnAnswer(func(a *faultnet.Answer) faultnet.Verdict { return verdicts[a.Request.CorrelationID] })
		c := r.dial(r.brokers[0])

		c.send(1, 2, 3, 4, 5)
		r.wait(func() bool { return r.Stats().ProduceAnswers == 5 })
		c.expectSilence()
		close(release)
		c.expect(1, 3)
		c.expectClosed()
	})
}

func TestHeldRequestOutlivesItsClient(t *testing.T) {
	r := newRig(t)
	release := make(chan struct{})
	r.OnRequest(func(*faultnet.Request) faultnet.Verdict { return faultnet.Hold(release) })
	served := make(chan struct{})
	r.cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		close(served)
		return nil, nil, false
	})
	c := r.dial(r.brokers[0])
	c.send(1)
	require.NoError(t, c.Close())
	r.wait(func() bool { return r.Stats().Open == 0 })

	close(release)
	select {
	case <-served:
	case <-time.After(patience):
		t.Fatal("the broker never got the request")
	}
}

func TestBatchHeadersShowSequences(t *testing.T) {
	onBothLinks(t, func(t *testing.T, r rig) {
		var seen []faultnet.Batch
		r.OnRequest(func(request *faultnet.Request) faultnet.Verdict {
			batches, err := request.Batches()
			assert.NoError(t, err)
			seen = append(seen, batches...)
			return faultnet.Pass()
		})
		producer := r.saramaProducer()
		for range 2 {
			_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: topic})
			require.NoError(t, err)
		}

		r.wait(func() bool { return len(seen) == 2 })
		assert.GreaterOrEqual(t, seen[0].ProducerID, int64(0))
		assert.Equal(t, faultnet.Batch{Topic: topic, ProducerID: seen[0].ProducerID, BaseSequence: 1, Count: 1}, seen[1])
	})
}

func TestFramesSurviveDecodingAndRewriting(t *testing.T) {
	onBothLinks(t, func(t *testing.T, r rig) {
		r.OnRequest(func(request *faultnet.Request) faultnet.Verdict {
			body, err := request.Decode()
			if !assert.NoError(t, err) {
				return faultnet.Cut()
			}
			return faultnet.Replace(request.Encode(body))
		})
		r.OnAnswer(func(answer *faultnet.Answer) faultnet.Verdict {
			body, err := answer.Decode()
			if !assert.NoError(t, err) {
				return faultnet.Cut()
			}
			if produce, ok := body.(*kmsg.ProduceResponse); ok {
				produce.Topics[0].Partitions[0].ErrorCode = kerr.TopicAuthorizationFailed.Code
			}
			return faultnet.Replace(answer.Encode(body))
		})

		_, _, err := r.saramaProducer().SendMessage(&sarama.ProducerMessage{Topic: topic})
		require.ErrorIs(t, err, sarama.ErrTopicAuthorizationFailed)
	})
}

func TestOtherProtocolsPassThrough(t *testing.T) {
	onBothLinks(t, func(t *testing.T, r rig) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer func() { _ = listener.Close() }()
		c := r.dial(listener.Addr().String())
		server, err := listener.Accept()
		require.NoError(t, err)

		const greeting = "\x16\x03\x01 starts a TLS handshake"
		_, err = io.WriteString(server, greeting)
		require.NoError(t, err)
		require.NoError(t, server.Close())
		got, err := io.ReadAll(c)
		require.NoError(t, err)
		assert.Equal(t, greeting, string(got))
	})
}

func TestCloseEndsConnectionsAndDials(t *testing.T) {
	onBothLinks(t, func(t *testing.T, r rig) {
		c := r.dial(r.brokers[0])
		r.Stall()
		c.send(1)
		r.Close()
		c.expectClosed()
		_, err := r.Dial("tcp", r.brokers[0])
		require.Error(t, err)
	})
}
