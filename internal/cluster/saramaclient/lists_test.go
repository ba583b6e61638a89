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
	"github.com/saramapipe/saramapipe/internal/cluster/topics"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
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

func following(t *testing.T, count int) (*listClient, *saramaclient.Lists, *topics.Store) {
	t.Helper()
	fake, store := &listClient{partitions: []int32{0}}, new(topics.Store)
	lists := saramaclient.Borrow(fake, logging.Logger{}).Lists(store)
	for i := range count {
		_, err := lists.LookUp(fmt.Sprint(i), topics.All)
		require.NoError(t, err)
	}
	fake.reads = 0
	time.Sleep(time.Second)
	return fake, lists, store
}

func TestListsFollowTheClientWithoutAskingForATopicThatItHasDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, lists, store := following(t, 1)
		for _, partitions := range [][]int32{{0, 1}, nil} {
			version := store.Version()
			time.Sleep(time.Second)
			lists.Freshen(mono.Now())
			require.Equal(t, version, store.Version())

			time.Sleep(10*time.Millisecond + 50*time.Microsecond)
			fake.partitions, fake.reads = partitions, 0
			lists.Freshen(mono.Now())
			require.Equal(t, topics.Lists{partitions, partitions}, store.Get("0").Lists)
		}
		require.Zero(t, fake.reads)
		require.Empty(t, store.Names())
	})
}

func TestABlockedClientHoldsOneSenderForTwoMilliseconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, lists, _ := following(t, 1)
		fake.delay = time.Minute
		began := mono.Now()
		for range 10 {
			lists.Freshen(mono.Now())
		}
		require.Equal(t, 2*time.Millisecond, mono.Since(began))
		time.Sleep(time.Hour)
	})
}

func TestAStreamDoesNotWaitForListsAndTheyAreReadFarLessOftenThanItsRecordsCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count, records, gap = 1000, 5500, 100 * time.Microsecond
		fake, lists, _ := following(t, count)
		lists.Freshen(mono.Now())
		fake.delay = time.Microsecond
		began := mono.Now()
		for range records {
			lists.Freshen(mono.Now())
			time.Sleep(gap)
		}
		require.Equal(t, records*gap, mono.Since(began))
		require.Equal(t, 10*2*count, fake.reads, "both lists, every 55 ms")
	})
}
