package saramapipe_test

import (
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

// threeAddresses returns a client that lists the mock broker under three addresses.
// It counts the dials of the producers that are made from it, and not its own.
func (f *fixture) threeAddresses(dialTime time.Duration) (sarama.Client, *atomic.Int64) {
	metadata := kmsg.NewPtrMetadataResponse()
	for id := range int32(3) {
		metadata.Brokers = append(metadata.Brokers, kmsg.MetadataResponseBroker{NodeID: id, Host: fmt.Sprintf("b%d.invalid", id), Port: 9092})
	}
	f.on(kmsg.Metadata, always(mocks.Reply{Response: metadata}))
	dials, conf := new(atomic.Int64), *f.conf
	conf.Net.Proxy.Dialer = dialFunc(func() (net.Conn, error) {
		dials.Add(1)
		time.Sleep(dialTime)
		return f.broker.Dial("", "")
	})
	return clientWith{f.client(), &conf}, dials
}

// versionsWith returns an ApiVersions response with the given ceilings. -1 leaves an API out.
func versionsWith(ceilings map[kmsg.Key]int16) *kmsg.ApiVersionsResponse {
	response := kmsg.NewPtrApiVersionsResponse()
	for key := range kmsg.TxnOffsetCommit + 1 {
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
		"a hang-up":        {kmsg.InitProducerID, mocks.Reply{Drop: true, HangUp: true}, 9}, // each broker, three times
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.conf.Metadata.RefreshFrequency = 0
				client, dials := f.threeAddresses(0)
				f.on(c.key, always(c.reply))
				p, err := f.pipe.NewProducerFromClient(client)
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
		client, dials := f.threeAddresses(0)
		asked := f.on(kmsg.InitProducerID, always(mocks.Reply{Err: sarama.ErrOffsetsLoadInProgress}))
		p, err := f.pipe.NewProducerFromClient(client)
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
	}{"slow": {200 * time.Millisecond, 1}, "silent": {time.Second, 3}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.conf.ApiVersionsRequest = false // A slow handshake would stop the bubble's clock.
				client, dials := f.threeAddresses(c.step)
				f.broker.Script(func(kmsg.Request) mocks.Reply { return mocks.Reply{Delay: c.step} })
				p, err := f.pipe.NewProducerFromClient(client)
				require.NoError(f, err)
				time.Sleep(2 * c.step)
				synctest.Wait()
				assert.True(f, p.Stats().Numbered)
				assert.Equal(f, c.dials, dials.Load())
				time.Sleep(2 * c.step) // The other dials end.
				require.NoError(f, p.Shutdown(f.Context()))
			})
		})
	}
}

func TestAProxyThatCapsAVersionGetsTheFirstTransactionProtocol(t *testing.T) {
	for _, ceilings := range []map[kmsg.Key]int16{nil, {kmsg.Produce: 11}, {kmsg.EndTxn: 4}, {kmsg.TxnOffsetCommit: 4}} {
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
