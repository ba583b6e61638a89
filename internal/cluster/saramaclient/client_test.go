package saramaclient_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/cluster/saramaclient"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
)

// fakeClient blocks in each refresh until the test has received its topics.
type fakeClient struct {
	sarama.Client
	conf      *sarama.Config
	refreshes chan []string
	brokers   []*sarama.Broker
	delay     time.Duration
}

func (c *fakeClient) Config() *sarama.Config            { return c.conf }
func (c *fakeClient) Topics() ([]string, error)         { return []string{"followed"}, nil }
func (c *fakeClient) Closed() bool                      { return false }
func (c *fakeClient) LeastLoadedBroker() *sarama.Broker { return sarama.NewBroker("seed.test:9092") }

func (c *fakeClient) Brokers() []*sarama.Broker {
	time.Sleep(c.delay)
	return c.brokers
}

func (c *fakeClient) RefreshMetadata(topics ...string) error {
	c.refreshes <- topics
	return nil
}

func TestRefreshesThatComeDuringOneAreMerged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := &fakeClient{conf: sarama.NewConfig(), refreshes: make(chan []string)}
		fake.conf.Metadata.Full = false
		client := saramaclient.Borrow(fake, logging.Logger{})

		client.Refresh("a")
		synctest.Wait()
		client.Refresh("c", "b")
		client.Refresh("b")
		require.Equal(t, []string{"a"}, <-fake.refreshes)
		require.Equal(t, []string{"b", "c"}, <-fake.refreshes)
		synctest.Wait()
		client.Refresh()
		require.Equal(t, []string{"followed"}, <-fake.refreshes)
	})
}

func TestABlockedClientHoldsOneLookAndThenShowsItsLastView(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := &fakeClient{}
		client := saramaclient.Borrow(fake, logging.Logger{})
		view := client.Look()
		require.Equal(t, []string{"seed.test:9092"}, view.Addresses)

		fake.brokers, fake.delay = []*sarama.Broker{sarama.NewBroker("broker.test:9092")}, time.Minute
		began := time.Now()
		for range 10 {
			require.Equal(t, view, client.Look())
		}
		require.Equal(t, 250*time.Millisecond, time.Since(began))
		time.Sleep(time.Hour)
		require.Equal(t, []string{"broker.test:9092"}, client.Look().Addresses)
		time.Sleep(time.Hour)
	})
}
