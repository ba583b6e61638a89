package client_test

import (
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

func TestRecordsFollowTheClientToAnotherClusterAndBack(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*fixture){
		"defaults":  func(*fixture) {},
		"topic IDs": func(f *fixture) { f.conf.Version = sarama.V4_1_0_0 },
		"not full":  func(f *fixture) { f.conf.Metadata.Full = false },
		"three brokers": func(f *fixture) {
			f.home, f.conf.Producer.Partitioner = f.newCluster("three", 3), sarama.NewRoundRobinPartitioner
		},
		"idempotent": (*fixture).idempotent,
	} {
		for _, refreshes := range []bool{true, false} {
			onBoth(t, name+"/RefreshMetadata="+strconv.FormatBool(refreshes), func(f *fixture) {
				setUp(f)
				if !f.ours { // It would take the first cluster's producer ID along, which kfake refuses.
					f.conf.Producer.Idempotent = false
				}
				standby := f.newCluster("standby", 2)
				f.start()
				require.NoError(f, f.send(10))
				for _, next := range []*cluster{standby, f.home} {
					before, ids := next.stored(), next.producerIDs.Load()
					f.moveTo(next.ListenAddrs())
					if refreshes {
						require.NoError(f, f.client.RefreshMetadata())
					}
					require.NoError(f, f.send(300))
					require.Equal(f, before+300, next.stored())
					require.Equal(f, f.ours, next.producerIDs.Load() > ids, "numbered under that cluster's own producer ID")
					f.await("the client's brokers", func() bool { return len(f.client.Brokers()) == len(next.ListenAddrs()) })
				}
			})
		}
	}
}

func TestAProducerIDFromBeforeTheFirstRecordIsLeftBehind(t *testing.T) {
	t.Parallel()
	for _, full := range []bool{true, false} {
		t.Run("Full="+strconv.FormatBool(full), func(t *testing.T) {
			f := newFixture(t, true)
			f.idempotent()
			f.conf.Metadata.Full = full
			standby := f.newCluster("standby", 1)
			f.start()
			f.moveTo(standby.ListenAddrs())
			require.NoError(f, f.send(1))
			require.Equal(f, 1, standby.stored())
			require.EqualValues(f, 1, standby.producerIDs.Load())
		})
	}
}

func TestAMoveWithRecordsInFlightFailsNoneAndReportsEachWhereItIs(t *testing.T) {
	t.Parallel()
	for _, idempotent := range []bool{false, true} {
		t.Run("Idempotent="+strconv.FormatBool(idempotent), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, true)
			if idempotent {
				f.idempotent()
			}
			// The standby answers before the first cluster has.
			standby, far := f.newCluster("standby", 1), faultnet.New(50*time.Millisecond)
			f.Cleanup(far.Close)
			farAddrs, err := far.Listen(f.home.ListenAddrs())
			require.NoError(f, err)
			f.start(farAddrs...)

			var moved atomic.Bool
			var results sync.Map // whether each message was sent after the move
			var senders sync.WaitGroup
			for i := range 20 {
				senders.Go(func() {
					time.Sleep(time.Duration(i) * 3 * time.Millisecond) // so that some are always in flight
					for after := false; !after; {
						after = moved.Load()
						msg := f.message()
						if _, _, err := f.producer.SendMessage(msg); assert.NoError(f, err) {
							results.Store(msg, after)
						}
					}
				})
			}
			f.await("a stream", func() bool { return f.home.stored() > 100 })
			f.moveTo(standby.ListenAddrs())
			moved.Store(true)
			senders.Wait()

			first, second := f.log(f.home), f.log(standby)
			require.EqualValues(f, f.serial.Load(), len(first)+len(second), "each is stored once")
			for key, after := range results.Range {
				msg := key.(*sarama.ProducerMessage)
				isIn := func(log []string) bool {
					return int(msg.Offset) < len(log) && sarama.StringEncoder(log[msg.Offset]) == msg.Value
				}
				assert.True(f, isIn(second) || isIn(first) && !after.(bool), "%v at offset %d", msg.Value, msg.Offset)
			}
		})
	}
}

