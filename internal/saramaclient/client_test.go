package saramaclient_test

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/logging"
	"github.com/saramapipe/saramapipe/internal/retry"
	"github.com/saramapipe/saramapipe/internal/saramaclient"
)

// fakeClient blocks in each refresh until the test has received its topics.
type fakeClient struct {
	sarama.Client
	conf      *sarama.Config
	refreshes chan []string
}

func (c *fakeClient) Config() *sarama.Config            { return c.conf }
func (c *fakeClient) Topics() ([]string, error)         { return []string{"followed"}, nil }
func (c *fakeClient) Brokers() []*sarama.Broker         { return nil }
func (c *fakeClient) LeastLoadedBroker() *sarama.Broker { return sarama.NewBroker("seed.test:9092") }

func (c *fakeClient) RefreshMetadata(topics ...string) error {
	c.refreshes <- topics
	return nil
}

func TestRefreshesThatComeDuringOneAreMerged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := &fakeClient{conf: sarama.NewConfig(), refreshes: make(chan []string)}
		fake.conf.Metadata.Full = false
		client, seeds := saramaclient.Borrow(fake, logging.Logger{}), make(chan []string, 10)
		client.WatchSeeds(func(addresses []string) { seeds <- addresses })
		require.Equal(t, []string{"seed.test:9092"}, <-seeds)

		client.Refresh("a")
		synctest.Wait()
		client.Refresh("c", "b")
		client.Refresh("b")
		require.Equal(t, []string{"a"}, <-fake.refreshes)
		require.Equal(t, []string{"b", "c"}, <-fake.refreshes)
		synctest.Wait()
		client.Refresh()
		require.Equal(t, []string{"followed"}, <-fake.refreshes)
		synctest.Wait()
		require.Len(t, seeds, 3)
		client.Release() // fakeClient has no Close to call.
	})
}

type dialerFunc func() (net.Conn, error)

func (d dialerFunc) Dial(_, _ string) (net.Conn, error) { return d() }

// peer returns a config whose every dial is served by serve.
func peer(serve func(net.Conn)) *sarama.Config {
	conf := sarama.NewConfig()
	conf.ApiVersionsRequest, conf.Metadata.Retry.Max, conf.Net.Proxy.Enable = false, 0, true
	conf.Net.Proxy.Dialer = dialerFunc(func() (net.Conn, error) {
		near, far := net.Pipe()
		go serve(far)
		return near, nil
	})
	return conf
}

func TestASeedThatSpeaksHTTPIsNamed(t *testing.T) {
	conf := peer(func(conn net.Conn) {
		go func() { _, _ = io.Copy(io.Discard, conn) }()
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
	})
	_, _, err := saramaclient.Open([]string{"seed.test:9092"}, conf, new(retry.Gate), logging.Logger{})
	require.ErrorContains(t, err, "speaks HTTP")
}

func TestHangUpEndsABlockedCallAndTheGateHoldsTheClientToo(t *testing.T) {
	asked := make(chan struct{}, 1)
	user := peer(func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1024))
		asked <- struct{}{}
	})
	user.Metadata.Full, user.Metadata.Retry.Max, user.Metadata.Retry.Backoff, user.Net.ReadTimeout = false, 1, 0, time.Hour
	calls := 0
	user.Metadata.Retry.BackoffFunc = func(int, int) time.Duration { calls++; return 0 }
	var gate retry.Gate
	client, adjusted, err := saramaclient.Open([]string{"seed.test:9092"}, user, &gate, logging.Logger{})
	require.NoError(t, err)
	defer client.Release()
	require.IsType(t, user.Net.Proxy.Dialer, adjusted.Net.Proxy.Dialer)

	failed := make(chan error)
	go func() { failed <- client.RefreshMetadata("a") }()
	<-asked
	gate.Close()
	client.HangUp()
	require.ErrorIs(t, <-failed, sarama.ErrOutOfBrokers)
	require.Zero(t, calls)
}
