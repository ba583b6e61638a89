package saramaclient_test

import (
	"testing"
	"testing/synctest"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/logging"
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
	})
}
