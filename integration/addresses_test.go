package integration_test

import (
	"fmt"
	"net"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

func TestBrokerIsFollowedToItsNewAddress(t *testing.T) {
	t.Parallel()
	for _, hangsUp := range []bool{false, true} {
		parallelSetups(t, fmt.Sprintf("hangsUp=%t", hangsUp), func(t *testing.T, s setup) {
			const node = 1
			f := newFixtureOn(t, privateFake(t, 2), kafkatest.Topic{}).with(s)
			fake := f.Cluster.Fake()
			require.NoError(t, fake.MoveTopicPartition(f.Topic, 0, node))
			old := f.leader(0)
			f.start()
			f.succeed(f.send(0, 1)...)
			oldConn := f.attempts()[0].conn

			require.NoError(t, fake.RemoveNode(node))
			_, port, err := fake.AddNode(node, 0)
			require.NoError(t, err)
			require.NoError(t, fake.MoveTopicPartition(f.Topic, 0, node))
			if hangsUp {
				f.link.Cut(old.Addr)
			}

			f.succeed(f.send(0, 10)...)
			moved := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
			assert.NotEmpty(t, f.attempts(toBroker(moved), answeredWith(0)))
			f.Poll("the old connection to close", func() bool { return !f.link.Carries(oldConn) })
		})
	}
}

func TestAnotherClusterAtTheLeadersAddressGetsNoRecords(t *testing.T) {
	t.Parallel()
	threeBrokers(t) // With no other broker left, the other cluster would count as a replacement.
	f := newFixture(t, 1).with(patient)
	routes := f.reroutable()
	f.startWarm(1)
	otherCluster := startFake(t, 1, kfake.ClusterID("other"), kfake.SeedTopics(1, f.Topic)).Addrs()[0]

	leader := f.leader(0)
	routes.lead(leader.Addr, otherCluster)
	f.link.Cut(leader.Addr)
	deliveries := f.send(0, 10)
	f.Poll("the other cluster to be turned down", func() bool { return f.connectionTo(leader).Reconnects >= 3 })

	f.moveOn(0)
	f.succeed(deliveries...)
	assert.Positive(t, f.link.Stats(otherCluster).Accepted)
	assert.Zero(t, f.link.Stats(otherCluster).Produces)
}

func TestReplacedClusterGetsRecordsUnderAProducerIDOfItsOwn(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		former := startFake(t, 3, kfake.ClusterID("former"))
		f := newFixtureOn(t, former, kafkatest.Topic{Partitions: 3}).with(s)
		routes := f.reroutable()
		f.startWarm(3)
		f.AuditAndReset()
		initRequests := f.requestCount(kmsg.InitProducerID)

		f.Cluster = shared
		f.CreateTopic(kafkatest.Topic{Name: f.Topic, Partitions: 3})
		for _, address := range former.Addrs() {
			routes.lead(address, shared.Addrs()[0])
		}
		f.link.Cut()
		f.Poll("every connection to be lost", func() bool {
			for _, connection := range f.Producer.Stats().Connections {
				if connection.Reconnects == 0 {
					return false
				}
			}
			return true
		})

		f.succeed(f.spread(3, 30)...)
		assert.Greater(t, f.requestCount(kmsg.InitProducerID), initRequests)
		for partition := range int32(3) {
			assert.Zero(t, f.attempts(toPartition(partition))[0].BaseSequence)
		}
	})
}

// router is a dialer under which an address can pass to another server, with no
// race for its port.
type router struct {
	link   *faultnet.Link
	routes sync.Map
}

func (f *fixture) reroutable() *router {
	r := &router{link: f.link}
	f.Conf.Net.Proxy.Dialer = r
	return r
}

// lead sends the dials of one address to another.
func (r *router) lead(from, to string) { r.routes.Store(from, to) }

func (r *router) Dial(network, address string) (net.Conn, error) {
	if to, rerouted := r.routes.Load(address); rerouted {
		address = to.(string)
	}
	return r.link.Dial(network, address)
}
