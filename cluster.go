package saramapipe

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// cluster is the producer's address book.
type cluster struct {
	conf      *sarama.Config
	userSeeds []string

	mu          sync.Mutex // guards the fields below
	id          string     // empty until known, or if the brokers report none
	addresses   map[int32]string
	listed      []string // the brokers of the latest metadata
	clientSeeds []string
}

func newCluster(conf *sarama.Config, userSeeds []string) *cluster {
	return &cluster{conf: conf, userSeeds: slices.Clone(userSeeds), addresses: map[int32]string{}}
}

func (c *cluster) setClientSeeds(seeds []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(seeds) > 0 {
		c.clientSeeds = seeds
	}
}

// candidates returns every address worth asking: the brokers in random order,
// then the seeds, which lead back to a cluster whose brokers have all moved.
func (c *cluster) candidates() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []string
	seen := map[string]bool{}
	for _, group := range [][]string{c.listed, c.clientSeeds, c.userSeeds} {
		for _, i := range rand.Perm(len(group)) {
			if address := group[i]; !seen[address] {
				seen[address] = true
				all = append(all, address)
			}
		}
	}
	return all
}

// isSeed reports whether the user, or else the user's client, names address as
// a way into the cluster.
func (c *cluster) isSeed(address string) bool {
	if len(c.userSeeds) > 0 {
		return slices.Contains(c.userSeeds, address)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.clientSeeds, address)
}

// addressOf returns a function that looks up a broker's present address.
func (c *cluster) addressOf(id int32) func(context.Context) (string, error) {
	return func(context.Context) (string, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if address, ok := c.addresses[id]; ok {
			return address, nil
		}
		return "broker " + strconv.Itoa(int(id)), sarama.ErrBrokerNotFound
	}
}

// adopt takes the brokers from metadata, and returns those whose address has
// changed. One that is no longer listed keeps its address, since the list may
// come from a broker that lags.
func (c *cluster) adopt(metadata *kmsg.MetadataResponse) (moved []int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if metadata.ClusterID != nil {
		c.id = *metadata.ClusterID
	}
	c.listed = nil
	for _, b := range metadata.Brokers {
		address := joinAddress(b.Host, b.Port)
		if old, ok := c.addresses[b.NodeID]; ok && old != address {
			moved = append(moved, b.NodeID)
		}
		c.addresses[b.NodeID] = address
		c.listed = append(c.listed, address)
	}
	return moved
}

// reachable reports whether a leader that a Produce response names has an
// address, which that response may bring along.
func (c *cluster) reachable(id int32, endpoints []kmsg.ProduceResponseBroker) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, known := c.addresses[id]
	for _, b := range endpoints {
		if !known && b.NodeID == id {
			c.addresses[id], known = joinAddress(b.Host, b.Port), true
		}
	}
	return known
}

// foreignClusterError refuses an address that has passed to another cluster.
type foreignClusterError struct{ address, ours, theirs string }

func (e *foreignClusterError) Error() string {
	return fmt.Sprintf("saramapipe: %s belongs to cluster %s, not to %s", e.address, e.theirs, e.ours)
}

func (c *cluster) knownID() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.id
}

func (c *cluster) checkMember(address string, metadata *kmsg.MetadataResponse) error {
	ours, theirs := c.knownID(), metadata.ClusterID
	if ours != "" && theirs != nil && *theirs != "" && *theirs != ours {
		return &foreignClusterError{address, ours, *theirs}
	}
	return nil
}

// verifyMember asks a new connection's broker which cluster it is in. A Produce
// request names none, so a broker of any cluster would take our records.
func (c *cluster) verifyMember(p *pipeline) error {
	if c.knownID() == "" {
		return nil
	}
	response, err := p.roundTrip(c.metadataRequest(nil))
	if err != nil {
		return err
	}
	return c.checkMember(p.socket.address, response.(*kmsg.MetadataResponse))
}

// metadataRequest asks for the brokers and the given topics, which may be none.
func (c *cluster) metadataRequest(topics []string) *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	request.Version = sarama.NewMetadataRequest(c.conf.Version, nil).Version
	request.AllowAutoTopicCreation = c.conf.Metadata.AllowAutoTopicCreation
	request.Topics = make([]kmsg.MetadataRequestTopic, len(topics)) // nil would mean all
	for i := range topics {
		request.Topics[i].Topic = &topics[i]
	}
	return request
}

func joinAddress(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}
