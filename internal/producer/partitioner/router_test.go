package partitioner_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/eapache/go-resiliency/breaker"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/cluster/topics"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer/partitioner"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// fixture is a router with its client, in which topic "missing" does not exist.
type fixture struct {
	*testing.T
	router  *partitioner.Router
	store   topics.Store
	emitted chan emitted

	mu         sync.Mutex
	delay      time.Duration // of each lookup
	partitions []int32       // of which the first has no leader
	added      []int32       // by the next refresh
	refreshes  int
	failing    int  // lookups that are yet to fail
	leaderless bool // no partition is writable, which takes the client a minute to say
}

type emitted struct {
	id        any
	partition int32
	err       error
}

func (*fixture) Freshen(mono.Time) {}

// know stores the lists of topic "a" without a lookup.
func (f *fixture) know(all ...int32) {
	f.store.Update("a", func(t *topics.Topic) { t.Lists = topics.Lists{all, all[1:]} })
}

func (f *fixture) LookUp(topic string, list topics.List) ([]int32, error) {
	ask := f.Partitions
	if list == topics.Writable {
		ask = f.WritablePartitions
	}
	partitions, err := ask(topic)
	f.store.Update(topic, func(t *topics.Topic) { t.Lists[list] = partitions })
	return partitions, err
}

func (f *fixture) Partitions(topic string) ([]int32, error) {
	f.mu.Lock()
	delay, partitions, failing := f.delay, f.partitions, f.failing > 0
	f.failing--
	f.mu.Unlock()
	time.Sleep(delay)
	switch {
	case topic == "missing":
		return nil, sarama.ErrUnknownTopicOrPartition
	case failing:
		return nil, sarama.ErrOutOfBrokers
	}
	return partitions, nil
}

func (f *fixture) WritablePartitions(topic string) ([]int32, error) {
	if f.leaderless {
		time.Sleep(time.Minute)
		return nil, sarama.ErrLeaderNotAvailable
	}
	partitions, err := f.Partitions(topic)
	if err != nil {
		return nil, err
	}
	return partitions[1:], nil
}

func (f *fixture) Recount(string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refreshes++
	f.partitions, f.added = append(f.partitions, f.added...), nil
	return nil
}

func inBubble(t *testing.T, constructor sarama.PartitionerConstructor, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, emitted: make(chan emitted, 100), partitions: []int32{0, 1, 2}}
		f.router = partitioner.NewRouter(partitioner.Config{
			Topics: &f.store, Source: f, NewPartitioner: constructor, DeliveryTimeout: time.Minute,
			Emit: f.emit,
		})
		test(f)
		time.Sleep(24 * time.Hour) // for the slowest lookup
		require.Empty(t, f.emitted, "each record is emitted once")
	})
}

func (f *fixture) route(topic string, id int, partition int32) {
	msg := &sarama.ProducerMessage{Topic: topic, Metadata: id, Partition: partition}
	burst := burstOf(msg)
	if _, queued := f.router.Route(burst); !queued {
		f.emit(burst)
	}
}

func burstOf(msgs ...*sarama.ProducerMessage) []partitioner.Entry {
	burst := make([]partitioner.Entry, len(msgs))
	for i, msg := range msgs {
		burst[i].Message.Source = msg
	}
	return burst
}

func (f *fixture) emit(entries []partitioner.Entry) {
	for _, e := range entries {
		f.emitted <- emitted{e.Message.Source.Metadata, e.Message.Source.Partition, e.Err}
	}
}

func TestRecordsWaitInOrderWithoutTheirSender(t *testing.T) {
	inBubble(t, sarama.NewRoundRobinPartitioner, func(f *fixture) {
		f.delay = time.Second
		start := mono.Now()
		for id := range 3 {
			f.route("a", id, 0)
		}
		require.Zero(f, mono.Since(start))
		for id, partition := range []int32{1, 2, 1} {
			require.Equal(f, emitted{id, partition, nil}, <-f.emitted)
		}
	})
}

