package saramapipe_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/mocks"
)

// threeAddresses lists the mock broker under three addresses, and counts the dials.
func (f *fixture) threeAddresses(dialTime time.Duration) (addrs []string, dials *atomic.Int64) {
	for id := range 3 {
		addrs = append(addrs, fmt.Sprintf("b%d.invalid:9092", id))
	}
	dials = new(atomic.Int64)
	f.conf.Net.Proxy.Dialer = dialFunc(func() (net.Conn, error) {
		dials.Add(1)
		time.Sleep(dialTime)
		return f.broker.Dial("", "")
	})
	return addrs, dials
}

// versionsWith returns an ApiVersions response with the given ceilings. -1 leaves an API out.
func versionsWith(ceilings map[kmsg.Key]int16) *kmsg.ApiVersionsResponse {
	response := kmsg.NewPtrApiVersionsResponse()
	for key := range kmsg.DescribeTransactions + 1 {
		newest, capped := ceilings[key]
		if !capped {
			newest = key.Request().MaxVersion()
		}
		if newest >= 0 {
			response.ApiKeys = append(response.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: newest})
		}
	}
	return response
}

func TestARefusedProducerIDIsLeftAloneForMinutes(t *testing.T) {
	for name, c := range map[string]struct {
		key   kmsg.Key
		reply mocks.Reply
		dials int64
	}{
		"an error code":    {kmsg.InitProducerID, mocks.Reply{Err: sarama.ErrClusterAuthorizationFailed}, 1},
		"the API unlisted": {kmsg.ApiVersions, mocks.Reply{Response: versionsWith(map[kmsg.Key]int16{kmsg.InitProducerID: -1})}, 1},
		"a hang-up":        {kmsg.InitProducerID, mocks.Reply{Drop: true, HangUp: true}, 1 + 3*4}, // then the broker and each seed, three times
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.conf.Metadata.RefreshFrequency = 0
				addrs, dials := f.threeAddresses(0)
				f.on(c.key, always(c.reply))
				p, err := f.pipe.NewProducer(addrs, f.conf)
				require.NoError(f, err)
				defer func() { require.NoError(f, p.Shutdown(f.Context())) }()
				time.Sleep(90 * time.Second)
				assert.Equal(f, c.dials, dials.Load())

				f.broker.Script(nil)
				time.Sleep(time.Minute)
				assert.True(f, p.Stats().Numbered, "the refusal has been lifted")
			})
		})
	}
}

func TestAProducerIDThatIsNotReadyIsAskedForOnTheSameConnection(t *testing.T) {
	inBubble(t, func(f *fixture) {
		addrs, dials := f.threeAddresses(0)
		asked := f.on(kmsg.InitProducerID, always(mocks.Reply{Err: sarama.ErrOffsetsLoadInProgress}))
		p, err := f.pipe.NewProducer(addrs, f.conf)
		require.NoError(f, err)
		defer func() { require.NoError(f, p.Shutdown(f.Context())) }()
		time.Sleep(time.Second)
		assert.Greater(f, asked.seen(), 4)
		assert.EqualValues(f, 1, dials.Load())
	})
}

func TestASlowStartIsNotTakenForASilentBroker(t *testing.T) {
	for name, c := range map[string]struct {
		step  time.Duration
		dials int64
	}{"slow": {650 * time.Millisecond, 1}, "silent": {3 * time.Second, 3}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				addrs, dials := f.threeAddresses(c.step)
				f.broker.Script(func(kmsg.Request) mocks.Reply { return mocks.Reply{Delay: c.step} })
				p, err := f.pipe.NewProducer(addrs, f.conf)
				require.NoError(f, err)
				assert.Equal(f, c.dials, dials.Load())
				time.Sleep(4 * c.step) // The other dials end.
				assert.True(f, p.Stats().Numbered)
				require.NoError(f, p.Shutdown(f.Context()))
			})
		})
	}
}

