package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"
)

// Java returns the java that real clusters run on, and the class path of a
// Kafka release, which holds its Java client too.
func Java(ctx context.Context, version string) (java, classPath string, err error) {
	parsed, err := parseRelease(version)
	if err != nil {
		return "", "", err
	}
	if java, err = findJava(ctx); err != nil {
		return "", "", err
	}
	jars, err := fetchJars(ctx, parsed)
	if err != nil {
		return "", "", err
	}
	return java, filepath.Join(jars, "*"), nil
}

// Routed is a listener that clients reach at another address than its own.
type Routed struct{ Addr, Advertised string }

// addTo puts the listener into a node's properties.
func (r Routed) addTo(properties map[string]string) {
	properties["listeners"] += ",ROUTED://" + r.Addr
	properties["advertised.listeners"] += ",ROUTED://" + r.Advertised
	properties["listener.security.protocol.map"] += ",ROUTED:PLAINTEXT"
}

// CPUTime returns the processor time that the nodes of a Real cluster have used
// since each last started. It is errors.ErrUnsupported for other kinds, and on
// systems other than Linux.
func (c *Cluster) CPUTime() (time.Duration, error) { return c.sumOverNodes(cpuTime) }

// CompilerTime returns the part of [Cluster.CPUTime] that went to the JIT compilers.
func (c *Cluster) CompilerTime() (time.Duration, error) {
	return c.sumOverNodes(func(pid int) (time.Duration, error) { return threadTime(pid, "CompilerThre") })
}

func (c *Cluster) sumOverNodes(timeOf func(pid int) (time.Duration, error)) (time.Duration, error) {
	if c.kind != Real {
		return 0, fmt.Errorf("the CPU time of a cluster of kind %s: %w", c.kind, errors.ErrUnsupported)
	}
	var sum time.Duration
	for _, node := range c.nodes {
		used, err := timeOf(node.current().cmd.Process.Pid)
		if err != nil {
			return 0, fmt.Errorf("the CPU time of node %d: %w", node.ID, err)
		}
		sum += used
	}
	return sum, nil
}