func TestOnlyTheFirstOfABurstIsQueued(t *testing.T) {
	inBubble(t, sarama.NewManualPartitioner, func(f *fixture) {
		f.know(0)
		f.added = []int32{3}
		burst := burstOf(&sarama.ProducerMessage{Topic: "a"}, &sarama.ProducerMessage{Topic: "a"}, &sarama.ProducerMessage{Topic: "a", Partition: 3})
		n, queued := f.router.Route(burst)
		require.Equal(f, 2, n)
		require.False(f, queued)
		synctest.Wait()
		require.Empty(f, f.emitted)

		_, queued = f.router.Route(burst[n:])
		require.True(f, queued)
		require.Equal(f, emitted{partition: 3}, <-f.emitted)
	})
}

func TestABurstGoesOnAcrossTopicsUpToOneWhoseRecordsWait(t *testing.T) {
	inBubble(t, sarama.NewManualPartitioner, func(f *fixture) {
		f.know(0)
		f.store.Update("b", func(t *topics.Topic) { t.Lists = topics.Lists{{0}, {0}} })
		f.delay, f.added = time.Second, []int32{3}
		burst := burstOf(&sarama.ProducerMessage{Topic: "a"}, &sarama.ProducerMessage{Topic: "b"}, &sarama.ProducerMessage{Topic: "a"})
		n, _ := f.router.Route(burst)
		require.Equal(f, 3, n)
		require.Equal(f, burst[0].Accepted, burst[2].Accepted)

		f.route("b", 0, 3)
		n, queued := f.router.Route(burstOf(&sarama.ProducerMessage{Topic: "a"}, &sarama.ProducerMessage{Topic: "b"}))
		require.Equal(f, 1, n)
		require.False(f, queued)
		require.Equal(f, emitted{id: 0, partition: 3}, <-f.emitted)
	})
}

// touchy panics for a message that has Metadata.
type touchy struct{ sarama.Partitioner }

func (p touchy) Partition(msg *sarama.ProducerMessage, count int32) (int32, error) {
	if msg.Metadata != nil {
		panic(msg.Metadata)
	}
	return p.Partitioner.Partition(msg, count)
}

func TestAPanicFailsOneRecordOfABurst(t *testing.T) {
	inBubble(t, func(topic string) sarama.Partitioner { return touchy{sarama.NewManualPartitioner(topic)} }, func(f *fixture) {
		f.know(0)
		burst := burstOf(&sarama.ProducerMessage{Topic: "a"}, &sarama.ProducerMessage{Topic: "a", Metadata: "oops"}, &sarama.ProducerMessage{Topic: "a"})
		for rest := burst; len(rest) > 0; {
			n, _ := f.router.Route(rest)
			rest = rest[n:]
		}
		require.NoError(f, burst[0].Err)
		require.ErrorContains(f, burst[1].Err, "the Partitioner panicked: oops")
		require.NoError(f, burst[2].Err)
		require.False(f, burst[2].Accepted.IsZero())
	})
}

func TestAWaitForALookupEndsAtDeliveryTimeout(t *testing.T) {
	inBubble(t, sarama.NewManualPartitioner, func(f *fixture) {
		f.delay = time.Hour
		f.route("a", 0, 0)
		require.Equal(f, engine.ErrDeliveryTimeout, (<-f.emitted).err)
	})
}

func TestKnownListsNeedNoLookupHoweverOldAndAreFollowed(t *testing.T) {
	inBubble(t, sarama.NewRoundRobinPartitioner, func(f *fixture) {
		f.failing = 1
		f.know(0, 1)
		for id := range 3 {
			f.route("a", id, 0)
			require.Len(f, f.emitted, 1)
			require.Equal(f, emitted{id, 1, nil}, <-f.emitted)
			time.Sleep(time.Hour)
		}
		f.know(0, 1, 2)
		f.route("a", 3, 0)
		require.Equal(f, emitted{3, 2, nil}, <-f.emitted)
		require.Equal(f, 1, f.failing, "no lookup has used the failure up")
	})
}