func TestAProducerIDThatIsIgnoredOrHungUpOnCostsNoRetry(t *testing.T) {
	for name, reply := range map[string]mocks.Reply{
		"left out":          {Drop: true},
		"holding others up": {Delay: time.Hour},
		"a hang-up":         {Drop: true, HangUp: true},
	} {
		for _, full := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ",Full=", full), func(t *testing.T) {
				inBubble(t, func(f *fixture) {
					const roundTrip = 10 * time.Millisecond
					f.conf.Producer.Retry.Max, f.conf.Metadata.Retry.Max, f.conf.Metadata.Full = 0, 0, full
					f.broker.Script(func(request kmsg.Request) mocks.Reply {
						if request.Key() == kmsg.InitProducerID.Int16() {
							return reply
						}
						return mocks.Reply{Delay: roundTrip, Reorder: reply.HangUp} // The hang-up overtakes Metadata.
					})
					began, p := time.Now(), f.producer()
					require.NoError(f, <-f.send(p, numbered(0)))
					assert.Less(f, time.Since(began), time.Second+10*roundTrip)
					for i := range 100 { // while it is asked for again
						time.Sleep(time.Second)
						require.NoError(f, <-f.send(p, numbered(i+1)))
					}
					assert.Zero(f, p.Stats().Connections[0].Reconnects)
				})
			})
		}
	}
}

func TestSlowMetadataFromTheOnlySeedCostsNoSecondConnection(t *testing.T) {
	inBubble(t, func(f *fixture) {
		addrs, dials := f.threeAddresses(0)
		f.on(kmsg.Metadata, always(mocks.Reply{Delay: 5 * time.Second}))
		p, err := f.pipe.NewProducer(addrs[:1], f.conf)
		require.NoError(f, err)
		time.Sleep(time.Minute)
		assert.True(f, p.Stats().Numbered)
		assert.EqualValues(f, 1, dials.Load())
		require.NoError(f, p.Shutdown(f.Context()))
	})
}

func TestSlowRecordsHoldUpNoLookupAndItsConnectionEndsSoonAfter(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Metadata.Full = false
		p := f.producer()
		require.NoError(f, <-f.send(p, numbered(0)))
		f.on(kmsg.Produce, only(0, mocks.Reply{Delay: 5 * time.Second}))
		slow := f.send(p, numbered(1))
		synctest.Wait()

		began := time.Now()
		require.ErrorIs(f, <-f.send(p, &sarama.ProducerMessage{Topic: "missing"}), sarama.ErrUnknownTopicOrPartition)
		assert.Equal(f, 3*f.conf.Metadata.Retry.Backoff, time.Since(began))
		require.NoError(f, <-slow)
		assert.Equal(f, 2, f.broker.Connections())
		time.Sleep(20 * time.Second)
		assert.Equal(f, 1, f.broker.Connections())
	})
}

func TestAConnectionThatKeepsBeingClosedWhenIdleIsNotKeptUp(t *testing.T) {
	inBubble(t, func(f *fixture) {
		_, dials := f.threeAddresses(0)
		p := f.producer()
		time.Sleep(time.Minute)
		f.broker.Script(func(request kmsg.Request) mocks.Reply {
			return mocks.Reply{HangUp: request.Key() != kmsg.ApiVersions.Int16()}
		})
		require.NoError(f, <-f.send(p, numbered(0)))
		time.Sleep(time.Minute)
		assert.EqualValues(f, 3, dials.Load(), "the third is for the refresh that the second one's end prompts")
	})
}

func TestNewProducerContextEndsWithItsContextWhereverItWaits(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.ApiVersions, kmsg.Metadata, kmsg.InitProducerID, kmsg.FindCoordinator} {
		t.Run(key.Name(), func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				if f.idempotent(); key == kmsg.FindCoordinator {
					f.conf.Producer.Transaction.ID = "id"
				}
				f.on(key, always(mocks.Reply{Delay: time.Hour}))
				ctx, cancel := context.WithTimeout(f.Context(), 5*time.Second)
				defer cancel()
				began := time.Now()
				p, err := f.pipe.NewProducerContext(ctx, f.addrs(), f.conf)
				assert.Nil(f, p)
				assert.Equal(f, context.DeadlineExceeded, err)
				assert.Equal(f, 5*time.Second, time.Since(began))
				synctest.Wait()
				assert.Zero(f, f.broker.Connections())
			})
		})
	}
}

func TestNewProducerContextHeedsItsContextOnlyUntilItReturns(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Metadata.Full = false // Then it has nothing to wait for.
		ctx, cancel := context.WithCancel(f.Context())
		p, err := f.pipe.NewProducerContext(ctx, f.addrs(), f.conf)
		require.NoError(f, err)
		cancel()
		require.NoError(f, <-f.send(p, numbered(0)))
		require.NoError(f, p.Shutdown(f.Context()))

		_, err = f.pipe.NewProducerContext(ctx, f.addrs(), f.conf)
		assert.Equal(f, context.Canceled, err)
	})
}

