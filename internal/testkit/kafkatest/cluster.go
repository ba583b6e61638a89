// Package kafkatest gives tests and commands a Kafka cluster: an embedded fake,
// real Apache Kafka or nisshi on loopback, or one that the user already runs.
//
// Operations that wait for the cluster give up when their context ends, or
// after two minutes.
package kafkatest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

// Kind says what runs a cluster.
type Kind string

// The kinds of cluster.
const (
	Embedded Kind = "embedded" // kfake, in this process
	Real     Kind = "real"     // Apache Kafka, in child processes
	Nisshi   Kind = "nisshi"   // another broker, in a child process
	External Kind = "external" // the user's own
)

// Cluster is a running Kafka cluster. It is safe for concurrent use.
type Cluster struct {
	kind  Kind
	addrs []string
	admin admin
	fake  *kfake.Cluster

	dir    string   // holds the child processes' data and logs
	server *process // nisshi or Kroxylicious, if there is one

	// These are for a Real cluster.
	version     release
	expires     bool // see RealOptions.ExpireProducers
	jvm         jvm
	nodes       []*Node
	zooKeeper   *Node          // nil under KRaft
	replication *faultnet.Link // nil without RelayReplication
}

// admin is what differs between kfake, which is steered directly, and brokers
// that are asked over the network.
type admin interface {
	brokers(ctx context.Context) ([]Broker, error)
	createTopic(ctx context.Context, name string, topic Topic) error
	deleteTopic(ctx context.Context, name string) error
	leader(ctx context.Context, topic string, partition int32) (int32, error)
	moveLeader(ctx context.Context, topic string, partition, to int32) error
	waitInSync(ctx context.Context, topics []string) error
	close()
}

// Broker is a member of a cluster.
type Broker struct {
	ID   int32
	Addr string // as clients dial it
}

// Topic describes a topic to create.
type Topic struct {
	Name        string // made up from Prefix if empty
	Prefix      string // of its name; "saramapipe" if empty
	Partitions  int32  // 1 if zero
	Replication int16  // the cluster's default if zero; kfake ignores it
	Configs     map[string]string
}

// Kind returns what runs the cluster.
func (c *Cluster) Kind() Kind { return c.kind }

// Before reports whether this is a Real cluster of a release older than major.minor.
func (c *Cluster) Before(major, minor int) bool {
	return c.kind == Real && c.version.before(major, minor)
}

// Addrs returns the addresses to bootstrap from.
func (c *Cluster) Addrs() []string {
	if c.fake != nil {
		return c.fake.ListenAddrs()
	}
	return slices.Clone(c.addrs)
}

// Fake returns the kfake behind an Embedded cluster, and nil for other kinds.
func (c *Cluster) Fake() *kfake.Cluster { return c.fake }

// Nodes returns the processes of a Real cluster, and none for other kinds.
func (c *Cluster) Nodes() []*Node { return slices.Clone(c.nodes) }

// Node returns the process of the broker with the given ID, or nil.
func (c *Cluster) Node(id int32) *Node {
	for _, node := range c.nodes {
		if node.ID == id {
			return node
		}
	}
	return nil
}

// Brokers returns the live brokers, in order of ID.
func (c *Cluster) Brokers(ctx context.Context) ([]Broker, error) { return c.admin.brokers(ctx) }

// CreateTopic creates a topic, and returns its name once every broker knows the
// topic and its leaders take requests.
func (c *Cluster) CreateTopic(ctx context.Context, topic Topic) (string, error) {
	if topic.Prefix == "" {
		topic.Prefix = "saramapipe"
	}
	if topic.Partitions == 0 {
		topic.Partitions = 1
	}
	name := cmp.Or(topic.Name, fmt.Sprintf("%s-%012x", topic.Prefix, rand.Uint64()>>16))
	if err := c.admin.createTopic(ctx, name, topic); err != nil {
		return "", fmt.Errorf("create topic %s: %w", name, err)
	}
	return name, nil
}

// DeleteTopic deletes a topic.
func (c *Cluster) DeleteTopic(ctx context.Context, name string) error {
	if err := c.admin.deleteTopic(ctx, name); err != nil {
		return fmt.Errorf("delete topic %s: %w", name, err)
	}
	return nil
}

// Leader returns the broker that leads a partition.
func (c *Cluster) Leader(ctx context.Context, topic string, partition int32) (Broker, error) {
	id, err := c.admin.leader(ctx, topic, partition)
	if err != nil {
		return Broker{}, fmt.Errorf("find the leader of %s/%d: %w", topic, partition, err)
	}
	return c.broker(ctx, id)
}

// MoveLeader makes the broker with the given ID lead a partition, and waits
// until it does. If it holds no replica, it takes over the last one.
func (c *Cluster) MoveLeader(ctx context.Context, topic string, partition, to int32) error {
	_, err := c.broker(ctx, to)
	if err == nil {
		err = c.admin.moveLeader(ctx, topic, partition, to)
	}
	if err != nil {
		return fmt.Errorf("move %s/%d to broker %d: %w", topic, partition, to, err)
	}
	return nil
}

// WaitInSync waits until every broker reports all replicas of the given topics
// in sync, and their leaders take requests.
func (c *Cluster) WaitInSync(ctx context.Context, topics ...string) error {
	if err := c.admin.waitInSync(ctx, topics); err != nil {
		return fmt.Errorf("wait for replicas to be in sync: %w", err)
	}
	return nil
}

// Close stops the brokers that this process started, and removes their data.
func (c *Cluster) Close() error {
	if c.admin != nil {
		c.admin.close()
	}
	var errs []error
	if c.server != nil {
		errs = append(errs, c.server.kill())
	}
	for _, node := range c.nodes {
		errs = append(errs, node.Kill())
	}
	if c.zooKeeper != nil {
		errs = append(errs, c.zooKeeper.Kill())
	}
	if c.replication != nil {
		c.replication.Close()
	}
	return errors.Join(append(errs, c.removeData())...)
}

func (c *Cluster) wire() (*wireAdmin, error) {
	if c.kind != Real {
		return nil, fmt.Errorf("that needs Apache Kafka, not a cluster of kind %s", c.kind)
	}
	return c.admin.(*wireAdmin), nil
}

func (c *Cluster) broker(ctx context.Context, id int32) (Broker, error) {
	brokers, err := c.Brokers(ctx)
	if err != nil {
		return Broker{}, err
	}
	for _, broker := range brokers {
		if broker.ID == id {
			return broker, nil
		}
	}
	return Broker{}, fmt.Errorf("broker %d is not among the live ones, %v", id, brokers)
}
