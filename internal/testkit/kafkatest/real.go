package kafkatest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// DefaultVersion is the Apache Kafka release that StartReal runs unless told otherwise.
const DefaultVersion = "4.4.0"

// RealOptions describes a cluster of real Apache Kafka nodes.
type RealOptions struct {
	Version string // DefaultVersion if empty
	Nodes   int    // 1 (if zero) or 3; three replicate topics threefold, with two in sync
	// Properties are added to each broker's, and override ours.
	Properties map[string]string
	// Listeners gives each node more listeners: security protocols, such as
	// SASL_SSL, by upper-case name. See [Node.ListenerAddr].
	Listeners map[string]string
	// Routed, if set, is one more listener of the first node.
	Routed *Routed
	// Users log in at [Cluster.LoginAddrs] with SASL PLAIN and [Password], and may do only
	// what [Cluster.Grant] allows. Whoever does not log in may do everything.
	Users []string
	// RelayReplication passes replication through this process, for [Cluster.Lag].
	RelayReplication bool
	// ExpireProducers has the nodes look for expired producers often, for [Cluster.SetProducerExpiry].
	ExpireProducers bool
	// PreviewKRaft runs a release before 3.3 without ZooKeeper. Such a cluster
	// lacks features; that of 2.8 gives no producer IDs.
	PreviewKRaft bool
	// JVMOptions are passed to java.
	JVMOptions []string
	// FullJIT runs the JVM as in production, for benchmarks. Without it a node
	// starts sooner and takes less memory, but never reaches full speed.
	FullJIT bool
	// Kroxylicious puts that proxy in front of the nodes. The cluster's addresses
	// are then the proxy's, and only a [Node] has its own.
	Kroxylicious bool
}

// StartReal starts Apache Kafka on loopback, and returns once every node serves.
// Releases before 3.3 get a ZooKeeper. Broker IDs count from 1, and each has a rack of its own, such as "rack-1".
// It needs Java 17
// or later, and Maven the first time that a version is used.
func StartReal(ctx context.Context, options RealOptions) (*Cluster, error) {
	options.Nodes = cmp.Or(options.Nodes, 1)
	if options.Nodes != 1 && options.Nodes != 3 {
		return nil, fmt.Errorf("a real cluster has 1 or 3 nodes, not %d", options.Nodes)
	}
	version, err := parseRelease(cmp.Or(options.Version, DefaultVersion))
	if err != nil {
		return nil, err
	}
	java, err := findJava(ctx)
	if err != nil {
		return nil, err
	}
	jars, err := fetchJars(ctx, version)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(dataRoot(), "saramapipe-kafka-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{kind: Real, dir: dir, version: version, expires: options.ExpireProducers}
	c.jvm = jvm{java: java, jars: jars, fullJIT: options.FullJIT, options: slices.Clone(options.JVMOptions)}
	if err := c.startNodes(ctx, options); err != nil {
		return nil, errors.Join(fmt.Errorf("start Kafka: %w", err), c.Close())
	}
	if options.Kroxylicious {
		if err := c.startKroxylicious(ctx); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, nil
}

// RunJava runs a main class or a source file with a Real cluster's jars, and
// returns all that it printed.
func (c *Cluster) RunJava(ctx context.Context, program string, args ...string) (string, error) {
	if c.kind != Real {
		return "", fmt.Errorf("a cluster of kind %s has no Kafka jars", c.kind)
	}
	return runToEnd(ctx, program, c.jvm.quick().command(program, args...))
}

func (c *Cluster) configureLogging() error {
	option, config := "-Dlog4j2.configurationFile=", log4j2Config
	if c.version.usesLog4j1() {
		option, config = "-Dlog4j.configuration=file:", log4j1Config
	}
	file := filepath.Join(c.dir, "log4j.properties")
	c.jvm.options = append(c.jvm.options, option+file)
	return os.WriteFile(file, []byte(config), 0o644)
}

func (c *Cluster) configureNodes(ctx context.Context, options RealOptions) error {
	if err := c.configureLogging(); err != nil {
		return err
	}
	var zooKeeper string
	var haunts time.Duration
	if c.version.needsZooKeeper() && !options.PreviewKRaft {
		if err := c.startZooKeeper(ctx); err != nil {
			return err
		}
		zooKeeper, haunts = c.zooKeeper.Addr, zooKeeperSession(options)+zooKeeperTick
	}
	if len(options.Users) > 0 {
		options = options.withUsers(zooKeeper != "")
	}
	layout, err := newLayout(options.Nodes, options.Listeners)
	if err == nil && options.RelayReplication {
		err = c.relayReplication(layout)
	}
	if err != nil {
		return err
	}
	for _, self := range layout {
		node := &Node{
			Broker:    Broker{ID: self.id, Addr: self.client},
			jvm:       c.jvm,
			dir:       filepath.Join(c.dir, fmt.Sprint("node", self.id)),
			listeners: self.extra,
			haunts:    haunts,
		}
		if err := node.configure(brokerProperties(self, layout, node.dataDir(), zooKeeper, options)); err != nil {
			return err
		}
		c.nodes = append(c.nodes, node)
		c.addrs = append(c.addrs, node.Addr)
	}
	return nil
}

func (c *Cluster) startNodes(ctx context.Context, options RealOptions) error {
	if err := c.configureNodes(ctx, options); err != nil {
		return err
	}

	// No node serves before a majority runs, so they start together, and one
	// failure ends the wait for all.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	clusterID := newClusterID()
	var starting sync.WaitGroup
	for _, node := range c.nodes {
		starting.Go(func() {
			var err error
			if c.zooKeeper == nil {
				err = node.format(ctx, clusterID)
			}
			if err == nil {
				err = node.Start(ctx)
			}
			if err != nil {
				fail(err)
			}
		})
	}
	starting.Wait()
	if err := context.Cause(ctx); err != nil {
		return err
	}

	admin, err := newWireAdmin(c.addrs, len(c.nodes))
	if err != nil {
		return err
	}
	c.admin = admin
	return c.WaitInSync(ctx)
}

func (c *Cluster) removeData() error {
	if c.dir == "" {
		return nil
	}
	return os.RemoveAll(c.dir)
}

func newClusterID() string {
	var id [16]byte
	_, _ = rand.Read(id[1:]) // a zero first byte keeps the text from starting with a dash
	return base64.RawURLEncoding.EncodeToString(id[:])
}
