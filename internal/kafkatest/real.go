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
	"sync"
)

// DefaultVersion is the Apache Kafka release that StartReal runs unless told otherwise.
const DefaultVersion = "4.4.0"

// RealOptions describes a cluster of real Apache Kafka nodes.
type RealOptions struct {
	Version string // DefaultVersion if empty
	Nodes   int    // 1 (if zero) or 3; three replicate topics threefold, with two in sync
	// Properties are added to each broker's, and override ours.
	Properties map[string]string
	// FullJIT runs the JVM as in production, for benchmarks. Without it a node
	// starts sooner and takes less memory, but never reaches full speed.
	FullJIT bool
}

// StartReal starts Apache Kafka in KRaft mode on loopback, and returns once
// every node serves. Broker IDs count from 1. It needs Java 17 or later, and
// Maven the first time that a version is used.
func StartReal(ctx context.Context, options RealOptions) (*Cluster, error) {
	options.Nodes = cmp.Or(options.Nodes, 1)
	if options.Nodes != 1 && options.Nodes != 3 {
		return nil, fmt.Errorf("a real cluster has 1 or 3 nodes, not %d", options.Nodes)
	}
	java, err := findJava(ctx)
	if err != nil {
		return nil, err
	}
	jars, err := fetchJars(ctx, cmp.Or(options.Version, DefaultVersion))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(dataRoot(), "saramapipe-kafka-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{kind: Real, dir: dir}
	if err := c.startNodes(ctx, jvm{java: java, jars: jars, fullJIT: options.FullJIT}, options); err != nil {
		return nil, errors.Join(fmt.Errorf("start Kafka: %w", err), c.Close())
	}
	return c, nil
}

func (c *Cluster) startNodes(ctx context.Context, runtime jvm, options RealOptions) error {
	layout, err := newLayout(options.Nodes)
	if err != nil {
		return err
	}
	for _, self := range layout {
		node := &Node{
			Broker: Broker{ID: self.id, Addr: self.client},
			jvm:    runtime,
			dir:    filepath.Join(c.dir, fmt.Sprint("node", self.id)),
		}
		if err := node.configure(brokerProperties(self, layout, node.dataDir(), options.Properties)); err != nil {
			return err
		}
		c.nodes = append(c.nodes, node)
		c.addrs = append(c.addrs, node.Addr)
	}

	// No node serves before a majority runs, so they start together, and one
	// failure ends the wait for all.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	clusterID := newClusterID()
	var starting sync.WaitGroup
	for _, node := range c.nodes {
		starting.Go(func() {
			err := node.format(ctx, clusterID)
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
