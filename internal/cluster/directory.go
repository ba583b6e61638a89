// Package cluster looks things up in the cluster: the brokers' addresses, the
// partitions' leaders, and producer IDs without a transactional ID. It asks on the
// connections of a [Control], and hands its findings to a sink.
package cluster

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/protocol"
)

// Directory knows the cluster's ID and its brokers' addresses. It is safe for
// concurrent use.
type Directory struct {
	conf      *sarama.Config
	userSeeds []string

	mu          sync.Mutex // guards the fields below
	id          string
	addresses   map[int32]string
	listed      []string // the brokers of the latest metadata
	clientSeeds []string
}

// NewDirectory returns a directory that knows only the seeds, which may be none.
func NewDirectory(conf *sarama.Config, userSeeds []string) *Directory {
	return &Directory{conf: conf, userSeeds: slices.Clone(userSeeds), addresses: map[int32]string{}}
}

// SetClientSeeds takes the addresses that the sarama client knows, unless it has none.
func (d *Directory) SetClientSeeds(seeds []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(seeds) > 0 {
		d.clientSeeds = seeds
	}
}

// candidates returns every address worth asking: the brokers in random order,
// then the seeds, which lead back to a cluster whose brokers have all moved.
func (d *Directory) candidates() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	var all []string
	seen := map[string]bool{}
	for _, group := range [][]string{d.listed, d.clientSeeds, d.userSeeds} {
		for _, i := range rand.Perm(len(group)) {
			if address := group[i]; !seen[address] {
				seen[address] = true
				all = append(all, address)
			}
		}
	}
	return all
}

// brokers returns how many the latest metadata lists.
func (d *Directory) brokers() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.listed)
}

// isSeed reports whether the user, or else the user's client, names address as
// a way into the cluster.
func (d *Directory) isSeed(address string) bool {
	if len(d.userSeeds) > 0 {
		return slices.Contains(d.userSeeds, address)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Contains(d.clientSeeds, address)
}

// Address returns a broker's present address. Without one it returns a name for
// the log, and sarama.ErrBrokerNotFound.
func (d *Directory) Address(id int32) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if address, ok := d.addresses[id]; ok {
		return address, nil
	}
	return "broker " + strconv.Itoa(int(id)), sarama.ErrBrokerNotFound
}

// Update takes the brokers from metadata, and returns those whose address has
// changed. One that is no longer listed keeps its address, since the list may
// come from a broker that lags.
func (d *Directory) Update(metadata *kmsg.MetadataResponse) (moved []int32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if metadata.ClusterID != nil {
		d.id = *metadata.ClusterID
	}
	d.listed = nil
	for _, b := range metadata.Brokers {
		address := protocol.Address(b.Host, b.Port)
		if old, ok := d.addresses[b.NodeID]; ok && old != address {
			moved = append(moved, b.NodeID)
		}
		d.addresses[b.NodeID] = address
		d.listed = append(d.listed, address)
	}
	return moved
}

// forgetUnlisted drops the brokers of a cluster that has been replaced.
func (d *Directory) forgetUnlisted() {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.addresses, func(_ int32, address string) bool { return !slices.Contains(d.listed, address) })
}

// Learn reports whether a leader that a Produce response names has an address,
// which it takes from that response's endpoints if need be.
func (d *Directory) Learn(id int32, endpoints []kmsg.ProduceResponseBroker) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, known := d.addresses[id]
	for _, b := range endpoints {
		if !known && b.NodeID == id {
			d.addresses[id], known = protocol.Address(b.Host, b.Port), true
		}
	}
	return known
}

// ErrWrongCluster is matched by the refusal of an address that has passed to another cluster.
var ErrWrongCluster = errors.New("saramapipe: the address belongs to another cluster")

// foreignClusterError refuses an address that has passed to another cluster.
type foreignClusterError struct{ address, ours, theirs string }

func (e *foreignClusterError) Is(target error) bool { return target == ErrWrongCluster }

func (e *foreignClusterError) Error() string {
	return fmt.Sprintf("saramapipe: %s belongs to cluster %s, not to %s", e.address, e.theirs, e.ours)
}

// ClusterID is empty until it is known, or if the brokers report none.
func (d *Directory) ClusterID() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.id
}

func (d *Directory) checkMember(address string, metadata *kmsg.MetadataResponse) error {
	ours, theirs := d.ClusterID(), metadata.ClusterID
	if ours != "" && theirs != nil && *theirs != "" && *theirs != ours {
		return &foreignClusterError{address, ours, *theirs}
	}
	return nil
}

// MemberQuestion returns the request that asks a broker which cluster it is in, or nil if ours has no ID.
func (d *Directory) MemberQuestion() kmsg.Request {
	if d.ClusterID() == "" {
		return nil
	}
	return protocol.MetadataRequest(d.conf, nil)
}

// VerifyMember is a [protocol.Endpoint]'s Verify. It refuses a broker of another cluster. A Produce
// request names none, so a broker of any cluster would take our records.
func (d *Directory) VerifyMember(address string, response kmsg.Response, roundTrip protocol.RoundTrip) (err error) {
	if response == nil {
		question := d.MemberQuestion()
		if question == nil {
			return nil
		}
		if response, err = roundTrip(question); err != nil {
			return err
		}
	}
	return d.checkMember(address, response.(*kmsg.MetadataResponse))
}