func TestTopicsThatAreNotInUseAreKeptFreshToo(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Partitioner = sarama.NewRoundRobinPartitioner
		p := f.producer()
		f.broker.SetPartitions(topic, 2)
		time.Sleep(f.conf.Metadata.RefreshFrequency + time.Second)
		lookups := f.on(kmsg.Metadata, always(mocks.Reply{}))
		for i := range 2 {
			require.NoError(f, <-f.send(p, numbered(i)))
		}
		assert.Len(f, f.broker.Messages(topic, 1), 1)
		assert.Zero(f, lookups.seen())
	})
}

func TestAProxyThatCapsAVersionGetsTheFirstTransactionProtocol(t *testing.T) {
	for _, ceilings := range []map[kmsg.Key]int16{nil, {kmsg.Produce: 11}, {kmsg.EndTxn: 4}, {kmsg.TxnOffsetCommit: 4}, {kmsg.DescribeTransactions: -1}} {
		inBubble(t, func(f *fixture) {
			f.idempotent()
			f.conf.Version, f.conf.Producer.Transaction.ID = sarama.V4_0_0_0, "id"
			var added atomic.Bool
			f.broker.Script(func(request kmsg.Request) mocks.Reply {
				if kmsg.Key(request.Key()) != kmsg.ApiVersions {
					added.CompareAndSwap(false, kmsg.Key(request.Key()) == kmsg.AddPartitionsToTxn)
					return mocks.Reply{}
				}
				versions := versionsWith(ceilings)
				versions.FinalizedFeaturesEpoch = 1
				versions.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: "transaction.version", MaxVersionLevel: 2}}
				return mocks.Reply{Response: versions}
			})
			p, err := f.pipe.NewSyncProducer(f.addrs(), f.conf)
			require.NoError(f, err)
			defer func() { require.NoError(f, p.Close()) }()
			require.NoError(f, p.BeginTxn())
			require.NoError(f, p.SendMessages([]*sarama.ProducerMessage{numbered(0)}))
			assert.Equal(f, ceilings != nil, added.Load(), "%v", ceilings)
		})
	}
}

// Event Hubs hangs up on a larger request, and after four idle minutes.
func TestTheDefaultsStayWithinTheLimitsOfEventHubs(t *testing.T) {
	for _, partitions := range []int{1, 12} {
		inBubble(t, func(f *fixture) {
			f.broker.SetPartitions(topic, partitions)
			f.conf.Producer.Flush.Frequency = time.Second
			produces := f.on(kmsg.Produce, always(mocks.Reply{}))
			p, err := f.pipe.NewSyncProducerFromClient(f.client())
			require.NoError(f, err)
			defer func() { require.NoError(f, p.Close()) }()
			var msgs []*sarama.ProducerMessage
			for range 60 {
				msgs = append(msgs, &sarama.ProducerMessage{Topic: topic, Value: make(sarama.ByteEncoder, 52_350)})
			}
			require.NoError(f, p.SendMessages(msgs))
			var sizes []int
			for _, request := range produces.requests[:produces.seen()] {
				sizes = append(sizes, len(request.AppendTo(nil)))
			}
			assert.Less(f, slices.Max(sizes), 1_046_528)

			open := f.broker.Connections()
			time.Sleep(239 * time.Second)
			assert.Less(f, f.broker.Connections(), open)
		})
	}
}

// dialerByAddress is a Net.Proxy.Dialer.
type dialerByAddress func(address string) (net.Conn, error)

func (d dialerByAddress) Dial(_, address string) (net.Conn, error) { return d(address) }

func TestATransactionalProducerStartsOnAClientWhoseFirstSeedIsDown(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.idempotent()
		f.conf.Metadata.Full, f.conf.Producer.Transaction.ID = false, "id"
		var down atomic.Pointer[string] // The client shuffles its seeds.
		f.conf.Net.Proxy.Dialer = dialerByAddress(func(address string) (net.Conn, error) {
			if down.CompareAndSwap(nil, &address); *down.Load() == address {
				return nil, errors.New("connection refused")
			}
			return f.broker.Dial("", "")
		})
		client, err := sarama.NewClient([]string{"a.invalid:1", "b.invalid:1"}, f.conf)
		require.NoError(f, err)
		defer func() { require.NoError(f, client.Close()) }()
		p, err := f.pipe.NewSyncProducerFromClient(client)
		require.NoError(f, err)
		require.NoError(f, p.Close())
	})
}