func TestAPartitionBeyondTheListPromptsOneRefreshASecond(t *testing.T) {
	inBubble(t, sarama.NewManualPartitioner, func(f *fixture) {
		f.added = []int32{3}
		f.route("a", 0, 3)
		require.Equal(f, emitted{0, 3, nil}, <-f.emitted)
		for _, refreshes := range []int{1, 2} {
			f.route("a", 1, 4)
			require.Equal(f, sarama.ErrInvalidPartition, (<-f.emitted).err)
			require.Equal(f, refreshes, f.refreshes)
			time.Sleep(time.Second)
		}
	})
}

func TestThreeFailedLookupsOpenTheBreakerForOneTopic(t *testing.T) {
	inBubble(t, sarama.NewManualPartitioner, func(f *fixture) {
		f.delay = time.Second
		failure := func(topic string) error {
			f.route(topic, 0, 0)
			return (<-f.emitted).err
		}
		for range 3 {
			require.Equal(f, sarama.ErrUnknownTopicOrPartition, failure("missing"))
		}
		require.Equal(f, breaker.ErrBreakerOpen, failure("missing"))
		require.NoError(f, failure("a"))
		time.Sleep(10 * time.Second)
		require.Equal(f, sarama.ErrUnknownTopicOrPartition, failure("missing"))
		require.Equal(f, breaker.ErrBreakerOpen, failure("missing"), "one failure opens it again")
	})
}

func TestAFailedLookupFailsOneRecord(t *testing.T) {
	for _, constructor := range []sarama.PartitionerConstructor{sarama.NewManualPartitioner, sarama.NewRoundRobinPartitioner} {
		for failing, last := range []error{nil, nil, nil, breaker.ErrBreakerOpen} {
			inBubble(t, constructor, func(f *fixture) {
				f.delay, f.failing = time.Second, failing
				start := mono.Now()
				for id := range 10 {
					f.route("a", id, 0)
				}
				for id := range 10 {
					if got := <-f.emitted; id < failing {
						require.Equal(f, emitted{id, 0, sarama.ErrOutOfBrokers}, got)
					} else {
						require.Equal(f, last, got.err)
					}
				}
				require.Equal(f, time.Duration(min(failing+1, 3))*time.Second, mono.Since(start))
			})
		}
	}
}

func TestARecordWaitsOnlyForTheListThatItNeeds(t *testing.T) {
	inBubble(t, sarama.NewManualPartitioner, func(f *fixture) {
		f.leaderless = true
		start := mono.Now()
		f.route("a", 0, 2)
		require.Equal(f, emitted{0, 2, nil}, <-f.emitted)
		require.Zero(f, mono.Since(start))
	})
}

func TestTheBreakerForgetsFailuresAfterTenQuietSeconds(t *testing.T) {
	inBubble(t, sarama.NewManualPartitioner, func(f *fixture) {
		for range 5 {
			for range 2 {
				f.route("missing", 0, 0)
				require.Equal(f, sarama.ErrUnknownTopicOrPartition, (<-f.emitted).err)
			}
			time.Sleep(11 * time.Second)
		}
	})
}

func TestStopFailsWhatWaitsAndWhatWould(t *testing.T) {
	inBubble(t, sarama.NewManualPartitioner, func(f *fixture) {
		f.delay = time.Second
		f.route("a", 0, 0)
		f.router.Stop()
		f.route("b", 1, 0)
		require.Equal(f, emitted{0, 0, sarama.ErrShuttingDown}, <-f.emitted)
		require.Equal(f, emitted{1, 0, sarama.ErrShuttingDown}, <-f.emitted)
	})
}