func TestARecordThatTheFirstClusterNeverAnsweredGoesToTheNext(t *testing.T) {
	t.Parallel()
	onBoth(t, "lost", func(f *fixture) {
		standby := f.newCluster("standby", 1)
		f.start()
		require.NoError(f, f.send(1))
		arrived := make(chan struct{})
		f.home.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			close(arrived)
			return nil, nil, true
		})
		result := make(chan error, 1)
		go func() { result <- f.send(1) }()
		<-arrived
		require.NoError(f, f.client.RefreshBrokers(standby.ListenAddrs()))
		f.link.Cut(f.home.ListenAddrs()...)
		require.NoError(f, <-result)
		require.Equal(f, []int{1, 1}, []int{f.home.stored(), standby.stored()})
	})
}

func TestRecordsFailWhileTheClientsNewClusterIsAway(t *testing.T) {
	t.Parallel()
	onBoth(t, "refused", func(f *fixture) {
		f.conf.Metadata.Retry.Backoff, f.conf.Producer.Retry.Backoff = time.Millisecond, time.Millisecond
		standby := f.newCluster("standby", 1)
		f.start()
		require.NoError(f, f.send(1))
		restore := f.link.Refuse(standby.ListenAddrs()...)
		f.moveTo(standby.ListenAddrs())
		require.Error(f, f.send(1))
		restore()
		require.NoError(f, f.send(1))
		require.Equal(f, []int{1, 1}, []int{f.home.stored(), standby.stored()})
	})
}

func TestRecordsFollowTheClientToAnotherClusterAtTheSameAddress(t *testing.T) {
	t.Parallel()
	onBoth(t, "rerouted", func(f *fixture) {
		standby, address := f.newCluster("standby", 1), f.home.ListenAddrs()[0]
		host, portText, _ := net.SplitHostPort(address)
		port, _ := strconv.Atoi(portText)
		standby.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			standby.KeepControl()
			response := request.ResponseKind().(*kmsg.MetadataResponse)
			response.ClusterID, response.Brokers = new("standby"), []kmsg.MetadataResponseBroker{{Host: host, Port: int32(port)}}
			response.Topics = []kmsg.MetadataResponseTopic{{Topic: new(topic), Partitions: []kmsg.MetadataResponseTopicPartition{{}}}}
			return response, nil, true
		})
		f.start()
		require.NoError(f, f.send(1))
		f.routes.Store(address, standby.ListenAddrs()[0])
		f.moveTo([]string{address})
		require.NoError(f, f.client.RefreshMetadata())
		f.await("a record on the standby", func() bool { return assert.NoError(f, f.send(1)) && standby.stored() > 0 })
	})
}

func TestATransactionDoesNotSpanTwoClusters(t *testing.T) {
	t.Parallel()
	onBoth(t, "moved", func(f *fixture) {
		f.idempotent()
		f.conf.Producer.Transaction.ID, f.conf.Producer.Transaction.Retry.Max = "id", 2
		standby := f.newCluster("standby", 1)
		f.start()
		require.NoError(f, f.producer.BeginTxn())
		require.NoError(f, f.send(1))
		f.moveTo(standby.ListenAddrs())
		require.NoError(f, f.client.RefreshMetadata())
		require.Error(f, f.send(1))
		require.Error(f, f.producer.CommitTxn())
		require.Equal(f, []int{1, 0}, []int{f.home.stored(), standby.stored()})
	})
}

// A client that has lost its brokers shows a seed, just as one that was given new seeds does.
func TestASeedOfTheSameClusterCostsNoRetry(t *testing.T) {
	t.Parallel()
	f := newFixture(t, true)
	f.conf.Producer.Retry.Max = 0
	f.routes.Store("bootstrap.invalid:9092", f.home.ListenAddrs()[0])
	f.start("bootstrap.invalid:9092")
	require.NoError(f, f.send(1))
	f.moveTo([]string{"bootstrap.invalid:9092"})
	require.NoError(f, f.send(10))
	require.Equal(f, 11, f.home.stored())
	require.EqualValues(f, 1, f.home.producerIDs.Load())
}

func TestNothingIsSentOnceTheClientIsClosed(t *testing.T) {
	t.Parallel()
	onBoth(t, "closed", func(f *fixture) {
		f.conf.Producer.Retry.Max = 10_000
		f.start()
		require.NoError(f, f.send(1))
		require.NoError(f, f.client.Close())
		_, _, err := f.producer.SendMessage(f.message())
		require.Equal(f, sarama.ErrClosedClient, err)
		require.Equal(f, 1, f.home.stored())
	})
}
