package saramaclient_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/cluster/saramaclient"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
)

// listClient has the same partitions for every topic.
type listClient struct {
	sarama.Client

	mu         sync.Mutex
	partitions []int32
	delay      time.Duration
	reads      int
}

func (c *listClient) Partitions(string) ([]int32, error) {
	c.mu.Lock()
	partitions, delay := c.partitions, c.delay
	c.reads++
	c.mu.Unlock()
	time.Sleep(delay)
	return partitions, nil
}

func (c *listClient) WritablePartitions(topic string) ([]int32, error) { return c.Partitions(topic) }

func (c *listClient) PartitionNotReadable(_ string, partition int32) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return int(partition) >= len(c.partitions)
}

func following(t *testing.T, topics int) (*listClient, *saramaclient.Client) {
	t.Helper()
	fake := &listClient{partitions: []int32{0}}
	client := saramaclient.Borrow(fake, logging.Logger{})
	for i := range topics {
		_, err := client.Partitions(fmt.Sprint(i))
		require.NoError(t, err)
	}
	fake.reads = 0
	time.Sleep(time.Second)
	return fake, client
}

func TestListsFollowTheClientWithoutAskingForATopicThatItHasDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, client := following(t, 1)
		version := client.Version(time.Now())
		for _, partitions := range [][]int32{{0, 1}, nil} {
			time.Sleep(time.Second)
			require.Equal(t, version, client.Version(time.Now()))
			time.Sleep(time.Second)
			fake.partitions, fake.reads = partitions, 0
			version++
			require.Equal(t, version, client.Version(time.Now()))
			all, writable := client.Known("0")
			require.Equal(t, [][]int32{partitions, partitions}, [][]int32{all, writable})
		}
		require.Zero(t, fake.reads)
	})
}

func TestABlockedClientHoldsOneSenderForTwoMilliseconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, client := following(t, 1)
		fake.delay = time.Minute
		began := time.Now()
		for range 10 {
			client.Version(time.Now())
		}
		require.Equal(t, 2*time.Millisecond, time.Since(began))
		time.Sleep(time.Hour)
	})
}

func TestTheListsOfManyTopicsAreReadFarLessOftenThanRecordsCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const topics = 1000
		fake, client := following(t, topics)
		for range 6000 {
			client.Version(time.Now())
			time.Sleep(100 * time.Microsecond)
		}
		require.Equal(t, 10*2*topics, fake.reads, "both lists, every 60 ms")
	})
}
